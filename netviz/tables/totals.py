"""Rows that sum up other rows, told by their numbers, so that their label may be in any language."""

from collections.abc import Callable
from functools import partial

import numpy as np

from netviz.basics.arrays import Array

BLOCK = 12
"""Statistics take at most so many rows, at the top or the bottom."""
STATISTICS: tuple[Callable[..., Array], ...] = (np.ma.mean, np.ma.median, np.ma.min, np.ma.max, np.ma.count)
STATISTICS += tuple(partial(spread, ddof=ddof) for spread in (np.ma.std, np.ma.var) for ddof in (0, 1))
TELLING = 20
"""Whole numbers below this add up to one another by chance."""


def summary_rows(values: Array, labelled: Array) -> Array:
    """Which rows sum up others, from (rows, columns) numbers with NaN for other cells.

    `labelled` marks the rows with an empty cell, or with a text that no other row has.
    """
    found = _subtotals(values)
    for direction in (1, -1):
        rows = np.flatnonzero(~found)[::direction]
        found[rows[len(rows) - _last_block(values[rows], labelled[rows]) :]] = True
    return found


def _last_block(values: Array, labelled: Array) -> int:
    """How many rows at the end are statistics of those above, with a sum or a mean among them."""
    for size in range(min(BLOCK, len(values) - 3), 0, -1):
        if size > 1 and not labelled[-size:].all():
            continue
        block, data = values[-size:], np.ma.masked_invalid(values[:-size])
        numbers, margin = (~np.isnan(block)).sum(axis=1), 0.03 * data.std(axis=0)
        # A series that doubles also ends in its own sum, but only at twice its largest term.
        is_large = np.abs(block) > 2.1 * abs(data).max(axis=0).filled(0)
        sums = (_close(block, data.sum(axis=0).filled(np.nan)) & is_large).sum(axis=1)
        if not labelled[-1]:
            is_bare_total = sums[0] >= max(2, numbers[0] - 1)
            return 1 if is_bare_total else 0
        means, *others = (
            (abs(block - statistic(data, axis=0)) < margin).filled(False).sum(axis=1)
            for statistic in STATISTICS
        )
        is_total = (sums > 0) & (2 * (sums + means) >= numbers)
        is_mean = (means == numbers) & (numbers * size > 1)
        is_known = is_total | is_mean | (np.max(others, axis=0) == numbers)
        # Where the rows above have labels too, only their numbers show which rows belong to the block.
        if (is_total | is_mean).any() and (is_known.all() if labelled[-size - 1] else is_known[0]):
            return size
    return 0


def _close(values: Array, sums: Array) -> Array:
    """Whether values equal these sums, nearly. Cells are often rounded after they were summed."""
    return np.asarray(np.abs(values - sums) <= 1e-3 * np.abs(sums))


def _subtotals(values: Array) -> Array:
    """Rows that each sum up the rows since the one before. One alone would be no subtotal."""
    found, start = np.zeros(len(values), bool), 0
    terms = np.nan_to_num(values)
    before = np.cumsum(terms, axis=0) - terms
    telling = (np.abs(terms) >= TELLING) | (terms % 1 != 0)
    telling[1:] &= np.abs(terms[1:]) > np.abs(terms[:-1])
    candidates = np.flatnonzero(telling.any(axis=1) & np.isnan(values).any(axis=1))
    while len(later := candidates[candidates.searchsorted(start + 2) :][:10_000]):
        agrees = _close(terms[later], before[later] - before[start]) & telling[later]
        shares = agrees.sum(axis=1) / telling[later].sum(axis=1)
        if shares.max() < 0.5:
            break
        # One column may agree by chance, so the row in which most agree is taken.
        votes = np.where(shares >= 0.5, agrees.sum(axis=1), 0)
        start = int(later[votes.argmax()]) + 1
        found[start - 1] = True
    reaches_the_end = start >= len(values) - 3
    return found if found.sum() > 1 and reaches_the_end else np.zeros_like(found)
