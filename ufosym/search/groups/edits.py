"""Local search among grouped models: which constants vary, and small changes of the form."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined, substitute
from ufosym.fitting.groups import GroupSolver
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.search.groups.forms import Proposal
from ufosym.search.groups.judge import Candidate, Judge

_SURELY_VARYING = 0.97  # The rows and not the pull decide this share of its values, so sharing it is not worth a try.
_LEAST_EXCESS = 3.0  # In chi-squared, over what chance gives a new table of values.
_TRIED = 3  # Of the most promising new tables or terms.
_LEAST_GAIN = 0.05
_ROUGH = 0.03  # A weight with a larger standard error is not known to be 1, unless it is not known at all.

Edit = Callable[[Candidate, Judge], Iterator[Proposal]]


def share(candidate: Candidate, judge: Judge) -> Iterator[Proposal]:
    """A constant stops varying, the least varied first."""
    fit = candidate.fit
    for symbol in sorted(fit.model.varying, key=fit.freedoms.__getitem__):
        table = fit.values.tables[symbol]
        is_even = np.ptp(table) <= 1e-6 * np.abs(table).max() + 1e-9
        if is_even or fit.freedoms[symbol] < _SURELY_VARYING * (len(table) - 1):
            yield candidate.proposal.shared(symbol)


def _is_term(symbol: sp.Symbol, form: sp.Expr) -> bool:
    return any(symbol in total.args for total in form.atoms(sp.Add))


def snap(candidate: Candidate, judge: Judge) -> Iterator[Proposal]:
    """A shared constant becomes a simple number. Zero drops its term, and a redundant factor becomes 1."""
    fit, offers = candidate.fit, []
    unit = fit.noise_unit(judge.data)
    if candidate.is_exact:  # Its residuals are smaller than the rounding that is in its constants.
        unit *= judge.problem.likelihood.exact_error(judge.data) / (candidate.error or math.inf) or 1.0
    errors = np.hypot.reduce(fit.spreads(unit)[0], axis=1)
    for symbol, error in zip(fit.model.parameters, errors.tolist()):
        value = fit.values.shared[symbol]
        if symbol not in fit.model.varying and (offer := simplest_near(value, max(error, 1e-11 * abs(value)))):
            offers.append((offer[0], symbol, offer[1]))
            if offer[1] == 0 and not _is_term(symbol, fit.model.form) and abs(abs(value) - 1) < error:
                offers.append((offer[0] - 1, symbol, sp.Integer(1 if value > 0 else -1)))
    exponents = {power.exp for power in fit.model.form.atoms(sp.Pow)}
    for _, symbol, number in sorted(offers, key=lambda offer: -offer[0]):
        # Under noise, a measured weight or offset that lies near a simple number does so by chance.
        is_meant = candidate.is_exact or symbol in exponents or number == 0
        is_unit = abs(number) == 1 and not _ROUGH < errors[fit.model.parameters.index(symbol)] < 1
        if not number.is_Float and (is_meant or (is_unit and not _is_term(symbol, fit.model.form))):
            yield candidate.proposal.fixed(symbol, number)


def _excess(direction: np.ndarray, residuals: np.ndarray, codes: np.ndarray) -> float:
    """Rao's score statistic for a step of its own along the direction in each level, less its expected value."""
    overlaps, squares = np.bincount(codes, direction * residuals), np.bincount(codes, direction**2)
    return float(np.sum(overlaps[squares > 0] ** 2 / squares[squares > 0] - 1))


def _with_second_table(proposal: Proposal, symbol: sp.Symbol, column: int) -> Proposal:
    """A varying constant also varies by another column: by a factor if it is a weight, and else by a term."""
    form, new = proposal.model.form, proposal.fresh()
    is_weight = any(node.is_Mul and symbol in node.args for node in sp.preorder_traversal(form))
    form = substitute(form, {symbol: symbol * new if is_weight else symbol + new})
    return proposal.extended(form, new, float(is_weight), anchored=True).varying(new, column)


