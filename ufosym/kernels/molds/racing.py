"""Successive halving: which candidates go on to a longer fit on more rows."""

import math

import numpy as np

from ufosym.kernels.compiling import brief_kernel


@brief_kernel
def pick_leaders(
    scores: np.ndarray, picks: np.ndarray, envelope: np.ndarray, rate: float, count: int, scratch: np.ndarray
) -> int:
    """Move the leaders to the start of `picks`, and return how many there are.

    `count` lead by log error plus `rate` a nat, and `count` by their distance from the front, whose log error at each
    cost is `envelope`. Of candidates with one cost and all but one error, only the first is taken.
    """
    width = scratch.shape[1]
    for k in picks:
        scratch[k // width, k % width] = math.log(scores[k].error)
    taken = 0
    for turn in range(2 * count):
        least, chosen = math.inf, -1
        for at in range(taken, picks.size):
            k = picks[at]
            cost = scores[k].cost
            penalty = rate * cost if turn % 2 else -envelope[min(int(cost), envelope.size - 1)]
            if scratch[k // width, k % width] + penalty < least:
                least, chosen = scratch[k // width, k % width] + penalty, at
        if chosen < 0:
            break
        picks[taken], picks[chosen] = picks[chosen], picks[taken]
        leader = scores[picks[taken]]
        taken += 1
        for k in picks[taken:]:
            if scores[k].cost == leader.cost and abs(scores[k].error - leader.error) < 1e-4 * leader.error:
                scratch[k // width, k % width] = math.inf
    return taken
