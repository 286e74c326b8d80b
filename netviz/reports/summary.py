"""A run's verdict in words and figures, the same on the page and in the deck."""

from collections.abc import Sequence
from dataclasses import dataclass

from netviz.analysis.comparison import labels
from netviz.analysis.milestones import Milestone, milestones
from netviz.analysis.verdict import HELD_OUT, TRAINING, Count, Score, Verdict, verdict
from netviz.drawing.panels.curves import reading
from netviz.runfile.run import ProbeRecord, Run
from netviz.wording.numbers import format_percent, format_value
from netviz.words import counted

_STATES = {"recording": "The recording had not finished.", "interrupted": "The recording was interrupted."}


@dataclass(frozen=True)
class VerdictCell:
    value: str
    note: str


@dataclass(frozen=True)
class Summary:
    run: Run
    label: str
    """What tells it from the other runs; empty if it is alone."""
    verdict: Verdict
    headline: str
    caveats: list[str]
    cells: dict[tuple[str, str], VerdictCell]
    """By measure and split."""
    milestones: list[Milestone]

    def named(self, text: str) -> str:
        return f"{self.label}: {text}" if self.label else text


@dataclass(frozen=True)
class VerdictTable:
    columns: list[str]
    rows: dict[str, list[VerdictCell | None]]


def summaries(runs: Sequence[Run]) -> list[Summary]:
    found = []
    for run, label in zip(runs, labels(runs) if len(runs) > 1 else [""], strict=True):
        end = verdict(run)
        found.append(
            Summary(
                run, label, end, _headline(run, end), _caveats(run, end), _cells(run, end), milestones(run)
            )
        )
    return found


def verdict_table(found: Sequence[Summary]) -> VerdictTable:
    """One run has a column for each split; several runs have a column each."""
    keys = list(dict.fromkeys(key for summary in found for key in summary.cells))
    if len(found) > 1:
        rows = {
            f"{measure}, {split}": [s.cells.get((measure, split)) for s in found] for measure, split in keys
        }
        return VerdictTable([summary.label for summary in found], rows)
    splits = [split for split in (TRAINING, HELD_OUT) if any(key[1] == split for key in keys)]
    rows = {measure: [found[0].cells.get((measure, split)) for split in splits] for measure, _ in keys}
    return VerdictTable([split.capitalize() for split in splits], rows)


def caveats(found: Sequence[Summary]) -> list[str]:
    """Each once, with the labels of its runs unless it holds for all."""
    notes = []
    for text in dict.fromkeys(text for summary in found for text in summary.caveats):
        whose = [summary.label for summary in found if text in summary.caveats]
        notes.append(text if len(whose) == len(found) else f"{'; '.join(whose)}: {text}")
    return notes


def _headline(run: Run, end: Verdict) -> str:
    if end.diverged:
        return "Training diverged: its weights are no longer numbers."
    sample = f" (a sample: {run.probe.sample})" if run.probe and run.probe.sample else ""
    if run.probe and end.scores:
        results = " and ".join(_result(run.probe, split, score) for split, score in end.scores.items())
        text = f"RMS error {results}" if run.probe.info.kind == "values" else f"{results} right"
        return f"{text[0].upper()}{text[1:]} at step {run.probe.steps[-1]:,}{sample}."
    if end.readings:
        last = ", ".join(
            f"{r.name} {reading(r.chart, r.value)}"
            + (f" at step {r.step:,}" if r.step != run.steps[-1] else "")
            + (sample if r.source == "probe" else "")
            for r in end.readings[:4]
        )
        return f"Last recorded: {last}."
    return "Nothing to judge by: no metric was logged, and no probe has targets."


def _result(probe: ProbeRecord, split: str, score: Score) -> str:
    if probe.info.kind == "labels" and score.parts:  # a whole sequence is hardly ever right
        return f"{score.parts.right:,} of {score.parts.total:,} {split} labels"
    examples = f"{score.rows:,} {split} {probe.info.noun if score.rows > 1 or score.answers else 'example'}"
    if score.answers is None:
        return f"{format_value(score.error or 0)} on {examples}"
    return f"{score.answers.right:,} of {examples}"


def _caveats(run: Run, end: Verdict) -> list[str]:
    seen = {*end.scores, *(reading.split for reading in end.readings)}
    notes = [_STATES.get(run.header.state, "")]
    if seen == {TRAINING}:
        notes.append("Nothing held out was measured, so these figures show fit, not generalisation.")
    if run.probe and run.probe.sample:
        notes.append(f"The probe is a fixed sample: {run.probe.sample}.")
    if run.header.steps_are_logs:
        notes.append("No update was announced, so a step here is a log call after the weights changed.")
    return list(filter(None, notes))


def _cells(run: Run, end: Verdict) -> dict[tuple[str, str], VerdictCell]:
    cells, sampled = {}, ", sampled" if run.probe and run.probe.sample else ""
    for last in end.readings:
        chart, logged = last.chart, last.source == "log"
        measure = (
            "Loss" if chart.subject == "loss" else "Accuracy" if chart.name == "accuracy" else chart.name
        )
        origin = f"{last.name} as logged " if logged else ""
        cell = VerdictCell(
            reading(chart, last.value), f"{origin}at step {last.step:,}{'' if logged else sampled}"
        )
        cells[last.name if (measure, last.split) in cells else measure, last.split] = cell
    for split, score in end.scores.items():
        assert run.probe
        info, step = run.probe.info, run.probe.steps[-1]
        remark = (f" at step {step:,}" if step != run.steps[-1] else "") + sampled
        if score.parts:
            cells[f"{info.kind.capitalize()} right", split] = _share(score.parts, remark)
        if score.answers:
            measure = f"{'whole ' * bool(score.parts)}{info.noun} right"
            cells[measure[0].upper() + measure[1:], split] = _share(score.answers, remark)
        if score.error is not None:
            cells["RMS error", split] = VerdictCell(
                format_value(score.error), f"on {counted(score.rows, 'example')}{remark}"
            )
    return cells


def _share(count: Count, remark: str) -> VerdictCell:
    return VerdictCell(
        format_percent(count.right / count.total) if count.total else "–",
        f"{count.right:,} of {count.total:,}{remark}",
    )
