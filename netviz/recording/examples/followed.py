"""One set of examples whose histories are kept. Only the journal thread changes it."""

from math import ceil
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.maths.margins import Histories

MOST_FOLLOWED = 1_000_000
MOST_CLASSES = 2**15
"""A class is stored in two bytes."""
CONFLICTS = 0.02
"""If a row's label changes more often than this, an index does not stand for one example."""


def stride_for(size: int) -> int:
    """One row in so many is followed. It is a power of two, so a growing set needs no row that it dropped."""
    stride = 1
    while size > stride * MOST_FOLLOWED:
        stride *= 2
    return stride


class Followed:
    """The histories of a data set's rows, or of evenly spaced ones if there are too many."""

    def __init__(self, size: int, data: Any, is_stacked: bool) -> None:
        """Follow `size` rows.

        Unless `is_stacked`, a batch's rows may not be in the order of their indices.
        """
        self.data, self.is_stacked, self.stride = data, is_stacked, stride_for(size)
        self.histories = Histories(ceil(size / self.stride))

    def add(self, steps: Array, rows: Array, labels: Array, margins: Array, rivals: Array) -> None:
        is_kept = (rows % self.stride == 0) & (np.maximum(labels, rivals) < MOST_CLASSES)
        self.histories.add(steps, np.where(is_kept, rows // self.stride, -1), labels, margins, rivals)

    @property
    def is_consistent(self) -> bool:
        return self.histories.conflicts <= CONFLICTS * self.histories.repeats

    def columns(self, *, is_trained: bool) -> dict[str, Array]:
        columns = self.histories.columns(is_trained=is_trained)
        columns["rows"] = columns["rows"].astype(np.int64) * self.stride
        return columns
