"""Exact events in a run. Each is a fact about what was recorded, and its detail says how far that goes."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np

from netviz.analysis.chain import chain_at, dense_layers, layers_at
from netviz.analysis.curves import Chart, charts
from netviz.analysis.verdict import TRAINING, has_nan, splits, wrong_parts
from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.network import forward
from netviz.runfile.run import ProbeRecord, Run

MOST_BITS = 8
"""Of wider answers, only the first bit to come right is named."""


@dataclass(frozen=True)
class Milestone:
    step: int
    text: str
    """A short caption, without the step."""
    chart: str
    """The name of the chart on which it is marked."""
    detail: str
    """What was checked, in a sentence or two."""


def milestones(run: Run) -> list[Milestone]:
    """In the order of their steps, and at most one a step."""
    shown = charts([run])
    loss = next((chart for chart in shown if chart.subject == "loss"), None)
    home = (loss or shown[0]).name if shown else "loss"
    snapshots = range(len(run.steps))
    # No optimizer brings a weight back from NaN, so the first is found by halving.
    healthy = bisect_left(snapshots, True, key=partial(has_nan, run)) if has_nan(run, -1) else len(snapshots)
    found = [
        *_first_nan(run, loss, healthy, home),
        *(_answers(run, run.probe) if run.probe and run.probe.info.kind != "values" else ()),
        *(_best_held_out(loss) if loss else ()),
        *_dead_units(run, healthy, home),
    ]
    found.sort(key=lambda event: event.step)
    return [_merged(list(events)) for _, events in groupby(found, lambda event: event.step)]


def _merged(events: list[Milestone]) -> Milestone:
    text, detail = "; ".join(e.text for e in events), " ".join(dict.fromkeys(e.detail for e in events))
    return Milestone(events[0].step, text, events[0].chart, detail)


def _first_nan(run: Run, loss: Chart | None, healthy: int, home: str) -> Iterator[Milestone]:
    series = [("loss", curve.steps, np.isnan(curve.values)) for curve in (loss.curves if loss else ())]
    series.append(("weights", run.steps, np.arange(len(run.steps)) >= healthy))
    firsts = [(int(steps[nan.argmax()]), place) for place, steps, nan in series if nan.any()]
    if firsts:
        step, place = min(firsts)
        detail = "No loss or weight recorded before this step is NaN."
        yield Milestone(step, f"first NaN, in the {place}", home, detail)


def _best_held_out(loss: Chart) -> Iterator[Milestone]:
    curve = next((curve for curve in loss.curves if curve.held_out), None)
    # Several values at one step are single batches, and the lowest of those is only the easiest batch.
    if curve is None or not np.diff(curve.steps).all():
        return
    values = np.where(np.isfinite(curve.values), curve.values, np.inf)
    best = int(values.argmin())
    if values[best] < values[-1]:  # a loss that is still falling has not had its best
        text = f"best {curve.label or 'held-out'} {loss.name}, {values[best]:.4g}"
        detail = f"The lowest of its {len(values):,} recorded values; the last is {curve.values[-1]:.4g}."
        if curve.sample:
            text += " on a sample"
            detail += f" They are of {curve.sample}."
        yield Milestone(int(curve.steps[best]), text, loss.name, detail)


def _answers(run: Run, probe: ProbeRecord) -> Iterator[Milestone]:
    """Whole answers for each split, and single bits for the first."""
    for number, (split, rows) in enumerate(splits(probe).items()):
        examples = f"{'sampled ' * bool(probe.info.population)}{split} {probe.info.noun}"
        # A long run keeps the accuracy of every evaluation, but the outputs of only some.
        accuracy = run.metrics.get("accuracy" if split == TRAINING else "val_accuracy")
        if accuracy and accuracy.source == "probe":
            steps, wrong = accuracy.steps, accuracy.values < 1
        else:
            steps, wrong = probe.steps, _failures(probe, rows).max(axis=1)
        text, solved = f"all {rows.sum():,} {examples} right", _right_from(wrong)
        if solved < len(steps):
            yield _lasting(steps, solved, text)
        elif not wrong.all():
            first = int(wrong.argmin())
            detail = f"Some are wrong again at step {steps[first + wrong[first:].argmax()]:,}."
            yield Milestone(int(steps[first]), f"{text}, for a while", "accuracy", detail)
        if number == 0 and probe.info.kind == "bits" and probe.outputs.row_shape[-1] > 1:
            until = steps[solved] if solved < len(steps) else np.inf
            yield from (event for event in _bits(probe, rows, examples) if event.step < until)


def _bits(probe: ProbeRecord, rows: Array, examples: str) -> Iterator[Milestone]:
    starts = np.array([_right_from(bit) for bit in _failures(probe, rows).T])
    for start in sorted(set(starts[starts < len(probe.steps)]))[: None if len(starts) <= MOST_BITS else 1]:
        named = _bit_names(probe, np.flatnonzero(starts == start))
        yield _lasting(probe.steps, start, f"{named} right in all {examples}")


def _failures(probe: ProbeRecord, rows: Array) -> Array:
    """(evaluations, parts): whether it is wrong in any of `rows`. A product is far quicker than any()."""
    counted = rows.astype(np.float32)
    return np.concatenate([counted @ wrong_parts(probe, block) > 0 for block in probe.outputs.blocks()])


def _right_from(wrong: Array) -> int:
    """The evaluation after the last wrong one."""
    return int(np.flatnonzero(wrong).max(initial=-1)) + 1


def _bit_names(probe: ProbeRecord, bits: Array) -> str:
    names = probe.info.output_names
    if len(bits) > 3:
        return f"{len(bits):,} bits"
    return ", ".join(names[bit] if names else f"bit {bit}" for bit in bits)


def _lasting(steps: Array, first: int, text: str) -> Milestone:
    count, before = len(steps) - first, f"; not so at step {steps[first - 1]:,}" if first else ""
    if count == 1:
        return Milestone(int(steps[first]), text, "accuracy", f"True at the last evaluation{before}.")
    detail = f"True at all {count:,} stored evaluations from here to step {steps[-1]:,}{before}."
    return Milestone(int(steps[first]), f"{text} from here on", "accuracy", detail)


def _dead_units(run: Run, healthy: int, home: str) -> Iterator[Milestone]:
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
    units = [(layers[n].title, unit) for n in relus for unit in range(chain.layers[n].W.shape[1])]

    @cache
    def dead(snapshot: int) -> Array:
        with np.errstate(all="ignore"):
            values = forward(layers_at(run, layers, snapshot)[: relus[-1] + 1], chain.inputs)
        return np.concatenate([values[n].z.max(axis=0) <= 0 for n in relus])

    found, probed = {0: dead(0)}, "sample" if chain.probe.sample else "probe"
    if (dying := dead(last) & ~dead(0)).any():
        snapshot = bisect_left(range(last), True, key=lambda n: bool(dead(n)[dying].any()))
        found[snapshot] = dead(snapshot) & dying
    for snapshot, which in found.items():
        if count := int(dead(snapshot).sum()):
            name, unit = units[which.argmax()]
            subject = "a ReLU unit" if count == 1 else f"{count:,} ReLU units"
            before = f", unlike at step {run.steps[snapshot - 1]:,}" if snapshot else ""
            detail = (
                f"{'Unit' if count == 1 else 'Among them, unit'} {unit} of '{name}' gives 0 for all "
                f"{len(chain.inputs):,} probe examples{before}. At step {chain.step:,}, "
                f"{dead(last).sum():,} of {len(units):,} do."
            )
            yield Milestone(int(run.steps[snapshot]), f"{subject} dead on the whole {probed}", home, detail)
