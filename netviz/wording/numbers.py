"""Numbers as they are written in a picture or on a page."""

import re
from math import floor, isfinite, isnan, log10

import numpy as np

from netviz.basics.arrays import Array


def format_value(value: float) -> str:
    """A measurement, to about four digits."""
    if isnan(value):
        return "NaN"
    if not isfinite(value):
        return "∞" if value > 0 else "−∞"
    size = abs(value)
    if 0.001 <= size < 10 or size == 0:
        return tidy(f"{value:.4f}")
    return tidy(f"{value:.2f}" if 10 <= size < 1e4 else f"{value:.2e}")


def format_percent(share: float) -> str:
    """A share as a percentage: never 100% while anything is wrong, nor 0% while anything is right."""
    if not isfinite(share):
        return format_value(share)
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def format_tick(value: float) -> str:
    """A round number, as short as it can be without losing a digit."""
    size = abs(value)
    if size >= 1e12 or 0 < size < 1e-3:
        return tidy(re.sub(r"\.?0*e", "e", f"{value:.6e}"))
    for least, scale, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if size >= least:
            return tidy(f"{value / scale:.10g}{suffix}")
    return tidy(f"{value:z.10g}")


def round_up(value: float) -> float:
    """The next round number, to end a legend with."""
    power = 10.0 ** floor(log10(value))
    leading = next(each for each in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if each * power >= value * 0.999)
    return float(f"{leading * power:.2g}")


def tidy(text: str) -> str:
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def cells(values: Array) -> list[str]:
    """Values as cells of six characters or so, all with the decimals that suit the largest."""
    largest = np.abs(values).max()
    if not 0.01 <= largest < 1e5:
        return [tidy(f"{value:.0e}") if value else "0" for value in values.flat]
    decimals = 0 if (values % 1 == 0).all() else 3 - int(np.searchsorted([0.5, 99.995, 999.95], largest))
    return [tidy(f"{round(value, decimals) + 0.0:.{decimals}f}") for value in values.flat]


def number(value: float, digits: int = 3) -> str:
    if not np.isfinite(value):
        return format_value(value)
    return tidy(f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:.{digits}g}")


def factor(value: float, digits: int = 3) -> str:
    """A number that can follow another sign, and so is in brackets if it is negative."""
    return f"({number(value, digits)})" if value < 0 else number(value, digits)


def digits_apart(first: float, second: float) -> int:
    """Enough digits to show how two numbers differ."""
    change = abs(first - second) / max(abs(first), abs(second), 1e-300)
    return int(np.clip(2 - np.floor(np.log10(change)), 3, 8)) if 0 < change < np.inf else 3


def raised(script: object) -> str:
    return str(script).translate(str.maketrans("0123456789T", "⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ"))


def lowered(script: object) -> str:
    return str(script).translate(str.maketrans("0123456789ij", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ"))
