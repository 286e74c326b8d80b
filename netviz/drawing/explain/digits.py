"""Numbers short enough for a matrix cell, and numbers for a worked line."""

import numpy as np

from netviz.arrays import Array
from netviz.drawing.numbers import figure, tidy


def cells(values: Array) -> list[str]:
    """Six characters or so each, all with the decimals that suit the largest."""
    largest = np.abs(values).max()
    if not 0.01 <= largest < 1e5:
        return [tidy(f"{value:.0e}") if value else "0" for value in values.flat]
    decimals = 0 if (values % 1 == 0).all() else 3 - int(np.searchsorted([0.5, 99.995, 999.95], largest))
    return [tidy(f"{round(value, decimals) + 0.0:.{decimals}f}") for value in values.flat]


def number(value: float, digits: int = 3) -> str:
    if not np.isfinite(value):
        return figure(value)
    return tidy(f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:.{digits}g}")


def factor(value: float, digits: int = 3) -> str:
    """In brackets if negative, to follow another sign."""
    return f"({number(value, digits)})" if value < 0 else number(value, digits)


def digits_apart(first: float, second: float) -> int:
    """Enough digits to show how two numbers differ."""
    change = abs(first - second) / max(abs(first), abs(second), 1e-300)
    return int(np.clip(2 - np.floor(np.log10(change)), 3, 8)) if 0 < change < np.inf else 3
