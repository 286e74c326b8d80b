"""Which classes the training has, and how they are mixed in its batches. On the journal thread."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.recording.habits.targets import Measured
from netviz.recording.listening.events import LoaderRows

WINDOW, MOST_LOADERS = 8, 4
"""Small batches are joined to so many rows."""


class LabelOrder:
    """Counts of the labels, and of the pairs of one batch that have the same."""

    def __init__(self) -> None:
        self.counts = np.zeros(0, np.int64)
        self._alike = self._pairs = 0
        self._loaders: dict[tuple[int, int | None], bool] = {}

    def add(self, steps: Array, labels: Array, loaders: set[LoaderRows | None]) -> None:
        steps, labels = steps[labels >= 0], labels[labels >= 0]
        if not len(labels):
            return
        new = np.bincount(labels, minlength=len(self.counts))
        self.counts = new + np.pad(self.counts, (0, len(new) - len(self.counts)))
        are_batches_large = len(labels) >= WINDOW * (steps[-1] - steps[0] + 1)
        batches = steps - steps[0] if are_batches_large else np.arange(len(labels)) // WINDOW
        self._alike += _pairs(batches * len(new) + labels)
        self._pairs += _pairs(batches)
        if len(self._loaders) < MOST_LOADERS:
            for loader in filter(None, loaders):
                self._loaders[id(loader.data), loader.batches] = loader.in_order

    def facts(self, are_data: bool) -> Iterator[Measured]:
        if self._pairs:
            shares = self.counts / self.counts.sum()
            facts: dict[str, Any] = {
                "rows": self.counts.sum(),
                "commonest": shares.max(),
                "alike": self._alike / self._pairs,
                "by_chance": shares @ shares,
                "loaders": len(self._loaders),
                "are_data": are_data,
                "in_order": any(self._loaders.values()),
            }
            yield "labels", facts


def _pairs(keys: Array) -> int:
    """How many pairs of keys are equal."""
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1))
