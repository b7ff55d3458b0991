"""How far chains, and sequences of modes, differ."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from lpha_stream.arrays import Array


def r_hat(traces: Array) -> float:
    """Gelman and Rubin's ratio, on the halves of (chains, sweeps). It is near 1 if they all look alike."""
    half = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :half], traces[:, -half:]])
    within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(ddof=1)
    return float(np.sqrt((half - 1) / half + between / max(within, 1e-300)))


def mismatch(first: np.ndarray, second: np.ndarray) -> float:
    """The share of samples on which two sequences differ, after the best one-to-one matching of their modes.

    >>> mismatch(np.array([0, 0, 1, 1]), np.array([2, 2, 2, 0]))
    0.25
    """
    size = int(max(first.max(), second.max())) + 1
    together = np.bincount(first.astype(np.int64) * size + second, minlength=size**2).reshape(size, size)
    return float(1 - together[linear_sum_assignment(together, maximize=True)].sum() / len(first))
