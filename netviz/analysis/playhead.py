"""A run's parameters at any moment, read from disk one snapshot at a time."""

from functools import lru_cache

import numpy as np

from netviz.arrays import Array, latest
from netviz.runfile.run import Run


class Playhead:
    def __init__(self, run: Run) -> None:
        self._steps, tables = run.steps, run.tables
        self._start = tables["values"][0]
        self._row = lru_cache(maxsize=4)(lambda table, snapshot: tables[table][snapshot])

    def at(self, t: float, index: Array, quantity: str = "weights") -> Array:
        """The weights, their change or their gradients at `index`, blended between snapshots."""
        before = max(0, latest(self._steps, t))
        values = self._read(before, index, quantity)
        if before + 1 == len(self._steps) or t <= self._steps[before]:
            return values
        share = float((t - self._steps[before]) / (self._steps[before + 1] - self._steps[before]))
        with np.errstate(over="ignore", invalid="ignore"):
            blend = values * (1 - share) + self._read(before + 1, index, quantity) * share
        return np.where(np.isfinite(blend), blend, values)  # NaN must not show before it happened

    def _read(self, snapshot: int, index: Array, quantity: str) -> Array:
        values: Array = self._row("values", snapshot).take(index)
        if quantity == "weights":
            return values
        if quantity == "change":
            with np.errstate(over="ignore", invalid="ignore"):
                return np.asarray(values - self._start.take(index))
        gradients = self._row("gradients", snapshot).take(index)
        # A healthy weight without a gradient is frozen, or at the first step.
        return np.where(np.isnan(gradients) & np.isfinite(values), 0, gradients)
