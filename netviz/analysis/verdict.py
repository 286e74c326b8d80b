"""How a run ended: is the loss low, are the bits right, is the whole answer right, and on which examples."""

from dataclasses import dataclass

import numpy as np

from netviz.analysis.curves import Chart, charts
from netviz.basics.arrays import Array
from netviz.maths.encoding import unscaled
from netviz.maths.margins import margins_and_rivals
from netviz.maths.scoring import IGNORED, answers, parts_right
from netviz.runfile.header import Tally
from netviz.runfile.run import ProbeRecord, Run
from netviz.runfile.series import STATISTICS


@dataclass(frozen=True)
class Count:
    """So many right of so many."""

    right: int
    total: int


@dataclass(frozen=True)
class Score:
    """The probe's last evaluation, on its training or its held-out rows."""

    rows: int
    answers: Count | None = None
    parts: Count | None = None
    """Bits or labels, where an answer has several."""
    error: float | None = None
    """For real values, the root mean square, in the targets' own units."""


@dataclass(frozen=True)
class LastValue:
    """The value at the end of a charted curve."""

    chart: Chart
    held_out: bool
    name: str
    source: str
    step: int
    value: float
    is_smoothed: bool


@dataclass(frozen=True)
class Verdict:
    """How a run ended."""

    readings: list[LastValue]
    """Without the accuracies that `scores` and `tallies` give as exact counts."""
    scores: dict[bool, Score]
    """By whether the rows are held out. Empty without a probe that has targets."""
    tallies: dict[bool, Tally]
    """Likewise, the counts over whole sets, which come before those of a sample."""
    diverged: bool
    """The last weights hold NaN. A loss alone may be one bad batch."""

    @property
    def wrong(self) -> int | None:
        """How many of the probe's examples are wrong; None where answers are not right or wrong."""
        counts = [score.answers for score in self.scores.values() if score.answers]
        return sum(count.total - count.right for count in counts) if counts else None


def verdict(run: Run) -> Verdict:
    probe = run.probe
    scores = {}
    if probe and probe.info.is_scored:
        scores = {split: _score(probe, rows) for split, rows in splits(probe).items()}
    last = {name: (metric.source, metric.steps[-1]) for name, metric in run.metrics.items()}
    tallies = {t.held_out: t for t in run.header.tallies if last.get(t.metric) == (t.source, t.step)}
    readings = []
    for chart in charts([run]):
        for curve in chart.curves:
            name, metric = curve.name, run.metrics[curve.name]
            is_counted = name in (tally.metric for tally in tallies.values())
            if not (is_counted or (scores and metric.source == "probe" and chart.shares)):
                step, value = int(curve.steps[-1]), float(curve.line[-1])
                readings.append(
                    LastValue(
                        chart, curve.held_out, name, metric.source, step, value, curve.smooth is not None
                    )
                )
    return Verdict(readings, scores, tallies, has_nan(run, -1))


def has_nan(run: Run, snapshot: int) -> bool:
    """Whether a snapshot's parameters hold NaN. A tensor's mean tells of the part that was not stored."""
    partial = run.tables.get(STATISTICS.name)
    means = partial[snapshot][:, 0] if partial else ()
    return bool(np.isnan(run.values[snapshot]).any() or np.isnan(means).any())


def splits(probe: ProbeRecord) -> dict[bool, Array]:
    """The rows that can be marked, by whether they are held out."""
    if probe.targets is None:
        return {}
    marked = np.ones_like(probe.held_out)
    if probe.info.kind == "labels":
        marked = (probe.targets != IGNORED).any(axis=1)
    both = {False: ~probe.held_out, True: probe.held_out}
    return {split: rows & marked for split, rows in both.items() if (rows & marked).any()}


def wrong_parts(probe: ProbeRecord, outputs: Array) -> Array:
    """Whether each bit, label or class is wrong, as (..., rows, parts)."""
    assert probe.targets is not None
    return ~parts_right(probe.info.kind, outputs, probe.targets, probe.info.threshold)


def _score(probe: ProbeRecord, rows: Array) -> Score:
    assert probe.targets is not None
    count = int(rows.sum())
    if probe.info.kind == "values":
        with np.errstate(over="ignore"):
            return Score(count, error=float(np.sqrt(np.mean(errors(probe)[rows] ** 2))))
    wrong = wrong_parts(probe, probe.outputs[-1])[rows]
    marked = int((probe.targets[rows] != IGNORED).sum())
    parts = Count(marked - int(wrong.sum()), marked) if wrong.shape[1] > 1 else None
    return Score(count, Count(count - int(wrong.any(axis=1).sum()), count), parts)


def errors(probe: ProbeRecord) -> Array:
    """Outputs less targets at the last evaluation, as (rows, outputs) in the targets' own units."""
    assert probe.targets is not None
    scaling = probe.info.target_scaling
    with np.errstate(invalid="ignore"):
        return np.asarray(unscaled(probe.outputs[-1], scaling) - unscaled(probe.targets, scaling))


@dataclass(frozen=True)
class Mistake:
    """An example that is still wrong at the end."""

    row: int
    part: int
    """Its first wrong bit or label, or the value that is furthest off."""
    expected: Array
    given: Array


def mistakes(probe: ProbeRecord, most: int) -> list[Mistake]:
    """The examples that are furthest from right at the end, held-out ones first."""
    if probe.targets is None:
        return []
    info, expected = probe.info, probe.targets
    given = answers(info.kind, probe.outputs[-1], info.threshold)
    if info.kind == "values":
        misses = np.nan_to_num(np.abs(errors(probe)), nan=np.inf)
        expected, given = unscaled(expected, info.target_scaling), unscaled(given, info.target_scaling)
    else:
        misses = wrong_parts(probe, probe.outputs[-1]).astype(float)
    worst = misses.max(axis=1)
    distance = worst
    if info.kind in ("classes", "bits"):
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(_shortfalls(probe, probe.targets, misses), nan=np.inf)
    rows = np.lexsort((-distance, ~probe.held_out))
    rows = rows[worst[rows] > 0][:most]
    return [Mistake(row, int(misses[row].argmax()), expected[row], given[row]) for row in rows.tolist()]


def _shortfalls(probe: ProbeRecord, targets: Array, misses: Array) -> Array:
    """How far each row's last outputs are from giving the right class, or all the right bits."""
    outputs = probe.outputs[-1].astype(float)
    if probe.info.kind == "classes":
        return -margins_and_rivals(outputs, targets)[0]
    return np.asarray((np.abs(outputs - probe.info.threshold) * misses).sum(axis=1))
