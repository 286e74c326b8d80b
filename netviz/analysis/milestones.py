"""Exact events in a run. Each is a fact about what was recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from netviz.analysis.curves import Chart, Curve, charts
from netviz.analysis.findings.checks import diagnosis
from netviz.analysis.findings.kind import Symptom
from netviz.analysis.verdict import splits, wrong_parts
from netviz.basics.arrays import Array
from netviz.runfile.run import ProbeRecord, Run

MOST_BITS = 8
"""Of wider answers, only the first bit to come right is named."""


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
class Mark:
    """The user's own words for a step."""

    step: int
    text: str


@dataclass(frozen=True)
class Fault:
    """A finding, at its step."""

    step: int
    run: Run
    symptom: Symptom
    rank: int
    """0 for the likely cause."""


type Event = Mark | Fault | BestHeldOut | AllRight


@dataclass(frozen=True)
class Milestone:
    """All that happens at one step."""

    step: int
    events: list[Event]
    chart: str
    """The name of the chart on which it is marked."""

    @property
    def faults(self) -> list[Fault]:
        return [event for event in self.events if isinstance(event, Fault)]

    @property
    def apart(self) -> list[Milestone]:
        """A milestone for each of its events."""
        return [replace(self, events=[event]) for event in self.events]


@lru_cache(maxsize=4)  # a report draws each run several times, and the checks read much of it
def milestones(run: Run) -> list[Milestone]:
    """A run's milestones in the order of their steps, at most one for each step."""
    shown = charts([run])
    loss = next((chart for chart in shown if chart.subject == "loss"), None)
    home = (loss or shown[0]).name if shown else "loss"
    found: list[Event] = [Mark(*mark) for mark in run.marks]
    found += [Fault(symptom.step, run, symptom, rank) for rank, symptom in enumerate(diagnosis(run).symptoms)]
    if run.probe and run.probe.info.is_scored and run.probe.info.kind != "values":
        found += _answers(run, run.probe)
    if loss:
        found += _best_held_out(loss)
    found.sort(key=lambda event: event.step)
    groups = [list(events) for _, events in groupby(found, lambda event: event.step)]
    return [Milestone(g[0].step, g, "accuracy" if isinstance(g[0], AllRight) else home) for g in groups]


def ranked_faults(found: Sequence[Milestone]) -> list[Fault]:
    """The faults among these milestones, the likely cause first."""
    return sorted((fault for milestone in found for fault in milestone.faults), key=lambda fault: fault.rank)


def captioned(found: Sequence[Milestone], last: int) -> list[tuple[int, Milestone]]:
    """A film's captions, each with its first step. Lesser news replaces no finding, and the cause ends it."""
    faults, found = ranked_faults(found), list(map(_without_bits, found))
    if not faults:
        return [(milestone.step, milestone) for milestone in found]
    since = min(fault.step for fault in faults)
    shown = [(m.step, m) for m in found if m.step < since or isinstance(m.events[0], Mark | Fault)]
    return [*shown, (last, Milestone(faults[0].step, [faults[0]], ""))]


def _without_bits(milestone: Milestone) -> Milestone:
    """The milestone without its single bits, if the whole answer goes wrong again.

    In one line with the whole answer's "first time", a bit's "from here on" reads as the same claim.
    """
    if not any(isinstance(event, AllRight) and event.wrong_again is not None for event in milestone.events):
        return milestone
    return replace(
        milestone, events=[e for e in milestone.events if not (isinstance(e, AllRight) and e.bits)]
    )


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
    """When the whole answers of each split come right, and the single bits of the first."""
    for number, (held_out, rows) in enumerate(splits(probe).items()):
        # A long run keeps the accuracy of every evaluation, but the outputs of only some.
        accuracy = run.metrics.get("val_accuracy" if held_out else "accuracy")
        if accuracy and accuracy.source == "probe":
            steps, wrong = accuracy.steps, accuracy.values < 1
            if probe.info.last_rows:  # that point is of more rows than the sample
                wrong[-1] = wrong_parts(probe, probe.outputs[-1])[rows].any()
        else:
            steps, wrong = probe.steps, _failures(probe, rows).max(axis=1)
        solved, split = _right_from(wrong), (probe, held_out, int(rows.sum()))
        first_right = int(wrong.argmin())
        if not wrong.all() and first_right < solved:
            wrong_again = first_right + wrong[first_right:].argmax()
            yield AllRight(int(steps[first_right]), *split, steps, (), int(steps[wrong_again]))
        if solved < len(steps):
            yield AllRight(int(steps[solved]), *split, steps)
        if number == 0 and probe.info.kind == "bits" and probe.outputs.row_shape[-1] > 1:
            until = steps[solved] if solved < len(steps) else np.inf
            yield from (
                AllRight(step, *split, probe.steps, bits) for step, bits in _bits(probe, rows) if step < until
            )


def _bits(probe: ProbeRecord, rows: Array) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each step from which some bits stay right, with those bits."""
    starts = np.array([_right_from(bit) for bit in _failures(probe, rows).T])
    reached = sorted(set(starts[starts < len(probe.steps)]))
    for start in reached if len(starts) <= MOST_BITS else reached[:1]:
        yield int(probe.steps[start]), tuple(np.flatnonzero(starts == start).tolist())


def _failures(probe: ProbeRecord, rows: Array) -> Array:
    """Whether each part is wrong in any of `rows`, as (evaluations, parts).

    A product is far quicker than any().
    """
    counted = rows.astype(np.float32)
    return np.concatenate([counted @ wrong_parts(probe, block) > 0 for block in probe.outputs.blocks()])


def _right_from(wrong: Array) -> int:
    """The evaluation after the last wrong one."""
    return int(np.flatnonzero(wrong).max(initial=-1)) + 1
