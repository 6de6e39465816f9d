"""How y scatters about a formula. A new loss is a `Likelihood` in a file of its own, and a line in `LOSSES`."""

from ufosym.fitting.likelihoods.base import EXACT, Likelihood, Working, reweighted
from ufosym.fitting.likelihoods.classes import Binomial
from ufosym.fitting.likelihoods.counts import NegativeBinomial, Poisson
from ufosym.fitting.likelihoods.custom import FormulaLoss
from ufosym.fitting.likelihoods.noise import Noise
from ufosym.fitting.likelihoods.spreads import Logarithmic, Relative
from ufosym.fitting.likelihoods.tails import Huber, Laplace
from ufosym.fitting.likelihoods.unknown import UnknownNoise
from ufosym.fitting.likelihoods.worst_case import WorstCase

LOSSES: dict[str, Likelihood] = {
    "auto": UnknownNoise(),
    "squared": Noise(),
    "relative": Noise(Relative()),
    "log": Noise(Logarithmic()),
    "absolute": Noise(tail=Laplace()),
    "huber": Noise(tail=Huber()),
    "max": WorstCase(),
    "poisson": Poisson(floor=0.0),
    "negative_binomial": NegativeBinomial(),
}

__all__ = ["EXACT", "LOSSES", "Likelihood", "Noise", "Poisson", "UnknownNoise", "Working", "reweighted"]
__all__ += ["Binomial", "FormulaLoss", "NegativeBinomial"]
