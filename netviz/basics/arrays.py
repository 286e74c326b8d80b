"""The type of every array, its statistics, and finding positions in one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def statistics_of(values: Array) -> tuple[float, float, float, float]:
    """The mean, the standard deviation, the least and the greatest value. They may be NaN or infinite."""
    with np.errstate(all="ignore"):
        return values.mean(), values.std(), values.min(), values.max()


def latest(steps: Array, t: float) -> int:
    """The position of the last of `steps` that `t` has reached, or −1."""
    # A whole number, or NumPy would convert all the steps to floats on every call.
    return int(steps.searchsorted(int(t), side="right")) - 1


def nearest(steps: Array, step: int) -> int:
    """The position of the closest of `steps`."""
    return int(np.abs(steps - step).argmin())


def spread(count: int, most: int) -> Array:
    """Up to `most` of the positions below `count`, evenly spaced from the first to the last."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(int)


def largest(sizes: Array, most: int) -> Array:
    """The rising positions of the `most` largest. Of equal ones the earlier count."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])
