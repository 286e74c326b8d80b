"""Smoothing a noisy curve."""

import numpy as np

from netviz.basics.arrays import Array

FEWEST = 40


def smoothed(recorded: Array) -> Array | None:
    """The values under a centred mean, which has no lag, or None if they are smooth enough as they are."""
    finite = np.isfinite(recorded)
    values = recorded[finite]
    with np.errstate(over="ignore", invalid="ignore"):
        rises = np.diff(values)
        rises = rises[rises != 0]  # the accuracy of small batches often stays as it is, and then jumps
        if len(rises) + 1 < FEWEST:
            return None
        turns = np.mean(np.sign(rises[1:]) * np.sign(rises[:-1]) < 0)
        jitter = np.median(np.abs(np.diff(rises)))
        if turns < 0.25 or jitter <= 0.02 * min(np.median(np.abs(values)), np.ptp(values)):
            return None
        # The window opens slowly, as the early fall is steep. Only at the very end does it lean back.
        position, widest = np.arange(len(values)), max(4, len(values) // 50)
        ahead = np.minimum(np.minimum(position // 3, position[::-1]), widest)
        behind = np.maximum(ahead, np.minimum(position // 3, widest))
        # A running sum would lose every digit after one huge value, so those are capped first.
        cap = 1e6 * np.median(np.abs(values)) or np.inf
        sums = np.concatenate([[0], np.cumsum(values.clip(-cap, cap))])
        result = recorded.astype(float)
        result[finite] = (sums[position + ahead + 1] - sums[position - behind]) / (ahead + behind + 1)
    return result
