"""Turning a probe's outputs into its metrics."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from netviz.basics.arrays import Array
from netviz.maths.activations import sigmoid
from netviz.maths.scoring import IGNORED, scores
from netviz.runfile.header import MetricInfo, ProbeInfo
from netviz.runfile.writing.records import Record


class ProbeScorer:
    """The scores of each evaluation. If the threshold turns out wrong, earlier ones are replaced."""

    def __init__(
        self, info: ProbeInfo, targets: Array | None, groups: Mapping[str, Array], threshold: float | None
    ) -> None:
        self.info = info if threshold is None else replace(info, threshold=threshold)
        self._targets, self._groups = targets, groups
        self._undecided = threshold is None and info.kind == "bits" and targets is not None
        self._history: dict[int, dict[float, dict[str, float]]] = {}

    def settle(self, threshold: float) -> None:
        if self._undecided:
            self.info, self._undecided = replace(self.info, threshold=threshold), False

    def forget(self) -> None:
        self._history.clear()

    def record(self, step: int, outputs: Array, losses: Mapping[str, float]) -> Record:
        """`losses` is by the prefix of each group of rows."""
        points = {f"{prefix}loss": loss for prefix, loss in losses.items()} | self._scores(
            outputs, self.info.threshold
        )
        record = Record(metrics=_series({step: points}))
        if self._undecided and self._targets is not None:
            self._history[step] = {threshold: self._scores(outputs, threshold) for threshold in (0.0, 0.5)}
            with np.errstate(all="ignore"):
                threshold = _fitting_threshold(outputs, self._targets)
            if threshold != self.info.threshold and np.isfinite(outputs).all():
                self.info = replace(self.info, threshold=threshold)
                again = _series({step: both[threshold] for step, both in self._history.items()})
                record.then = Record(metrics=again, changes={"probe": self.info}, mode="restart")
        return record

    def _scores(self, outputs: Array, threshold: float) -> dict[str, float]:
        targets = self._targets
        return {
            prefix + name: value
            for prefix, rows in self._groups.items()
            if targets is not None
            for name, value in scores(self.info.kind, outputs[rows], targets[rows], threshold).items()
        }


def _fitting_threshold(outputs: Array, targets: Array) -> float:
    """Where nothing says whether outputs are logits, they are whatever brings them closer to the targets."""
    wide, targets = outputs[targets != IGNORED].astype(float), targets[targets != IGNORED]
    return 0.0 if np.mean((sigmoid(wide) - targets) ** 2) < np.mean((wide - targets) ** 2) else 0.5


def _series(points: Mapping[int, Mapping[str, float]]) -> dict[MetricInfo, tuple[Array, Array]]:
    steps = np.array(list(points), np.int64)
    names = next(iter(points.values()))
    return {
        MetricInfo(name, "probe"): (steps, np.array([p[name] for p in points.values()])) for name in names
    }
