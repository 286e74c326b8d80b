"""Exact events in a run. Each is a fact about what was recorded."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np

from netviz.analysis.chain import chain_at, dense_layers, layers_at
from netviz.analysis.curves import Chart, Curve, charts
from netviz.analysis.verdict import has_nan, splits, wrong_parts
from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.network import forward
from netviz.runfile.run import Layer, ProbeRecord, Run

MOST_BITS = 8
"""Of wider answers, only the first bit to come right is named."""


@dataclass(frozen=True)
class FirstNaN:
    """The first NaN, in the weights or else in the loss."""

    step: int
    in_weights: bool


@dataclass(frozen=True)
class BestHeldOut:
    """The lowest held-out loss, where the last one is worse."""

    step: int
    chart: Chart
    curve: Curve
    value: float


@dataclass(frozen=True)
class AllRight:
    """Some bits, or else the whole answer, are right in every example of one split."""

    step: int
    probe: ProbeRecord
    held_out: bool
    examples: int
    evaluations: Array
    """The steps at which that was checked."""
    bits: tuple[int, ...] = ()
    wrong_again: int | None = None


@dataclass(frozen=True)
class DeadUnits:
    """ReLU units that give 0 for every example of the probe."""

    step: int
    probe: ProbeRecord
    count: int
    layer: Layer
    unit: int
    """One of them."""
    alive_at: int | None
    last_step: int
    dead_at_last: int
    units: int


@dataclass(frozen=True)
class Mark:
    """The user's own words for a step."""

    step: int
    text: str


Event = Mark | FirstNaN | BestHeldOut | AllRight | DeadUnits


@dataclass(frozen=True)
class Milestone:
    """All that happens at one step."""

    step: int
    events: list[Event]
    chart: str
    """The name of the chart on which it is marked."""


def milestones(run: Run) -> list[Milestone]:
    """In the order of their steps, and at most one a step."""
    shown = charts([run])
    loss = next((chart for chart in shown if chart.subject == "loss"), None)
    home = (loss or shown[0]).name if shown else "loss"
    snapshots = range(len(run.steps))
    # No optimizer brings a weight back from NaN, so the first is found by halving.
    healthy = bisect_left(snapshots, True, key=partial(has_nan, run)) if has_nan(run, -1) else len(snapshots)
    found: list[Event] = [
        *(Mark(*mark) for mark in run.marks),
        *_first_nan(run, loss, healthy),
        *(_answers(run, run.probe) if run.probe and run.probe.info.kind != "values" else ()),
        *(_best_held_out(loss) if loss else ()),
        *_dead_units(run, healthy),
    ]
    found.sort(key=lambda event: event.step)
    groups = [list(events) for _, events in groupby(found, lambda event: event.step)]
    return [Milestone(g[0].step, g, "accuracy" if isinstance(g[0], AllRight) else home) for g in groups]


def _first_nan(run: Run, loss: Chart | None, healthy: int) -> Iterator[Event]:
    series = [(False, curve.steps, np.isnan(curve.values)) for curve in (loss.curves if loss else ())]
    series.append((True, run.steps, np.arange(len(run.steps)) >= healthy))
    firsts = [(int(steps[nan.argmax()]), in_weights) for in_weights, steps, nan in series if nan.any()]
    if firsts:
        yield FirstNaN(*min(firsts))


def _best_held_out(loss: Chart) -> Iterator[Event]:
    curve = next((curve for curve in loss.curves if curve.held_out), None)
    # Several values at one step are single batches, and the lowest of those is only the easiest batch.
    if curve is None or not np.diff(curve.steps).all():
        return
    values = np.where(np.isfinite(curve.values), curve.values, np.inf)
    best = int(values.argmin())
    if values[best] < values[-1]:  # a loss that is still falling has not had its best
        yield BestHeldOut(int(curve.steps[best]), loss, curve, float(values[best]))


def _answers(run: Run, probe: ProbeRecord) -> Iterator[Event]:
    """Whole answers for each split, and single bits for the first."""
    for number, (held_out, rows) in enumerate(splits(probe).items()):
        # A long run keeps the accuracy of every evaluation, but the outputs of only some.
        accuracy = run.metrics.get("val_accuracy" if held_out else "accuracy")
        if accuracy and accuracy.source == "probe":
            steps, wrong = accuracy.steps, accuracy.values < 1
        else:
            steps, wrong = probe.steps, _failures(probe, rows).max(axis=1)
        solved, split = _right_from(wrong), (probe, held_out, int(rows.sum()))
        if solved < len(steps):
            yield AllRight(int(steps[solved]), *split, steps)
        elif not wrong.all():
            first = int(wrong.argmin())
            yield AllRight(int(steps[first]), *split, steps, (), int(steps[first + wrong[first:].argmax()]))
        if number == 0 and probe.info.kind == "bits" and probe.outputs.row_shape[-1] > 1:
            until = steps[solved] if solved < len(steps) else np.inf
            yield from (
                AllRight(step, *split, probe.steps, bits) for step, bits in _bits(probe, rows) if step < until
            )


def _bits(probe: ProbeRecord, rows: Array) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each step from which some bits stay right, with those bits."""
    starts = np.array([_right_from(bit) for bit in _failures(probe, rows).T])
    for start in sorted(set(starts[starts < len(probe.steps)]))[: None if len(starts) <= MOST_BITS else 1]:
        yield int(probe.steps[start]), tuple(np.flatnonzero(starts == start).tolist())


def _failures(probe: ProbeRecord, rows: Array) -> Array:
    """(evaluations, parts): whether it is wrong in any of `rows`. A product is far quicker than any()."""
    counted = rows.astype(np.float32)
    return np.concatenate([counted @ wrong_parts(probe, block) > 0 for block in probe.outputs.blocks()])


def _right_from(wrong: Array) -> int:
    """The evaluation after the last wrong one."""
    return int(np.flatnonzero(wrong).max(initial=-1)) + 1


def _dead_units(run: Run, healthy: int) -> Iterator[Event]:
    """The units that start dead, and a snapshot at which one that ends dead has just died."""
    if not healthy or not any(layer.activation == "relu" for layer in run.layers):
        return
    last = healthy - 1
    try:
        chain = chain_at(run, int(run.steps[last]))
    except NetvizError:  # the units' values cannot be recomputed, so nothing is known of them
        return
    layers = dense_layers(run)
    relus = [number for number, layer in enumerate(layers) if layer.activation == "relu"]
    units = [(layers[n], unit) for n in relus for unit in range(chain.layers[n].W.shape[1])]

    @cache
    def dead(snapshot: int) -> Array:
        with np.errstate(all="ignore"):
            values = forward(layers_at(run, layers, snapshot)[: relus[-1] + 1], chain.inputs)
        return np.concatenate([values[n].z.max(axis=0) <= 0 for n in relus])

    found = {0: dead(0)}
    if (dying := dead(last) & ~dead(0)).any():
        snapshot = bisect_left(range(last), True, key=lambda n: bool(dead(n)[dying].any()))
        found[snapshot] = dead(snapshot) & dying
    for snapshot, which in found.items():
        if count := int(dead(snapshot).sum()):
            alive_at, at_last = int(run.steps[snapshot - 1]) if snapshot else None, int(dead(last).sum())
            step, (layer, unit) = int(run.steps[snapshot]), units[which.argmax()]
            yield DeadUnits(step, chain.probe, count, layer, unit, alive_at, chain.step, at_last, len(units))
