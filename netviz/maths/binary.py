"""Whole numbers and their bits, lowest bit first."""

import numpy as np

from netviz.basics.arrays import Array


def bits_of(numbers: Array, width: int) -> Array:
    """(rows,) → (rows, width)"""
    return (numbers[:, None] >> np.arange(width)) & 1


def number_of(bits: Array) -> int:
    return sum(int(bit) << place for place, bit in enumerate(bits))
