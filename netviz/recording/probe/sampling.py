"""How many of a probe's examples are used, how often, and in which batches."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.recording.probe.description import held_out_rows
from netviz.recording.probe.examples import Batches, DatasetItems
from netviz.recording.probe.probe import FirstBatchesProbe, Probe, Sample, random_positions
from netviz.recording.probe.survey.splitting import Split

MOST_ROWS = 4096
CHEAP, CHEAP_IF_ASKED = 5e6, 1e8
"""Multiplications up to which every snapshot is evaluated; the second for an explicit Probe taken whole."""
CHEAP_IF_HEARD = 3e7
"""The same for the examples that netviz takes from the training unasked."""
SHARE = 0.04
"""The part of the training time that a costlier probe may take."""
HELD_BYTES, OUTPUT_BYTES = 64e6, 256e3
FEWEST_ROWS, FEWEST_PICTURES, PICTURE_BYTES = 8, 16, 64e3
FIRST_GAP, GROWTH = 2, 5
"""A gap is at most one part in GROWTH of the run so far, so that even a short run's film moves."""


@dataclass(frozen=True)
class Budget:
    """How many examples a probe may use, and how often. Counted, not timed, so that runs repeat."""

    rows: int
    affordable: int
    """The rows that are cheap enough to evaluate at every snapshot."""

    def unasked(self, work: int) -> Budget:
        """The budget for examples that only serve pictures, of which each takes `work` multiplications."""
        return replace(self, affordable=min(self.affordable, int(CHEAP_IF_HEARD // work)))

    def gap(self, rows: int, batch: int, done: int) -> int:
        """The fewest steps after an evaluation that came `done` steps into the run.

        A forward pass costs about half a training step.
        """
        steady = ceil((rows / (2 * batch) + 0.5) / SHARE)
        return 0 if self.rows <= self.affordable else min(steady, max(FIRST_GAP, done // GROWTH))


def plan(population: int, held: int, stored: int, work: int, asked: int | None, explicit: bool) -> Budget:
    """Decide how many examples to use.

    One example takes `held` bytes, `stored` bytes at each evaluation and `work` multiplications.
    """
    whole = min(asked or population, population)
    affordable = int((CHEAP_IF_ASKED if explicit else CHEAP) // work)
    if whole <= min(affordable, MOST_ROWS):
        rows = whole
    else:
        affordable = int(CHEAP // work)
        rows = max(min(affordable, 1024), 256 if work < 1e9 else 32)
    fewest = FEWEST_PICTURES if stored <= PICTURE_BYTES and held <= 1e6 else FEWEST_ROWS
    fitting = max(fewest, int(min(HELD_BYTES / max(1, held), OUTPUT_BYTES / max(1, stored))))
    return Budget(min(asked or min(rows, fitting), population), affordable)


@dataclass(frozen=True)
class Part:
    """One prepared batch."""

    batch: Any
    rows: Array
    """Its examples' places in the sample."""


def cut(
    probe: Probe, split: Split, rows: int, chunk: int | None, counts: list[int]
) -> tuple[Sample, list[Part]]:
    """About `rows` examples, at most `chunk` at a time. Training and held-out ones are kept apart."""
    source = split.source
    if isinstance(source, Batches):
        starts = np.cumsum([0, *counts])
        chosen = random_positions(len(counts), ceil(rows * len(counts) / starts[-1]))
        positions = np.concatenate([np.arange(starts[n], starts[n + 1]) for n in chosen])
        sample = Sample(
            positions, positions, int(starts[-1]), source.endless or len(counts) < len(source.whole)
        )
        groups = np.split(np.arange(len(positions)), np.cumsum([counts[n] for n in chosen])[:-1])
        batches = [source.whole[n] for n in chosen]
    else:
        positions = random_positions(source.population, rows)
        indices = [source.indices[n] for n in positions] if isinstance(source, DatasetItems) else positions
        sample = Sample(positions, np.array(indices, np.int64), source.population, source.endless)
        held_out = held_out_rows(probe, sample)
        sides = [np.flatnonzero(held_out == flag) for flag in (False, True) if flag in held_out]
        groups = [group for side in sides for group in _batched(side, chunk, split)]
        batches = source.batches([positions[group] for group in groups])
    return _in_users_data(sample, probe), [
        Part(split.caller.prepare(batch), group) for batch, group in zip(batches, groups, strict=True)
    ]


def _in_users_data(sample: Sample, probe: Probe) -> Sample:
    """The sample, with the rows that the training's first batches have in the user's data."""
    if not isinstance(probe, FirstBatchesProbe):
        return sample
    if probe.data_rows is not None and len(probe.data_rows) == sample.population:
        return replace(sample, rows=probe.data_rows[sample.positions])
    return replace(sample, rows=None, endless=True)  # all that is known is that they came first


def _batched(rows: Array, chunk: int | None, split: Split) -> list[Array]:
    """The rows in batches. Where an example's company matters, they are as large as its own loader's."""
    if split.independent:
        return np.array_split(rows, ceil(len(rows) / (chunk or 1)))
    assert isinstance(split.source, DatasetItems)
    size = split.source.batch_size if chunk else 1
    return np.split(rows, range(size, len(rows), size))
