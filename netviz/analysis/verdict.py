"""How a run ended: is the loss low, are the bits right, is the whole answer right, and on which examples."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.analysis.curves import Chart, charts
from netviz.arrays import Array
from netviz.maths.scaling import unscaled
from netviz.maths.scoring import IGNORED, NO_ANSWER, answers, parts_right
from netviz.runfile.header import ProbeInfo
from netviz.runfile.run import ProbeRecord, Run

TRAINING, HELD_OUT = "training", "held-out"
MOST_PARTS = 8
"""Of a longer answer, only its first wrong part is spelt out, or the one furthest off."""


@dataclass(frozen=True)
class Count:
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
class Reading:
    """The last value of a charted metric, as recorded."""

    chart: Chart
    split: str
    name: str
    source: str
    step: int
    value: float


@dataclass(frozen=True)
class Mistake:
    row: int
    name: str
    split: str
    expected: str
    given: str


@dataclass(frozen=True)
class Verdict:
    readings: list[Reading]
    """Without the probe's accuracies, which `scores` give as exact counts."""
    scores: dict[str, Score]
    """By split. Empty without a probe that has targets."""
    diverged: bool
    """The last weights hold NaN. A loss alone may be one bad batch."""

    @property
    def wrong(self) -> int | None:
        """How many of the probe's examples are wrong; None where answers are not right or wrong."""
        counts = [score.answers for score in self.scores.values() if score.answers]
        return sum(count.total - count.right for count in counts) if counts else None


def verdict(run: Run) -> Verdict:
    probe = run.probe
    scores = {split: _score(probe, rows) for split, rows in splits(probe).items()} if probe else {}
    readings = []
    for chart in charts([run]):
        for curve in chart.curves:
            name, metric = next(pair for pair in run.metrics.items() if pair[1].steps is curve.steps)
            if not (scores and metric.source == "probe" and chart.shares):
                split, step = HELD_OUT if curve.held_out else TRAINING, int(curve.steps[-1])
                readings.append(Reading(chart, split, name, metric.source, step, float(curve.values[-1])))
    return Verdict(readings, scores, has_nan(run, -1))


def is_loss(chart: Chart) -> bool:
    return "loss" in chart.name.lower()


def has_nan(run: Run, snapshot: int) -> bool:
    """In the parameters. A tensor's mean tells of the part of it that was not stored."""
    partial = run.tables.get("statistics")
    means = partial[snapshot][:, 0] if partial else ()
    return bool(np.isnan(run.tables["values"][snapshot]).any() or np.isnan(means).any())


def splits(probe: ProbeRecord) -> dict[str, Array]:
    """The rows that can be marked, training first."""
    if probe.targets is None:
        return {}
    marked = (
        np.ones_like(probe.held_out)
        if probe.info.kind != "labels"
        else (probe.targets != IGNORED).any(axis=1)
    )
    both = {TRAINING: ~probe.held_out, HELD_OUT: probe.held_out}
    return {split: rows & marked for split, rows in both.items() if (rows & marked).any()}


def wrong_parts(probe: ProbeRecord, outputs: Array) -> Array:
    """(..., rows, parts) bool."""
    assert probe.targets is not None
    return ~parts_right(probe.info.kind, outputs, probe.targets, probe.info.threshold)


def mistakes(probe: ProbeRecord, most: int) -> list[Mistake]:
    """The first examples that are wrong at the end; for real values, those furthest off."""
    if probe.targets is None:
        return []
    if probe.info.kind == "values":
        misses = np.nan_to_num(np.abs(_errors(probe)), nan=np.inf)
    else:
        misses = wrong_parts(probe, probe.outputs[-1]).astype(float)
    worst = misses.max(axis=1)
    rows = np.argsort(-worst, kind="stable")[: min(most, np.count_nonzero(worst))]
    return [_mistake(probe, row, int(misses[row].argmax())) for row in rows.tolist()]


def _mistake(probe: ProbeRecord, row: int, worst_part: int) -> Mistake:
    assert probe.targets is not None
    info, name = probe.info, _name(probe, row)
    pair = np.array([probe.targets[row], answers(info.kind, probe.outputs[-1][row], info.threshold)])
    if info.kind == "values":
        pair = unscaled(pair, info.target_scaling)
    if pair[0].size > MOST_PARTS and not info.operands:
        names = None if info.kind == "labels" else info.output_names  # which would name the classes
        name += f", {names[worst_part]}" if names else f", output {worst_part}"
        pair = pair[:, [worst_part]]
    split = HELD_OUT if probe.held_out[row] else TRAINING
    return Mistake(row, name, split, _spelt(info, pair[0]), _spelt(info, pair[1]))


def _score(probe: ProbeRecord, rows: Array) -> Score:
    assert probe.targets is not None
    count = int(rows.sum())
    if probe.info.kind == "values":
        with np.errstate(over="ignore"):
            return Score(count, error=float(np.sqrt(np.mean(_errors(probe)[rows] ** 2))))
    wrong = wrong_parts(probe, probe.outputs[-1])[rows]
    marked = int((probe.targets[rows] != IGNORED).sum())
    parts = Count(marked - int(wrong.sum()), marked) if wrong.shape[1] > 1 else None
    return Score(count, Count(count - int(wrong.any(axis=1).sum()), count), parts)


def _errors(probe: ProbeRecord) -> Array:
    assert probe.targets is not None
    scaling = probe.info.target_scaling
    with np.errstate(invalid="ignore"):
        return np.asarray(unscaled(probe.outputs[-1], scaling) - unscaled(probe.targets, scaling))


def _name(probe: ProbeRecord, row: int) -> str:
    """Its own name, or else its place in the probe, with its inputs if they are few."""
    info = probe.info
    if info.example_names:
        return info.example_names[row]
    if probe.inputs is None or prod(probe.inputs.row_shape) > 4:
        return f"no. {row}"
    inputs = unscaled(probe.inputs[row].ravel(), info.input_scaling)
    return f"no. {row} ({', '.join(f'{value:z.3g}' for value in inputs.round(5))})"


def _spelt(info: ProbeInfo, answer: Array) -> str:
    """An answer as a person would give it: a sum, a class's name, or its values."""
    if info.kind == "values":
        return ", ".join(f"{value:z.4g}" for value in answer).replace("nan", "NaN")
    if np.any(answer == NO_ANSWER):
        return "NaN"
    if info.kind == "classes":
        return info.output_names[int(answer)] if info.output_names else str(answer)
    if info.kind == "bits" and info.operands:
        return str(sum(int(bit) << place for place, bit in enumerate(answer)))
    return ", ".join("–" if part == IGNORED else f"{part:.0f}" for part in answer)