def _sites(
    candidate: Candidate, judge: Judge, free_form: bool
) -> Iterator[tuple[np.ndarray, Callable[[int], Proposal | None]]]:
    """Each place where a table could stand: the formula's slope by it, and how to put a column's table there."""
    proposal, model, data = candidate.proposal, candidate.fit.model, judge.data
    solver, new = GroupSolver(model, data), proposal.fresh()
    solver.load(proposal.values)
    f, slopes = solver.slopes()

    def varied(symbol: sp.Symbol) -> Callable[[int], Proposal | None]:
        if symbol not in model.varying:
            return lambda column: proposal.varying(symbol, column)
        return lambda column: (
            None if column == model.varying[symbol].column else _with_second_table(proposal, symbol, column)
        )

    def added(form: sp.Expr, value: float) -> Callable[[int], Proposal | None]:
        return lambda column: proposal.extended(form, new, value, anchored=value == 1).varying(new, column)

    for symbol, slope in zip(model.parameters, slopes.T):
        if symbol not in model.anchored:
            yield slope, varied(symbol)
    if free_form:
        if not set(sp.Mul.make_args(model.form)) & set(model.parameters):
            yield f, added(joined(sp.Mul, [new, model.form]), 1.0)
        for values, factor in _missing_terms(candidate, judge):
            yield values, added(joined(sp.Add, [model.form, new * factor]), 0.0)


def _missing_terms(candidate: Candidate, judge: Judge) -> Iterator[tuple[np.ndarray, sp.Expr]]:
    """The offset and the linear terms that the form lacks, each after its values."""
    data, model = judge.data, candidate.fit.model
    present = {term.as_independent(*data.symbols, as_Add=False)[1] for term in sp.Add.make_args(model.form)}
    numbers = [(data.X[:, k], symbol) for k, symbol in enumerate(data.symbols) if k not in data.categories]
    yield from (pair for pair in [(np.ones(len(data)), sp.S.One), *numbers] if pair[1] not in present)


def _vary(candidate: Candidate, judge: Judge, free_form: bool) -> Iterator[Proposal]:
    data, fit = judge.data, candidate.fit
    if candidate.is_exact:
        return
    response, multiplier = fit.likelihood.working(data, fit.f)
    residuals = (response - fit.f) * multiplier
    residuals /= np.sqrt(residuals @ residuals / max(len(data) - fit.constants, 1))
    options = [
        (_excess(direction * multiplier, residuals, data.X[:, column].astype(np.intp)), make, column)
        for direction, make in _sites(candidate, judge, free_form)
        for column in data.categories
    ]
    options.sort(key=lambda option: -option[0])
    proposals = filter(None, (make(column) for excess, make, column in options if excess > _LEAST_EXCESS))
    yield from (proposal for proposal, _ in zip(proposals, range(_TRIED)))


def vary(candidate: Candidate, judge: Judge) -> Iterator[Proposal]:
    """A constant starts to vary, where the residuals point to it."""
    return _vary(candidate, judge, free_form=False)


def vary_or_add(candidate: Candidate, judge: Judge) -> Iterator[Proposal]:
    """The same, but the table may also be a new factor, offset or slope."""
    return _vary(candidate, judge, free_form=True)


def grow(candidate: Candidate, judge: Judge) -> Iterator[Proposal]:
    """One more shared constant: an offset, a slope or an exponent. Wide tables leave this to the search."""
    proposal, data, form = candidate.proposal, judge.data, candidate.fit.model.form
    new = proposal.fresh()
    if candidate.is_exact or len(data.symbols) - len(data.categories) > _TRIED:
        return
    for _, factor in _missing_terms(candidate, judge):
        yield proposal.extended(joined(sp.Add, [form, new * factor]), new, 0.0)
    powers = sorted((power for power in form.atoms(sp.Pow) if power.exp.is_Number), key=sp.default_sort_key)
    bases = {power.base for power in form.atoms(sp.Pow)}
    for power in powers if judge.problem.pool.b is None else ():
        yield proposal.extended(substitute(form, {power: joined(sp.Pow, [power.base, new])}), new, float(power.exp))
    for symbol, values in zip(data.symbols, data.X.T):
        if form.has(symbol) and symbol not in bases and values.min() >= 0:
            yield proposal.extended(substitute(form, {symbol: symbol**new}), new, 1.0)


def descend(candidate: Candidate, judge: Judge, edits: Sequence[Edit], go_on: Callable[[], bool]) -> Candidate:
    """Take the first edit that lowers the score, until none does."""
    while go_on():
        trials = (judge(proposal) for edit in edits for proposal in edit(candidate, judge) if go_on())
        better = next((trial for trial in trials if trial and trial.score < candidate.score - _LEAST_GAIN), None)
        if better is None:
            break
        candidate = better
    return candidate
