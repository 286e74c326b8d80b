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
        lengths = ahead + behind + 1
        result = recorded.astype(float)
        result[finite] = _window_sums(result[finite], position - behind, lengths) / lengths
    return result


def _window_sums(values: Array, starts: Array, lengths: Array) -> Array:
    """The sum of each window, from blocks of 1, 2, 4, ... values.

    The difference of two running sums would lose every digit of what follows a far larger value.
    """
    sums, blocks, size = np.zeros(len(starts)), values, 1
    while size <= lengths.max():
        has_block = (lengths & size) > 0
        sums += np.where(has_block, blocks.take(starts, mode="clip"), 0)
        starts = starts + size * has_block
        blocks, size = blocks[:-size] + blocks[size:], 2 * size
    return sums
