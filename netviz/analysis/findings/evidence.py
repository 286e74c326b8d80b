"""What the checks read of a run. Each part is read once, and of the snapshots only a few."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from netviz.analysis.curves import EVALUATED, REWARD, Curve, charts
from netviz.analysis.verdict import splits, wrong_parts
from netviz.basics.arrays import Array, spread
from netviz.maths.scoring import IGNORED
from netviz.runfile.header import Observation
from netviz.runfile.run import Layer, Parameter, ProbeRecord, Run
from netviz.runfile.series import (
    GRADIENTS,
    HABITS,
    HAS_GRADIENT,
    LOOK_STEPS,
    OPTIMIZERS,
    STATISTICS,
    VALUES,
    Series,
)

SNAPSHOTS = 12
RARE = 0.8
"""Where one label has more than this share of the examples, the others are rare."""
GUESSING, GOOD = 0.08, 0.5
"""Levels of `Evidence.skill`."""

type Facts = dict[str, Any]


class UnsupportedError(Exception):
    """The run lacks what a check needs. Its one argument is a key of the wording's reasons."""


class Evidence:
    """One run, as the checks see it."""

    def __init__(self, run: Run) -> None:
        self.run, self.header = run, run.header
        self.first, self.last = int(run.steps[0]), int(run.steps[-1])
        self.length = self.last - self.first
        self.layers = list({layer.name: layer for layer in run.layers if layer.node.used}.values())
        # No optimizer brings a weight back from NaN, so the first such snapshot is found by halving.
        count = len(run.steps)
        self.sound = bisect_left(range(count), True, key=self._is_broken) if self._is_broken(-1) else count
        """How many snapshots have finite weights."""
        self.last_sound = max(0, self.sound - 1)
        self._rows = (spread(self.sound - 1, SNAPSHOTS) + 1).tolist() if self.sound > 1 else []

    def _is_broken(self, snapshot: int) -> bool:
        whole = self.run.tables.get(STATISTICS.name)
        finite = np.isfinite(self.run.values[snapshot]).all()
        return not (finite and (whole is None or np.isfinite(whole[snapshot][:, 2:4]).all()))

    def is_finite(self, parameter: Parameter, snapshot: int, side: Series = VALUES) -> bool:
        """Whether a tensor's values or gradients are finite at a snapshot.

        A gradient that is missing counts as finite. Statistics tell of what was not stored.
        """
        if side == GRADIENTS and not parameter.has_gradient[snapshot]:
            return True
        measures: tuple[str, ...] = ()
        if parameter.info.kept is not None:
            measures = ("min", "max") if side == VALUES else ("gradient_norm",)
        whole = [parameter.statistics[measure][snapshot] for measure in measures]
        return bool(np.isfinite(parameter.at(snapshot, side)).all() and np.isfinite(whole).all())

    def looks(self, series: Series) -> tuple[Array, Array]:
        """The steps and rows of what the recorder has observed."""
        if not self.run.tables.get(series.name):
            raise UnsupportedError("short" if self.first == self.last else "unobserved")
        return self.run.tables[LOOK_STEPS.name].whole, self.run.tables[series.name].whole

    @cached_property
    def has_broken(self) -> bool:
        """Whether the training has ended in NaN or infinity."""
        loss = self.training_loss
        return self.sound < len(self.run.steps) or bool(loss and not np.isfinite(loss.values[-1]))

    def observed(self, topic: str) -> Observation | None:
        """What was heard of the loop. None where the loop does nothing of that kind."""
        if not (self.header.observed or any(info.source == "heard" for info in self.header.metrics)):
            raise UnsupportedError("unheard")
        return self.header.observed.get(topic)

    def facts(self, topic: str) -> Facts:
        """The facts of an observation, which are none if it was not made."""
        found = self.header.observed.get(topic)
        return found.facts if found else {}

    def update(self, before: int, after: int) -> float:
        """How far the usual weight matrix has moved between two snapshots, against its size at the first."""
        start = self.run.values[before].astype(float)
        shares = (self._rms(self.run.values[after] - start) / self._rms(start))[self.matrices]
        return float(np.median(shares[shares > 0].clip(max=1e9))) if (shares > 0).any() else 0

    def growth(self) -> float:
        """The size of the usual weight matrix in the end, against its size at the start."""
        first, last = (self._rms(self.run.values[n])[self.matrices] for n in (0, self.last_sound))
        return float(np.median(last[first > 0] / first[first > 0])) if first.any() else 1

    def largest_update(self, snapshots: Iterable[int]) -> float:
        """The largest `update` of one step, among the steps that led to these snapshots."""
        steps = self.run.steps
        found = (self.update(n - 1, n) / (steps[n] - steps[n - 1]) for n in snapshots if 0 < n < self.sound)
        return max(found, default=0)

    @cached_property
    def matrices(self) -> list[int]:
        """The positions of the weight matrices, or of all parameters if there are none."""
        infos = self.header.parameters
        return [n for n, info in enumerate(infos) if len(info.shape) > 1] or list(range(len(infos)))

    @cached_property
    def late_accuracy(self) -> float | None:
        """The heard accuracy of the training's last batches."""
        heard = self.run.metrics.get("accuracy")
        if heard is None or heard.source != "heard":
            return None
        return float(heard.values[-max(3, len(heard.values) // 5) :].mean())

    @cached_property
    def optimizers(self) -> int:
        habits = self.run.tables.get(HABITS.name)
        if not habits:
            return len(self.header.optimizers)
        return int(np.nan_to_num(habits.whole[:, OPTIMIZERS]).max())

    @cached_property
    def gradient_sizes(self) -> Array:
        """Each gradient's root mean square, as (some snapshots, parameters), or NaN where there was none."""
        run, sizes = self.run, np.empty((len(self._rows), len(self.run.parameters)))
        for n, row in enumerate(self._rows):
            sizes[n] = self._rms(run.gradients[row])
        for parameter in run.parameters.values():
            if parameter.info.kept is not None:
                norms = parameter.statistics["gradient_norm"][self._rows]
                sizes[:, parameter.position] = norms / np.sqrt(np.prod(parameter.info.shape, dtype=float))
        if HAS_GRADIENT.name in run.tables:
            sizes[~run.tables[HAS_GRADIENT.name].whole[self._rows]] = np.nan
        return sizes

    @cached_property
    def moves(self) -> Array:
        """How far each parameter has moved by the last finite snapshot, against its size at the start."""
        start = self.run.values[0].astype(float)
        moved = self._rms(self.run.values[self.last_sound] - start)
        return np.where(moved == 0, 0, moved / self._rms(start))

    def _rms(self, row: Array) -> Array:
        starts = [parameter.start for parameter in self.run.parameters.values()]
        sizes = [info.stored_size for info in self.header.parameters]
        return np.asarray(np.sqrt(np.add.reduceat(np.square(row, dtype=float), starts) / sizes))

    def curve(self, subject: str, *, held_out: bool) -> Curve | None:
        """A curve of the loss or the accuracy. One that counts parts of answers is preferred, as smoother."""
        found = [curve for curve in self._curves.get(subject, ()) if curve.held_out == held_out]
        return min(
            found, key=lambda curve: (curve.split.startswith(EVALUATED), not curve.parts), default=None
        )

    @property
    def training_loss(self) -> Curve | None:
        return self.curve("loss", held_out=False)

    @property
    def finite_losses(self) -> Array:
        """The finite values of the training loss, which are none if there is no such curve."""
        return self.training_loss.finite_values if self.training_loss else np.zeros(0)

    @cached_property
    def _curves(self) -> dict[str | None, tuple[Curve, ...]]:
        return {chart.subject: chart.curves for chart in charts([self.run]) if chart.subject}

    @cached_property
    def is_contest(self) -> bool:
        """Whether the loss is a GAN's or an agent's, which need not fall."""
        loss = self.training_loss
        return self.skill is None and (self.has_rival or bool(loss and (loss.values < 0).any()))

    @cached_property
    def has_rival(self) -> bool:
        """Whether the model trains with another network, or for a reward."""
        shared = bool(self.header.loss_facts and self.header.loss_facts.shared)
        rewarded = any(REWARD.search(name) or "episode" in name.lower() for name in self.run.metrics)
        loss = self.run.metrics.get("loss")
        has_one_loss = loss is not None and loss.source == "heard"  # rivals' losses have names of their own
        return (self.optimizers > 1 and not has_one_loss) or shared or rewarded

    @cached_property
    def skill(self) -> float | None:
        """How good the last answers are: 0 is always giving one answer, and 1 is perfect.

        It is measured on the probe, or else on the training's last batches.
        """
        probe = self.run.probe
        if probe and probe.info.is_scored and (sides := splits(probe)):
            return _skill_on(probe, next(iter(sides.values())))
        # With rare classes, a model may learn much and never change its answer.
        commonest = self.facts("labels").get("commonest", 1)
        if self.late_accuracy is None or commonest > RARE:
            return None
        return float((self.late_accuracy - commonest) / (1 - commonest))

    @property
    def has_learnt(self) -> bool:
        return self.skill is not None and self.skill >= GOOD


def _skill_on(probe: ProbeRecord, rows: Array) -> float:
    """The share of a guess's error that the last outputs avoid on these rows."""
    assert probe.targets is not None
    outputs, targets = probe.outputs[-1], probe.targets[rows].reshape(rows.sum(), -1)
    if probe.info.kind == "values":
        error = np.mean((outputs[rows].astype(float) - targets) ** 2)
        guessing = targets.var(axis=0).mean() or np.mean(targets**2)
    elif probe.info.kind == "bits":
        ones = (targets > 0.5).mean(axis=0)
        error = wrong_parts(probe, outputs)[rows].mean()
        guessing = np.minimum(ones, 1 - ones).mean()
    else:
        counted = targets[targets != IGNORED]
        error = wrong_parts(probe, outputs)[rows].sum() / counted.size
        guessing = 1 - np.unique(counted, return_counts=True)[1].max() / counted.size
    if not guessing:
        return 1.0 if error == 0 else 0.0
    return float(np.nan_to_num(1 - error / guessing, nan=0, neginf=-1))


def names(layers: list[Layer]) -> tuple[str, ...]:
    return tuple(layer.name for layer in layers)


def positions(layer: Layer) -> list[int]:
    return [parameter.position for parameter in layer.parameters.values()]
