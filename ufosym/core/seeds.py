"""From a `random_state` to a seed or a generator."""

from numbers import Integral
from typing import Any

import numpy as np

from ufosym.core.errors import SettingError


def read_seed(random_state: Any) -> int:
    """A whole number serves as it is. None draws from NumPy's global state, as in scikit-learn."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    raise SettingError(f"random_state must be a seed, a generator or None, not {random_state!r}.")


def generator(random_state: Any) -> np.random.Generator:
    is_ready = isinstance(random_state, np.random.Generator)
    return random_state if is_ready else np.random.default_rng(read_seed(random_state))
