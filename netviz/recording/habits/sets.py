"""How the examples that a loop evaluates compare with those that it trains on. On the journal thread."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from netviz.basics.arrays import Array
from netviz.recording.habits.targets import Measured
from netviz.recording.heard.rows import TrainedRows
from netviz.recording.listening.events import LoaderRows, Site

MOST_SETS, MOST_ROWS, MOST_SAMPLES = 8, 1 << 16, 16
type Arrival = Callable[[], Array]


@dataclass(frozen=True, slots=True)
class SeenBatch:
    """One pass that has trained nothing."""

    step: int
    site: Site
    loader: LoaderRows | None
    shape: tuple[int, ...]
    prints: Arrival
    sample: Arrival | None
    answers: tuple[Arrival, Arrival] | None
    """Labels and answers, one class for each row."""
    is_scored: bool
    is_training: bool
    is_repeat: bool


@dataclass
class SeenSet:
    """The batches of one loader or one line of the script, at the latest step that had any."""

    batches: list[SeenBatch] = field(default_factory=list)
    rows: int = 0
    evaluations: int = 0
    in_training_mode: int = 0
    is_repeated: bool = False
    site: Site = ()
    first_step: int = 0


class SeenSets:
    """All the sets that a loop evaluates."""

    def __init__(self, trained: TrainedRows) -> None:
        self._trained = trained
        self._sets: dict[object, SeenSet] = {}
        self._latest: SeenSet | None = None

    def add(self, batch: SeenBatch) -> None:
        key = (id(batch.loader.data), batch.loader.batches) if batch.loader else batch.site
        if batch.is_repeat and self._latest and self._latest.batches[-1].step == batch.step:
            self._latest.is_repeated = True
        if key not in self._sets and len(self._sets) == MOST_SETS:
            return
        own = self._latest = self._sets.setdefault(key, SeenSet(site=batch.site, first_step=batch.step))
        if not own.batches or own.batches[-1].step != batch.step:
            own.batches, own.rows = [], 0
            own.evaluations += 1
            if batch.is_training:
                own.in_training_mode += 1
        if own.rows < MOST_ROWS:
            own.batches.append(batch)
            own.rows += batch.shape[0]

    def facts(self, samples: list[Array], label_counts: Array) -> Iterator[tuple[Measured, SeenSet]]:
        """The facts of each set, the likeliest to be held out first. A topic may come from several.

        `samples` are of the training's inputs, and `label_counts` of its labels.
        """
        for own in sorted(
            self._sets.values(), key=lambda own: (not own.batches[0].is_scored, -own.evaluations)
        ):
            first, prints = own.batches[0], np.concatenate([batch.prints() for batch in own.batches])
            standing = self._trained.standing(first.loader, prints, first.shape[1:])
            if standing == "trained":
                continue
            values = _joined([batch.sample() for batch in own.batches[:MOST_SAMPLES] if batch.sample])
            found = [*self._overlap(own, prints, values)]
            if standing == "held out" or (standing == "unknown" and first.loader):
                found += [*_modes(own, prints), *_inputs(values, _joined(samples))]
                found += _labels(own, label_counts)
            yield from ((measured, own) for measured in found)

    def _overlap(self, own: SeenSet, prints: Array, values: Array | None) -> Iterator[Measured]:
        """The rows shared with the training. `spare_bits` says how unlikely they are to meet by chance."""
        loader = own.batches[0].loader
        share = self._trained.share_of_loader(loader)
        if share is not None:
            assert loader
            of_training = self._trained.share_within(loader)
            yield "overlap", {"share": share, "of_training": of_training, "spare_bits": 64}
        elif values is not None and (loader or values.dtype.kind == "f") and self._trained.distinct:
            share, distinct = self._trained.share_of(prints), self._trained.distinct
            spare = sum(map(_entropy, values.T)) - np.log2(distinct)
            of_training = self._trained.share_of(np.unique(prints)) * len(np.unique(prints)) / distinct
            yield "overlap", {"share": share, "of_training": of_training, "spare_bits": spare}


def _joined(samples: list[Array]) -> Array | None:
    alike = [sample for sample in samples if sample.shape[1:] == samples[0].shape[1:]]
    return np.concatenate(alike) if alike else None


def _entropy(column: Array) -> float:
    shares = np.unique(column, return_counts=True)[1] / len(column)
    return float(-shares @ np.log2(shares))


def _modes(own: SeenSet, prints: Array) -> Iterator[Measured]:
    """The set's evaluations in training mode. Rows that repeat at one step use dropout on purpose."""
    is_sampled = own.is_repeated or len(np.unique(prints)) < 0.6 * len(prints)
    facts = {"training": own.in_training_mode, "evaluations": own.evaluations, "is_sampled": is_sampled}
    yield "evaluation mode", facts


def _inputs(values: Array | None, trained: Array | None) -> Iterator[Measured]:
    if values is not None and trained is not None and values.dtype.kind == trained.dtype.kind == "f":
        facts = {"mean": values.mean(), "spread": values.std()}
        facts |= {"training_mean": trained.mean(), "training_spread": trained.std()}
        yield "held-out inputs", facts | {"rows": min(len(values), len(trained))}


def _labels(own: SeenSet, counts: Array) -> Iterator[Measured]:
    pairs = [batch.answers for batch in own.batches if batch.answers]
    if not pairs or not counts.any():
        return
    labels, answers = (np.concatenate([pair[n]().ravel() for pair in pairs]) for n in (0, 1))
    labels, answers = labels[labels >= 0], answers[labels >= 0]
    if not len(labels):
        return
    is_new, is_right = ~np.isin(labels, np.flatnonzero(counts)), labels == answers
    classes, sizes = np.unique(labels, return_counts=True)
    # Under other numbers for the classes, each label gets one answer of its own, but not itself.
    votes = [np.bincount(answers[labels == label]) for label in classes[:1000]]
    is_one_to_one = len({int(own.argmax()) for own in votes}) >= 0.8 * len(votes) > 1
    yield (
        "held-out labels",
        {
            "rows": len(labels),
            "evaluations": own.evaluations,
            "new": is_new.mean(),
            "new_right": is_right[is_new].mean() if is_new.any() else 0,
            "right": is_right.mean(),
            "commonest": sizes.max() / len(labels),
            "renumbered": sum(own.max() for own in votes) / len(labels) if is_one_to_one else 0,
        },
    )
