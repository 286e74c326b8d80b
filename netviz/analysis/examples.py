"""A run's examples with their histories: as the loop was heard to answer them, or else as the probe did."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from netviz.analysis.verdict import splits
from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths.margins import Histories, margins_and_rivals
from netviz.runfile import series
from netviz.runfile.run import ProbeRecord, Run

DOTS = 1500


@dataclass(frozen=True)
class ExampleSet:
    """The training's examples, or one held-out set. Each array has a value for each example."""

    held_out: bool
    rows: Array
    """Indices in the user's data."""
    labels: Array
    answers: Array
    margins: Array
    forgotten: Array
    learnt: Array
    is_wrong: Array
    class_names: tuple[str, ...] | None = None
    stride: int = 1
    pictures: Mapping[int, Array] = field(default_factory=dict)
    texts: Mapping[int, str] = field(default_factory=dict)
    """By row, for some."""

    def class_name(self, number: int) -> str:
        names = self.class_names or ()
        return names[number] if 0 <= number < len(names) else str(number)

    def ranked(self) -> Array:
        """The examples' places, the most suspect first."""
        return np.argsort(self.margins, kind="stable")


@dataclass(frozen=True)
class Sorting:
    """How one set's examples stood at some moments."""

    examples: ExampleSet
    steps: Array
    counts: Array
    """(moments, 3) of all that are easy, uncertain and never learnt."""
    margins: Array
    groups: Array
    """(moments, dots) of some of them."""
    labels: Array


def example_sets(run: Run) -> list[ExampleSet]:
    """All of a run's sets of examples, the training's first."""
    found = list(_heard(run))
    heard = {each.held_out for each in found}
    found += [own.examples for own in _probed(run) if own.examples.held_out not in heard]
    return sorted(found, key=lambda each: each.held_out)


def sorting(run: Run) -> Sorting:
    """How the training's examples stood over time, or held-out ones if those are all that is known."""
    if series.SORTING_LABELS.name in run.tables:
        tables = (
            series.SORTING_STEPS,
            series.SORTING_COUNTS,
            series.SORTING_MARGINS,
            series.SORTING_GROUPS,
            series.SORTING_LABELS,
        )
        return Sorting(next(_heard(run)), *(run.tables[table.name].read() for table in tables))
    if found := min(_probed(run), key=lambda each: each.examples.held_out, default=None):
        return found
    raise no_examples(run)


def no_examples(run: Run) -> NetvizError:
    return NetvizError(
        f"{run.path} follows no examples. That takes one class for each example, in a finished PyTorch loop "
        "with a loss such as cross-entropy, or in a probe. A batch must have a row for each example, in the "
        "order in which they were drawn."
    )


def _heard(run: Run) -> Iterator[ExampleSet]:
    for position, info in enumerate(run.header.followed):
        tables = {
            name: table.read()
            for name in (*series.EXAMPLE_COLUMNS, "pictures", "pictured_rows")
            if (table := run.tables.get(series.example_table(position, name).name)) is not None
        }
        pictures = dict(
            zip(map(int, tables.pop("pictured_rows", ())), tables.pop("pictures", ()), strict=False)
        )
        yield ExampleSet(
            info.held_out,
            **tables,
            class_names=info.class_names,
            stride=info.stride,
            pictures=pictures,
            texts=info.texts,
        )


def probe_scores(probe: ProbeRecord, outputs: Array) -> Array | None:
    """The outputs as (rows, classes) scores, if each example has one class. A single bit tells two apart."""
    if probe.targets is None:
        return None
    if probe.info.kind == "classes":
        return outputs.astype(float)
    if probe.info.kind == "bits" and outputs.shape[1] == 1:
        return np.pad(outputs.astype(float) - probe.info.threshold, ((0, 0), (1, 0)))
    return None


def _probed(run: Run) -> Iterator[Sorting]:
    probe = run.probe
    if (
        probe is None
        or probe.targets is None
        or not probe.info.is_scored
        or probe_scores(probe, probe.outputs[0]) is None
    ):
        return
    labels = probe.targets.ravel().astype(int)
    for held_out, chosen in splits(probe).items():
        places = np.flatnonzero(chosen & (labels >= 0))
        histories, dots, moments = Histories(len(places)), spread(len(places), DOTS), []
        for n, step in enumerate(probe.steps.tolist()):
            scores = probe_scores(probe, probe.outputs[n])
            # The first weights answer by chance, and an example would count as learnt and forgotten.
            if scores is not None and (step or len(probe.steps) == 1):
                with np.errstate(all="ignore"):
                    found = margins_and_rivals(scores[places], labels[places])
                histories.add(np.full(len(places), step), np.arange(len(places)), labels[places], *found)
            moments.append((histories.counts(), histories.margins[dots], histories.groups(dots)))
        columns = histories.columns(is_trained=not held_out)
        examples = _described(probe, held_out, places[columns["rows"]], columns)
        counts, margins, groups = map(np.array, zip(*moments, strict=True))
        yield Sorting(examples, probe.steps, counts, margins, groups, labels[places[dots]])


def _described(probe: ProbeRecord, held_out: bool, places: Array, columns: dict[str, Array]) -> ExampleSet:
    info, images = probe.info, probe.images
    rows = places if probe.rows is None else probe.rows[places]
    pairs = list(zip(rows.tolist(), places.tolist(), strict=True))
    return ExampleSet(
        held_out,
        **columns | {"rows": rows},
        stride=1,
        class_names=info.output_names if info.kind == "classes" else None,
        pictures={} if images is None else {row: images[place] for row, place in pairs},
        texts={row: info.example_names[place] for row, place in pairs} if info.example_names else {},
    )
