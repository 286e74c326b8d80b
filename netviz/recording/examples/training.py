"""The training's own examples, from the scores that its loss gets at every step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array, spread
from netviz.recording.examples.followed import Followed
from netviz.recording.examples.source import BatchSource, find_source, has_too_large_source
from netviz.recording.habits.labels import LabelOrder
from netviz.recording.heard.rows import fingerprints
from netviz.recording.listening.events import Batch, LoaderRows
from netviz.recording.listening.feed import Feed, Scored
from netviz.recording.listening.losses import bit_answers, class_answers, class_scores, margins_of
from netviz.recording.tensors import fetch
from netviz.recording.torch_private import version
from netviz.runfile.series import SORTING_COUNTS, SORTING_GROUPS, SORTING_MARGINS, SORTING_STEPS
from netviz.runfile.writing.records import Entry, Record

MOST_BATCHES, MOST_SCORES, MOST_IN_ONE_STEP = 256, 1 << 19, 4096
DOTS, GROWTH = 1500, 12
"""So many examples are kept for the film, whenever the run has grown by one part in so many."""


@dataclass(slots=True)
class WaitingBatch:
    """One batch's scores, with what tells its rows."""

    step: int
    scored: Scored
    loader: LoaderRows | None
    indices: list[int] | None
    prints: Tensor | None


class TrainingHistories:
    """The histories of the training's examples. Batches wait on their device, and go on many at a time."""

    def __init__(self) -> None:
        self.order = LabelOrder()
        self.followed: Followed | None = None
        self.dots = np.zeros(0, int)
        """The places in its histories of the examples that the film shows."""
        self.classes = 0
        self.is_source_too_large = False
        self._waiting: list[WaitingBatch] = []
        self._layout: object = None
        self._first: Batch | None = None
        self._source: BatchSource | None = None
        self._batches = self._scores = self._last_moment = self._last_step = 0
        self._latest: tuple[Tensor, int, Tensor | None] | None = None

    def add(self, step: int, feed: Feed) -> None:
        if len(feed.scored) != 1 or len(self._waiting) >= MOST_IN_ONE_STEP:
            return
        [(scores, labels, threshold, ignored)], batch = feed.scored, feed.batch
        layout = scores.shape[1:], labels.shape[1:], scores.device, labels.device, threshold, ignored
        if not self._batches:
            self._layout, self._first, self.classes = layout, batch, max(2, scores[0].numel())
        if layout != self._layout:
            return
        self._batches, self._scores = self._batches + 1, self._scores + scores.numel()
        is_sought = self._first is None and (self._source or self._batches <= 2)
        indices = batch.indices if batch and batch.indices and len(batch.indices) == scores.shape[0] else None
        scored = Scored(scores.clone(), labels.clone(), threshold, ignored)
        prints = self._prints(feed.inputs) if is_sought else None
        self._waiting.append(WaitingBatch(step, scored, batch.rows if batch else None, indices, prints))
        if is_sought and self._batches == 2 and prints is not None:
            seen = torch.cat([each.prints for each in self._waiting if each.prints is not None])
            self._source = find_source(feed.inputs, seen.cpu().numpy())
            self.is_source_too_large = self._source is None and has_too_large_source(feed.inputs)

    def _prints(self, inputs: Tensor) -> Tensor | None:
        """The fingerprints of these rows. They are kept, as a full batch is the same at every step."""
        if not (self._latest and self._latest[0] is inputs and self._latest[1] == version(inputs)):
            self._latest = inputs, version(inputs), fingerprints(inputs.detach())
        return self._latest[2]

    @property
    def is_due(self) -> bool:
        return self._batches > 2 and (len(self._waiting) >= MOST_BATCHES or self._scores >= MOST_SCORES)

    @property
    def is_of_the_data(self) -> bool:
        """False if the variable that held the first rows has turned out not to hold the rest."""
        return self._source is None or self._source.holds_most

    def take(self) -> Entry:
        """What waits, as work for the journal thread."""
        waiting, self._waiting, self._scores = self._waiting, [], 0
        if not waiting:
            return Record
        *_, threshold, ignored = waiting[0].scored
        scores = torch.cat([each.scored.scores for each in waiting])
        labels = torch.cat([each.scored.labels for each in waiting])
        if threshold is None:
            answers = class_answers(scores, labels, ignored)
        else:
            answers = bit_answers(scores, labels, threshold)
        if answers is None:
            return Record
        margins, rivals = margins_of(class_scores(scores, threshold), answers.wanted)
        arrivals = [fetch(column) for column in (answers.wanted.flatten(), margins, rivals)]
        sizes = [len(each.scored.scores) for each in waiting]
        steps, rows = np.repeat([each.step for each in waiting], sizes), self._rows(waiting, sizes)
        loaders = {each.loader for each in waiting}

        def record() -> Record:
            columns = [arrived() for arrived in arrivals]
            self.order.add(steps, columns[0], loaders)
            return self._follow(steps, rows(), columns)

        return record

    def _rows(self, waiting: list[WaitingBatch], sizes: list[int]) -> Callable[[], Array]:
        """Each waiting row's index in the user's data, or −1."""
        source, first = self._source, self._first
        if source and all(each.prints is not None for each in waiting):
            self.followed = self.followed or self._begin(len(source.data), source.data, None)
            prints = fetch(torch.cat([each.prints for each in waiting if each.prints is not None]))
            return lambda: source.find(prints())
        if first and first.rows.size and first.indices:
            self.followed = self.followed or self._begin(first.rows.size, first.rows.data, first)
        batches = [(each.loader, each.indices) for each in waiting]

        def rows() -> Array:
            parts = []
            for (loader, indices), size in zip(batches, sizes, strict=True):
                if loader and indices and first and _has_like_data(loader, first.rows):
                    parts.append(loader.in_data(np.array(indices)))
                else:
                    parts.append(np.full(size, -1))
            return np.concatenate(parts)

        return rows

    def _begin(self, size: int, data: object, batch: Batch | None) -> Followed:
        followed = Followed(size, data, batch is None or batch.is_stacked)
        read = None if batch is None else batch.rows.indices
        rows = spread(size, DOTS) if read is None else read[spread(len(read), DOTS)]
        self.dots = rows // followed.stride
        return followed

    def _follow(self, steps: Array, rows: Array, columns: list[Array]) -> Record:
        """Add these passes, and note the examples' standing at each moment among them."""
        followed, moments, start = self.followed, [], 0
        while followed and start < len(steps):
            due = self._last_moment + 1 + self._last_moment // GROWTH
            end = max(start + 1, int(steps.searchsorted(due, side="right")))
            followed.add(steps[start:end], rows[start:end], *(column[start:end] for column in columns))
            start, self._last_step = end, int(steps[end - 1])
            if self._last_step >= due:
                moments.append(self.moment().tables)
        if not moments:
            return Record()
        return Record({series: np.concatenate([each[series] for each in moments]) for series in moments[0]})

    def moment(self) -> Record:
        """The examples as they stand now, unless that is noted already."""
        if self.followed is None or self._last_step <= self._last_moment:
            return Record()
        histories, self._last_moment = self.followed.histories, self._last_step
        return Record(
            {
                SORTING_STEPS: np.array([self._last_step]),
                SORTING_COUNTS: histories.counts()[None],
                SORTING_MARGINS: histories.margins[self.dots][None],
                SORTING_GROUPS: histories.groups(self.dots)[None],
            }
        )


def _has_like_data(loader: LoaderRows, other: LoaderRows) -> bool:
    return type(loader.data) is type(other.data) and loader.size == other.size
