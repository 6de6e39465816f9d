"""From a classifier's scores to its label and its probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.steps import Steps, call, greatest, least
from ufosym.core.trees import as_float


@dataclass(frozen=True)
class Scores:
    """A score for each class, the first greatest winning; or one score, positive for the second of two classes.

    `link` says how scores become probabilities: "softmax" (the logistic function, for one score), "one-vs-rest"
    (logistic functions scaled to sum to 1), "symmetric softmax" (of minus one score and that score), or None. With
    `multilabel` each score decides a label of its own.
    """

    decisions: Sequence[sp.Expr]
    classes: Any
    link: str | None = None
    multilabel: bool = False

    def read(self, output: str, steps: Steps) -> list[sp.Expr]:
        if output == "decision":
            return list(self.decisions)
        return self._labels(steps) if output == "predict" else self._probabilities(steps)

    def _labels(self, steps: Steps) -> list[sp.Expr]:
        if self.multilabel:
            return [_choice([(1, _positive(score))], 0) for score in self.decisions]
        labels = _numbers(self.classes)
        if len(labels) == 1:
            return labels
        if len(self.decisions) == 1:
            return [_choice([(labels[1], _positive(self.decisions[0]))], labels[0])]
        scores = steps.share(self.decisions, "score")
        best = steps.assign(greatest(*scores), "best")
        wins = [sp.Ge(score, best, evaluate=False) for score in scores[:-1]]
        return [_choice(list(zip(labels, wins)), labels[-1])]

    def _probabilities(self, steps: Steps) -> list[sp.Expr]:
        if self.link is None:
            raise UnsupportedError("This classifier has no formula for probabilities. Use output='decision'.")
        scores = [steps.assign(score, "score") for score in self.decisions]
        if self.link == "symmetric softmax":
            scores = [2 * score for score in scores]
        if self.multilabel:
            return [_logistic(score) for score in scores]
        if len(scores) == 1:
            return [_logistic(-scores[0]), _logistic(scores[0])]
        # Shifted by the greatest, no exponent is positive and the sum cannot underflow to zero.
        tops = scores if self.link == "softmax" else [least(0, score) for score in scores]
        best = steps.assign(greatest(*tops), "best")
        parts = [call(sp.exp, top - best) for top in tops]
        if self.link != "softmax":
            parts = [part / _one_plus_decay(score) for part, score in zip(parts, scores)]
        parts = steps.share(parts, "odds")
        total = steps.assign(sp.Add(*parts), "total")
        return [part / total for part in parts]


def _one_plus_decay(score: sp.Expr) -> sp.Expr:
    return 1 + sp.exp(-sp.Abs(score))


def _logistic(score: sp.Expr) -> sp.Expr:
    """Never overflows, and keeps the digits of a tiny probability."""
    return call(sp.exp, least(0, score)) / _one_plus_decay(score)


def _positive(score: sp.Expr) -> sp.Basic:
    return sp.Gt(score, 0, evaluate=score.is_Number)


def _choice(cases: list[tuple[sp.Expr | int, sp.Basic]], otherwise: sp.Expr | int) -> sp.Expr:
    return sp.Piecewise(*cases, (otherwise, True), evaluate=False)


def _numbers(classes: Any) -> list[sp.Expr]:
    labels = np.asarray(classes).tolist()
    if not all(isinstance(label, Real) for label in labels):
        labels = range(len(labels))
    return [sp.Integer(int(label)) if label == int(label) else as_float(label) for label in labels]
