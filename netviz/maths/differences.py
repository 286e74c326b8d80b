"""Derivatives measured instead of derived: nudge a parameter both ways and watch the loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array

H = 1e-5


@dataclass(frozen=True)
class Difference:
    """A derivative as it was measured."""

    slope: float
    """(E(w + h) − E(w − h)) / 2h"""
    bend: float
    """How far the slopes to the left and right disagree. At a kink there is no one slope to measure."""


def central_difference(shares: Callable[[], Array], parameter: Array, index: tuple[int, ...]) -> Difference:
    """Measure the slope of the loss by one element of a parameter.

    `shares` gives each example's part of the loss, from the present contents of `parameter`.
    """
    w = parameter[index]
    h = H * max(1.0, abs(w))
    parameter[index] = w - h
    below = shares()
    parameter[index] = w + h
    above = shares()
    parameter[index] = w
    # Example by example, so that kinks in opposite directions cannot cancel.
    bend = np.abs(above - 2 * shares() + below).sum() / h
    return Difference(float((above - below).sum() / (2 * h)), float(bend))
