"""Reading a run's weights for a film: a survey of the whole run, and the values at any moment."""

from functools import cached_property, lru_cache

import numpy as np

from netviz.basics.arrays import Array, latest, spread
from netviz.runfile.run import Run

MEMORY = 16_000_000


class WeightSurvey:
    """A sample of the snapshots. Those of a blow-up are left out, or they would flatten all the rest."""

    def __init__(self, run: Run) -> None:
        self._run = run
        table = run.values
        snapshots = spread(len(table), int(np.clip(MEMORY // max(1, table.row_bytes), 6, 64)))
        values = np.stack([table[snapshot] for snapshot in snapshots])
        broken = (~np.isfinite(values)).sum(axis=1)
        self.has_nan = bool(broken.any())

        values = np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        sizes = np.array([np.abs(row).max(initial=0) for row in values], float)
        first = next(iter(sizes[sizes > 0]), 0)
        sane = broken <= broken[0]
        if self.has_nan or sizes.max() > 1e4 * max(first, 1):
            sane &= sizes <= 30 * first
        self._snapshots, self._values = snapshots[sane], values if sane.all() else values[sane]
        self.last: Array = self._values[-1].copy()
        self.change: Array = self.last - self._values[0]

    def sizes(self, index: Array, quantity: str = "weights") -> Array:
        """How large the large values at `index` are, for each sampled snapshot."""
        values = (self._gradients if quantity == "gradients" else self._values)[:, index.ravel()]
        if quantity == "change":
            values = values - values[0]
        ordered = np.sort(np.abs(values), axis=1)
        sizes: Array = ordered[:, round(0.98 * (index.size - 1))] if index.size else np.zeros(1)
        return sizes

    def largest_change(self, index: Array) -> float:
        values = self._values[:, index.ravel()]
        return float(np.abs(values - values[0]).max(initial=0))

    @cached_property
    def _gradients(self) -> Array:
        rows = [self._run.gradients[snapshot] for snapshot in self._snapshots]
        gradients: Array = np.nan_to_num(np.stack(rows), copy=False, posinf=0, neginf=0)
        return gradients


class WeightReader:
    """A run's parameters at any moment, read from disk one snapshot at a time."""

    def __init__(self, run: Run) -> None:
        self._steps, self._start = run.steps, run.values[0]
        self._values = lru_cache(maxsize=4)(run.values.__getitem__)
        self._gradients = lru_cache(maxsize=4)(run.gradients.__getitem__)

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
        values: Array = self._values(snapshot).take(index)
        if quantity == "weights":
            return values
        if quantity == "change":
            with np.errstate(over="ignore", invalid="ignore"):
                return np.asarray(values - self._start.take(index))
        gradients = self._gradients(snapshot).take(index)
        # A healthy weight without a gradient is frozen, or at the first step.
        return np.where(np.isnan(gradients) & np.isfinite(values), 0, gradients)
