"""A run's verdict in words and figures, the same on the page and in the deck."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netviz.analysis.curves import charts
from netviz.analysis.milestones import Fault, Milestone, milestones, ranked_faults
from netviz.analysis.settings import seed_of
from netviz.analysis.verdict import Score, Verdict, verdict
from netviz.basics.messages import capitalised, comma_list, listed, tr, tr_count, translated
from netviz.runfile.header import Tally
from netviz.runfile.run import ProbeRecord, Run
from netviz.wording.curves import dated, measure_name, reading, split_measure
from netviz.wording.findings import finding_caption
from netviz.wording.milestones import examples_name
from netviz.wording.numbers import format_percent, format_value
from netviz.wording.runs import labels


@dataclass(frozen=True)
class VerdictCell:
    """A figure, and where it comes from."""

    value: str
    note: str


@dataclass(frozen=True)
class Summary:
    """All that a report says about how one run ended."""

    run: Run
    label: str
    """What tells it from the other runs; empty if it is alone."""
    verdict: Verdict
    headline: str
    caveats: list[str]
    cells: dict[tuple[str, bool], VerdictCell]
    """By measure, and whether the examples are held out."""
    milestones: list[Milestone]

    @property
    def faults(self) -> list[Fault]:
        return ranked_faults(self.milestones)

    def named(self, text: str) -> str:
        return tr("{label}: {text}", label=self.label, text=text) if self.label else text


@dataclass(frozen=True)
class VerdictTable:
    """The final figures, by measure."""

    columns: list[str]
    rows: dict[str, list[VerdictCell | None]]


def summaries(runs: Sequence[Run]) -> list[Summary]:
    pairs = zip(runs, labels(runs), strict=True)
    return [_of_seeds(run, label) if run.seeds else _of_run(run, label) for run, label in pairs]


def _of_run(run: Run, label: str) -> Summary:
    end = verdict(run)
    return Summary(
        run, label, end, _headline(run, end), _caveats(run, end), _cells(run, end), milestones(run)
    )


def _of_seeds(run: Run, label: str) -> Summary:
    """The summary of joined seeds.

    The figures are those of the mean curves. A fault is shown once, in the first seed that has it.
    """
    alone = [_of_run(seed, label) for seed in run.seeds]
    cells, values = {}, []
    for chart in charts([run]):
        for curve in chart.curves:
            if curve.band and not curve.minor:
                mean, low, high = (reading(chart, line[-1]) for line in (curve.line, *curve.band))
                note = tr("{low} to {high}", low=low, high=high)
                cells[capitalised(measure_name(chart)), curve.held_out] = VerdictCell(mean, note)
                values.append(f"{split_measure(replace(chart, curves=(curve,)))} {mean}")
    headline = tr("Mean of {n} seeds: {values}.", n=len(alone), values=comma_list(values))
    faults: dict[str, list[Fault]] = defaultdict(list)
    for fault in (fault for summary in alone for fault in summary.faults):
        faults[fault.symptom.kind].append(fault)
    notes = [tr("All but the curves and these figures show seed {seed}.", seed=seed_of(run))]
    for own in faults.values():
        seeds = comma_list(str(seed_of(fault.run)) for fault in own)
        notes.append(
            tr("With seed {seeds}: {fault}.", seeds=seeds, fault=finding_caption(own[0].run, own[0].symptom))
        )
    notes += dict.fromkeys(note for summary in alone for note in summary.caveats)
    pictured = next(summary for summary in alone if summary.run.tables is run.tables)
    shown = sorted((Milestone(own[0].step, [own[0]], "") for own in faults.values()), key=lambda m: m.step)
    return Summary(run, label, pictured.verdict, headline, notes, cells, shown)


def verdict_table(found: Sequence[Summary]) -> VerdictTable:
    """The final figures as a table. One run has a column for each split, and several have one each."""
    keys = list(dict.fromkeys(key for summary in found for key in summary.cells))
    if len(found) > 1:
        rows = {comma_list([key[0], split_name(key[1])]): [s.cells.get(key) for s in found] for key in keys}
        return VerdictTable([summary.label for summary in found], rows)
    splits = sorted({held_out for _, held_out in keys})
    rows = {measure: [found[0].cells.get((measure, split)) for split in splits] for measure, _ in keys}
    return VerdictTable([capitalised(split_name(split)) for split in splits], rows)


def split_name(held_out: bool) -> str:
    return tr("held-out") if held_out else tr("training")


def caveats(found: Sequence[Summary]) -> list[str]:
    """The runs' caveats, each once, with the labels of its runs unless it holds for all."""
    notes = []
    for text in dict.fromkeys(text for summary in found for text in summary.caveats):
        whose = [summary.label for summary in found if text in summary.caveats]
        notes.append(
            text if len(whose) == len(found) else tr("{label}: {text}", label=tr("; ").join(whose), text=text)
        )
    return notes


