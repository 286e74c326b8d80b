"""Rows that sum up other rows, told by their numbers alone, so that their label may be in any language."""

import numpy as np

from netviz.arrays import Array

ENDS = 3
"""A total or a mean stands within so many rows of the top or the bottom."""
TELLING = 20
"""Whole numbers below this add up to one another by chance."""


def summary_rows(values: Array, labelled: Array) -> Array:
    """(rows,) bool, from (rows, columns) numbers with NaN for other cells.

    `labelled` marks the rows with an empty cell, or with a text that no other row has.
    """
    found = _subtotals(values)
    rows = len(values)
    ends = sorted({*range(min(ENDS, rows)), *range(max(0, rows - ENDS), rows)})
    # A mean and a total may follow each other, and neither is part of the other.
    found[[row for row in ends if _sums_up(values, row, found, labelled, ends)]] = True
    return found


def _sums_up(values: Array, row: int, subtotals: Array, labelled: Array, ends: list[int]) -> bool:
    for skipped in ([row], [row, *(other for other in ends if labelled[other] and abs(other - row) < ENDS)]):
        rest = ~subtotals
        rest[skipped] = False
        if rest.sum() >= ENDS and (
            _is_total(values[row], values[rest]) or (labelled[row] and _is_mean(values[row], values[rest]))
        ):
            return True
    return False


def _close(values: Array, sums: Array) -> Array:
    """Cells are often rounded after they were summed."""
    return np.asarray(np.abs(values - sums) <= 1e-3 * np.abs(sums))


def _is_total(row: Array, rest: Array) -> bool:
    terms, sums = (np.abs(rest) > 0).sum(axis=0), np.nansum(rest, axis=0)
    agrees = _close(row, sums) & (sums != 0) & (terms >= ENDS)
    # In a column of both signs the sum is no larger than a cell, and in a short one it may be chance.
    stands_out = agrees & (np.abs(row) > np.abs(np.nan_to_num(rest)).max(axis=0)) & (terms >= 8)
    return bool(stands_out.any() or (agrees.sum() >= 2 and agrees[~np.isnan(row)].all()))


def _is_mean(row: Array, rest: Array) -> bool:
    given = ~np.isnan(row) & ~np.isnan(rest).all(axis=0)
    row, rest = row[given], rest[:, given]
    spread = np.nanstd(rest, axis=0)
    return bool((spread > 0).sum() >= 2 and (np.abs(row - np.nanmean(rest, axis=0)) <= 0.03 * spread).all())


def _subtotals(values: Array) -> Array:
    """Rows that each sum up the rows since the one before. One alone would be no subtotal."""
    found, start = np.zeros(len(values), bool), 0
    terms = np.nan_to_num(values)
    before = np.cumsum(terms, axis=0) - terms
    telling = (np.abs(terms) >= TELLING) | (terms % 1 != 0)
    telling[1:] &= np.abs(terms[1:]) > np.abs(terms[:-1])
    candidates = np.flatnonzero(telling.any(axis=1))
    while len(later := candidates[candidates.searchsorted(start + 2) :][:10_000]):
        agrees = _close(terms[later], before[later] - before[start]) & telling[later]
        shares = agrees.sum(axis=1) / telling[later].sum(axis=1)
        if shares.max() < 0.5:
            break
        # One column may agree by chance, so the row in which most agree is taken.
        start = int(later[(agrees.sum(axis=1) * (shares >= 0.5)).argmax()]) + 1
        found[start - 1] = True
    reaches_the_end = start >= len(values) - ENDS
    return found if found.sum() > 1 and reaches_the_end else np.zeros_like(found)
