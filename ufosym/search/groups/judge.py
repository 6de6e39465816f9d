"""Fits grouped models, and ranks them by the search's score with the groups' values integrated out."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, size
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.front import Front
from ufosym.fitting.group_starts import learned_noise, with_restarts
from ufosym.fitting.groups import GroupFit, GroupModel, fit_groups
from ufosym.fitting.likelihoods import LOSSES, Likelihood, Noise
from ufosym.fitting.likelihoods.dependence import Shared
from ufosym.fitting.starts import WAVES
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import enclose
from ufosym.search import settings
from ufosym.search.groups.forms import Proposal, group_exprs, population_expr
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.objective.score import Score, short_of_exact
from ufosym.search.problem import Problem

_COLUMN_COST, _VARYING_COST = 2.0, 1.0  # Nats for saying that a column of labels matters, and that a constant varies.
# The scatters are taken to be independent, which overcharges a form for each further constant. This gives some back.
_STRUCTURE_WEIGHT = 0.75
_NODE_COST = 0.15  # Of two ways to write one model, the shorter wins.
_REDUNDANT_COST = 3.0  # For a constant whose work the others can do. The rows do not charge for it.
_NARROWEST_PRIOR = 3.0  # In standard errors. A constant near 0 would otherwise come free.
_SHARED_ERROR_COST = 6.0  # The odds against an error that all groups share. A formula's misfit looks just like one.
_PART_WAVE_COST = 0.05  # For each row: it must bring the error down by a twentieth.
_EXACT_VALUE_COST = 4.0  # For each of an exact fit's level values. Their digits would only measure its rounding.
_STEPS, _TOLERANCE, _RESTARTS = 40, 0.02, 24  # Of a fit that serves only to compare models.
_FEWEST_SETTINGS = 4  # To tell an error that all groups share at one setting from the curve itself.
_REFITTED = 8  # Leaders that are refitted when another kind of noise has been learned.
# Work, in the search's nanoseconds: for a model, for a pass over the rows, and for each product in its equations.
_MODEL_WORK, _PASS_WORK, _PRODUCT_WORK = 9e6, 5e5, 8.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """`misfit` is the negative log of the marginal likelihood, and `cost` the rest of the score."""

    fit: GroupFit
    misfit: float
    cost: float
    error: float
    is_exact: bool

    @property
    def score(self) -> float:
        return self.misfit + self.cost

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.fit.model, self.fit.values)

    @property
    def size(self) -> int:
        return size(self.fit.model.form)


def pooled(data: Dataset) -> Dataset:
    """The rows with their categories blanked, which a search then leaves out as constant columns."""
    X = data.X.copy()
    X[:, list(data.categories)] = 0.0
    return replace(data, X=X, categories={})


class Judge:
    """Remembers each model that it has fitted to the problem's rows. `spent` is its work so far.

    `likelihood` is the noise as far as it has been learned. `go_on` says whether there is time left.
    """

    def __init__(self, problem: Problem, seed: int, go_on: Callable[[], bool]) -> None:
        self.problem, self.data, self.pooled, self.go_on = problem, problem.data, pooled(problem.data), go_on
        self.likelihood = LOSSES["squared"] if problem.likelihood.is_open else problem.likelihood
        self.rng, self.spent = np.random.default_rng(seed), 0.0
        self.known: dict[object, Candidate | None] = {}
        self._scorer = FormulaScorer(replace(problem, data=self.pooled), self.likelihood)

    @property
    def ranked(self) -> list[Candidate]:
        return sorted(filter(None, self.known.values()), key=lambda candidate: candidate.score)

    @property
    def front(self) -> list[Candidate]:
        """Of the best-scoring model of each size, those that fit better than all smaller ones."""
        front: Front[Candidate] = Front()
        for candidate in {candidate.size: candidate for candidate in reversed(self.ranked)}.values():
            front.add(candidate.size, candidate.error, candidate)
        return [member.item for member in front]

    def __call__(self, proposal: Proposal, is_new: bool = False) -> Candidate | None:
        """The fitted proposal, or None if it is undefined or not allowed.

        One that `is_new`, and not an edit of a fitted model, is fitted even if its form is known, and with restarts.
        """
        if (key := proposal.key) in self.known and not is_new:
            return self.known[key]
        fit, known = self.fit(proposal, is_new), self.known.get(key)
        found = None if fit is None else self.scored(fit)
        self.known[key] = found if known is None or (found is not None and found.score < known.score) else known
        return self.known[key]

    def fit(self, proposal: Proposal, restart: bool = False) -> GroupFit | None:
        model, rows = proposal.model, len(self.data)
        if _is_malformed(model) or not 0 < len(model.parameters) < rows or size(model.form) > self.problem.max_size:
            return None
        self.spent += _MODEL_WORK
        fit = fit_groups(model, self.data, self.likelihood, proposal.values, _STEPS, _TOLERANCE)
        if fit is not None and restart and not self._is_exact(fit):
            fit = with_restarts(fit, self.data, _RESTARTS, self.rng, _STEPS, _TOLERANCE)
            self.spent += _MODEL_WORK
        if fit is not None:
            self.spent += fit.passes * (_PASS_WORK + _PRODUCT_WORK * rows * (len(model.parameters) + 2) ** 2)
        return fit

    def _is_exact(self, fit: GroupFit) -> bool:
        return fit.constants < len(self.data) - 1 and self.error(fit) <= self.problem.likelihood.exact_error(self.data)

    def error(self, fit: GroupFit) -> float:
        return self.problem.likelihood.error(self.data, fit.f)

    def misfit(self, fit: GroupFit) -> float:
        """All groups may be off together at one setting, as in one season. That is then no evidence for a wiggle."""
        rows, noise, constants = self.pooled, self.likelihood, len(fit.model.parameters)
        if self._is_exact(fit):
            f, values = short_of_exact(rows.y, rows.y), sum(len(set(table)) for table in fit.values.tables.values())
            return noise.fitted(rows, f).negative_log(rows, f) + _EXACT_VALUE_COST * values
        options, has_repeats = [noise], _FEWEST_SETTINGS <= rows.setting_count < len(rows)
        if has_repeats and self.problem.likelihood.is_open and isinstance(noise, Noise):
            options.append(replace(noise, dependence=Shared(), cost=noise.cost + _SHARED_ERROR_COST))
        return min(each.fitted(rows, fit.f, constants).negative_log(rows, fit.f) for each in options) + fit.table_cost

    def aligned(self, fit: GroupFit) -> Dataset:
        """The rows moved onto the population's curve, each keeping its residual."""
        rows, centre = self.pooled, evaluate(population_expr(fit), self.data.symbols, self.data.X)
        if self.likelihood.has_known_noise:  # A class cannot be moved, but the group's part of its log-odds is known.
            return replace(rows, offset=np.nan_to_num(fit.f - centre) + (0.0 if rows.offset is None else rows.offset))
        scale = np.nan_to_num(self.likelihood.deviation(centre) / self.likelihood.deviation(fit.f), nan=1.0, posinf=1.0)
        y = centre + scale * (rows.y - fit.f)
        is_valid = np.isfinite(y) & (
            (y > 0) | ((y == 0) & (rows.y == 0)) | (not self.problem.likelihood.needs_positive_y)
        )
        return replace(rows, y=np.where(is_valid, y, rows.y))

    def _constants_cost(self, fit: GroupFit) -> float:
        """By Laplace's method, for shared and population values whose normal priors are as wide as themselves."""
        model, values = fit.model, fit.values
        free = [j for j, symbol in enumerate(model.parameters) if symbol not in model.anchored]
        redundant = _REDUNDANT_COST * np.count_nonzero(fit.equations.undetermined()[free])
        if self._is_exact(fit):
            return settings.EXACT_CONSTANT_COST * len(free) + redundant
        widths = np.array(
            [np.abs(values.tables.get(symbol, values.shared[symbol])).mean() for symbol in model.parameters]
        )
        spreads = fit.spreads(fit.noise_unit(self.data))[0][free]
        relative = spreads / np.maximum(widths[free], _NARROWEST_PRIOR * np.hypot.reduce(spreads, axis=1))[:, None]
        return float(np.log1p(np.linalg.svd(relative, compute_uv=False) ** -2.0).sum()) / 2 + redundant

    def _part_waves(self, fit: GroupFit) -> float:
        """A fitted wave that the rows follow for less than a period stands in for some bend, and turns back later.

        The charge grows with the rows, as does what a closer stand-in gains.
        """
        numbers, rows = {symbol: as_float(value) for symbol, value in fit.values.shared.items()}, self.pooled
        waves = (wave.args[0] for wave in fit.model.form.atoms(*WAVES) if wave.has(*fit.model.parameters))
        turns = (np.ptp(evaluate(substitute(phase, numbers), rows.symbols, rows.X)) for phase in waves)
        return 0.0 if self._is_exact(fit) else _PART_WAVE_COST * len(rows) * sum(turn < math.tau for turn in turns)

    def _cost(self, fit: GroupFit) -> float:
        """The population's formula gives the structure's prior and the risks."""
        scorer, model = copy.copy(self._scorer), fit.model
        scorer.data, scorer.likelihood = self.aligned(fit), self.likelihood
        form = model.form.xreplace({symbol: sp.Integer(round(fit.values.shared[symbol])) for symbol in model.anchored})
        score = scorer(form, {symbol: fit.values.shared[symbol] for symbol in model.parameters if form.has(symbol)})
        if score.misfit == math.inf:
            return math.inf
        if not score.risks.get("pole") and not all(
            enclose(expr, scorer.ranges).defined for expr in group_exprs(fit, self.data)
        ):
            score = score._replace(risks={**score.risks, "pole": settings.POLE_COST})
        score = score._replace(risks={**score.risks, "part of a wave": self._part_waves(fit)})
        columns = len({varying.column for varying in model.varying.values()})
        own = _COLUMN_COST * columns + _VARYING_COST * len(model.varying) + _NODE_COST * size(model.form)
        return Score(own, _STRUCTURE_WEIGHT * score.structure, self._constants_cost(fit), score.risks).total

    def scored(self, fit: GroupFit) -> Candidate | None:
        test = self.problem.admissible
        if test is not None and not all(map(test, (population_expr(fit), *group_exprs(fit, self.data)))):
            return None
        try:
            candidate = Candidate(fit, self.misfit(fit), self._cost(fit), self.error(fit), self._is_exact(fit))
        except (UnsupportedError, np.linalg.LinAlgError):
            return None
        return candidate if math.isfinite(candidate.score) else None

    def learn_noise(self) -> None:
        """From the best model's residuals. If its kind changes, the leaders are refitted and the rest forgotten."""
        ranked = self.ranked
        if not ranked or ranked[0].is_exact:
            return
        noise = learned_noise(self.problem.likelihood, self.data, ranked[0].fit)
        if _kind(noise) != _kind(self.likelihood):
            leaders, self.likelihood, self.known = dict.fromkeys([*ranked[:_REFITTED], *self.front]), noise, {}
            for candidate in leaders:
                self(Proposal(candidate.fit.model, replace(candidate.fit.values, pulls={})))


def _is_malformed(model: GroupModel) -> bool:
    """Whether rounding a constant has left the form undefined, or with a number beside a free offset."""
    sums = (total.args for total in model.form.atoms(sp.Add))
    has_two_offsets = any(terms[0].is_number and set(terms) & set(model.parameters) for terms in sums)
    return has_two_offsets or model.form.has(sp.zoo, sp.nan, sp.I)


def _kind(noise: Likelihood) -> object:
    return (type(noise.spread), type(noise.tail)) if isinstance(noise, Noise) else type(noise)