def _headline(run: Run, end: Verdict) -> str:
    probe = run.probe
    if end.diverged:
        return tr("Training diverged: its weights are no longer numbers.")
    sample = " " + tr("(a sample: {sample})", sample=probe.sample) if probe and probe.sample else ""
    if end.tallies:
        results = listed(_tally_result(tally) for _, tally in sorted(end.tallies.items()))
        step = max(tally.step for tally in end.tallies.values())
        return tr("{results} right at step {step:,}{sample}.", results=results, step=step, sample="")
    if probe and end.scores:
        results = listed(_result(probe, held_out, score) for held_out, score in end.scores.items())
        facts = {"results": results, "step": probe.steps[-1], "sample": sample}
        if probe.info.kind == "values":
            return tr("RMS error {results} at step {step:,}{sample}.", **facts)
        return tr("{results} right at step {step:,}{sample}.", **facts)
    if not end.readings:
        return tr("Nothing to judge by: no metric was logged, and no probe has targets.")
    values = []
    for last in end.readings[:4]:
        value = f"{last.name} {reading(last.chart, last.value)}"
        value = tr("{value} (smoothed)", value=value) if last.is_smoothed else value
        ends_on_a_sample = last.source == "probe" and not (probe and probe.info.last_rows)
        values.append(dated(value, last.step, run.steps[-1]) + (sample if ends_on_a_sample else ""))
    return tr("Last recorded: {values}.", values=comma_list(values))


def _tally_result(tally: Tally) -> str:
    examples = tr("held-out examples") if tally.held_out else tr("training examples")
    if tally.metric.endswith("label_accuracy"):
        examples = tr("held-out labels")
    return tr("{right:,} of {total:,} {examples}", right=tally.right, total=tally.total, examples=examples)


def _result(probe: ProbeRecord, held_out: bool, score: Score) -> str:
    examples, count = examples_name(probe, held_out), score.answers
    if probe.info.kind == "labels" and score.parts:  # a whole sequence is hardly ever right
        examples, count = tr("held-out labels") if held_out else tr("training labels"), score.parts
    if count:
        return tr("{right:,} of {total:,} {examples}", examples=examples, **vars(count))
    if score.rows == 1:
        examples = tr("held-out example") if held_out else tr("training example")
    return tr(
        "{error} on {n:,} {examples}", error=format_value(score.error or 0), n=score.rows, examples=examples
    )


def _caveats(run: Run, end: Verdict) -> list[str]:
    notes = []
    if run.header.state == "recording":
        notes.append(tr("The recording had not finished."))
    if run.header.state == "interrupted":
        notes.append(tr("The recording was interrupted."))
    if {*end.scores, *end.tallies, *(last.held_out for last in end.readings)} == {False}:
        notes.append(tr("Nothing held out was measured, so these figures show fit, not generalisation."))
    if run.probe and run.probe.sample and run.probe.info.is_scored:
        notes.append(tr("The probe is a fixed sample: {sample}.", sample=run.probe.sample))
    if run.header.steps_are_logs:
        notes.append(tr("No update was announced, so a step here is a log call after the weights changed."))
    return notes


def _cells(run: Run, end: Verdict) -> dict[tuple[str, bool], VerdictCell]:
    cells, probe = {}, run.probe
    for last in end.readings:
        chart = last.chart
        if chart.subject == "loss":
            measure = tr("Loss")
        else:
            measure = tr("Accuracy") if chart.name == "accuracy" else chart.name
        note = tr("at step {step:,}", step=last.step)
        if last.is_smoothed:
            note = tr("{name}, smoothed, at step {step:,}", name=last.name, step=last.step)
        elif run.metrics[last.name].is_named_by_user:
            note = tr("{name} as logged at step {step:,}", name=last.name, step=last.step)
        elif last.source == "probe" and not (probe and probe.info.last_rows == probe.info.population):
            note = _sampled(note, probe)
        taken = (measure, last.held_out) in cells
        cells[last.name if taken else measure, last.held_out] = VerdictCell(reading(chart, last.value), note)
    for held_out, score in end.scores.items():
        assert probe
        for measure, value, note in _measures(probe, score):
            cells[measure, held_out] = VerdictCell(
                value, _sampled(dated(note, probe.steps[-1], run.steps[-1]), probe)
            )
    for held_out, tally in end.tallies.items():
        measure, note = tr("Accuracy"), tr("{right:,} of {total:,}", right=tally.right, total=tally.total)
        if probe and held_out in end.scores:
            measure = list(_measures(probe, end.scores[held_out]))[-1][0]
        share = format_percent(tally.right / tally.total) if tally.total else "–"
        cells[measure, held_out] = VerdictCell(share, dated(note, tally.step, run.steps[-1]))
    return cells


def _measures(probe: ProbeRecord, score: Score) -> Iterator[tuple[str, str, str]]:
    """Each measure's name, value and note."""
    noun = translated(probe.info.noun)
    parts = tr("Bits right") if probe.info.kind == "bits" else tr("Labels right")
    whole = tr("Whole {noun} right", noun=noun) if score.parts else capitalised(tr("{noun} right", noun=noun))
    for measure, count in ((parts, score.parts), (whole, score.answers)):
        if count:
            share = format_percent(count.right / count.total) if count.total else "–"
            yield measure, share, tr("{right:,} of {total:,}", **vars(count))
    if score.error is not None:
        note = tr_count("on {count:,} example", "on {count:,} examples", score.rows)
        yield tr("RMS error"), format_value(score.error), note


def _sampled(note: str, probe: ProbeRecord | None) -> str:
    return tr("{note}, sampled", note=note) if probe and probe.sample else note
