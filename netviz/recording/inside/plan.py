"""Deciding from a trial pass what is measured of a model's inside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

import numpy as np
from torch import Tensor
from torch.nn.utils import parametrize

from netviz.basics.arrays import Array
from netviz.maths.images import as_images
from netviz.recording.inside.attention import (
    AttentionMaps,
    MapLayout,
    gathered,
    holds_heads_first,
    layout_of,
    token_lines,
)
from netviz.recording.inside.heads import LONGEST, MOST_HEADS, AttentionFinder, HeardAttention
from netviz.recording.inside.layers import HeardLayer, LayerFinder
from netviz.recording.inside.measurement import Measurement, WatchedPart
from netviz.recording.inside.stages import Candidate, Stages, candidate, choose_stages, find_sliding
from netviz.recording.inside.units import MOST_UNITS, SAMPLES, Distributions, Favourites, UnitHealth
from netviz.recording.inside.watch import OperationWatch
from netviz.recording.model.copying import Copier
from netviz.recording.model.weights import find_weights
from netviz.recording.probe.examples import TensorRows
from netviz.recording.probe.sampling import Part
from netviz.recording.probe.survey.survey import Survey
from netviz.recording.tensors import map_tensors, tensors_in
from netviz.runfile.inside import MOST_PATCHES, MOST_TOKENS, InsideInfo, SlidingInfo
from netviz.runfile.series import INPUTS, THUMBNAILS

WATCHED_ROWS, CHEAP_ROWS, CHEAP = 64, 256, 2e7
"""The rows that statistics come from. A model of few multiplications has more."""
POSITIONS = 1024
FIRST_EXAMPLES, MOST_CLASSES, MOST_PARTS, EXAMPLE_BYTES = 10, 10, 4, 200_000
MOST_FAVOURED_LAYERS = 8
PAST_LIMITS = (
    "netviz has left out some of the model's attention. "
    f"It stores up to {MOST_HEADS:,} heads in all, over sequences of up to {LONGEST:,} tokens."
)

type SidePass = Callable[[Callable[[Copier], None]], None]


@dataclass(frozen=True)
class InsidePlan:
    """What is watched, and what is measured of it."""

    info: InsideInfo
    parts: list[WatchedPart]
    distributions: Distributions
    of_layers: list[Measurement[HeardLayer]]
    of_attention: list[Measurement[HeardAttention]]
    most_queries: int
    is_past_limits: bool
    """Some attention is left out for its size."""


class TrialPass:
    """What one batch shows of the layers and the attention that a model uses."""

    def __init__(self, survey: Survey, part: WatchedPart, most_queries: int, side_pass: SidePass) -> None:
        self._survey, self._part, self._most_queries = survey, part, most_queries
        self.layers: dict[str, list[Candidate | None]] = {}
        self.sliding: SlidingInfo | None = None
        self._first: HeardLayer | None = None
        self._weights = find_weights(survey.model)
        side_pass(self._run)

    def _run(self, copier: Copier) -> None:
        survey, part, uses = self._survey, self._part.part, list[HeardAttention]()
        attention = AttentionFinder(survey.model, self._most_queries, uses.append, None)
        with parametrize.cached():
            layers = LayerFinder(self._weights, survey.network.nodes, self._hear)
            with (watch := OperationWatch([layers, attention])):
                survey.answer(part.batch, len(part.rows), copier)
        if watch.error:
            raise watch.error
        layers.finish()
        self.attention = gathered(uses)
        self.embeddings, self.is_past_limits = attention.embeddings, attention.is_past_limits
        if first := self._first:
            self.sliding, self._first = find_sliding(first, survey.first_pass.input_of(part.batch)), None

    def _hear(self, heard: HeardLayer) -> None:
        self._first = self._first or heard
        self.layers.setdefault(heard.node.name, []).append(candidate(heard, self._part))


def make_plan(survey: Survey, side_pass: SidePass) -> InsidePlan:
    inputs = survey.constants.get(INPUTS)
    is_image = THUMBNAILS in survey.constants or (
        inputs is not None and inputs.dtype.kind == "f" and as_images(inputs) is not None
    )
    most_queries = MOST_PATCHES if is_image else MOST_TOKENS
    parts = _watched_parts(survey)
    wanted = _wanted_examples(survey, parts)
    first = next(part for part in _with_examples(parts, wanted[:1]) if len(part.examples))
    trial = TrialPass(survey, first, most_queries, side_pass)
    layers = tuple(trial.layers)
    distributions = Distributions(layers)
    of_layers: list[Measurement[HeardLayer]] = [UnitHealth(layers), distributions]
    of_attention: list[Measurement[HeardAttention]] = []
    info, example_bytes = InsideInfo(layers), 0

    once = [uses[0] for uses in trial.layers.values() if len(uses) == 1 and uses[0]]
    if is_image and (stages := choose_stages(once)):
        of_layers.append(measurement := Stages(stages))
        sliding = trial.sliding if stages[0].info.layer == layers[0] else None
        info = replace(info, stages=tuple(stage.info for stage in stages), sliding=sliding)
        example_bytes += measurement.example_bytes
        if len(layers) <= MOST_FAVOURED_LAYERS:
            narrow = [layer.info.layer for layer in once if layer.info.units <= MOST_UNITS]
            of_layers.append(Favourites(layers, narrow, np.concatenate([part.rows for part in parts])))
    all_layouts = _map_layouts(survey, trial, first, is_image, most_queries, side_pass)
    layouts = _within_limits(all_layouts)
    is_past_limits = trial.is_past_limits or len(layouts) < len(all_layouts)
    if layouts:
        of_attention.append(maps := AttentionMaps(layouts, trial.attention[next(iter(layouts))]))
        example_bytes += maps.example_bytes

    count = max(1, EXAMPLE_BYTES // example_bytes) if example_bytes else 0
    watched = _with_examples(parts, wanted[:count])
    followed = [part for part in watched if len(part.examples)]
    info = replace(
        info, examples=tuple(row for part in followed for row in part.part.rows[part.examples].tolist())
    )
    if layouts:
        trials = [
            trial if own.part is first.part else TrialPass(survey, own, most_queries, side_pass)
            for own in followed
        ]
        info = _with_attention(info, layouts, trials, followed, survey)
    return InsidePlan(info, watched, distributions, of_layers, of_attention, most_queries, is_past_limits)


def _watched_parts(survey: Survey) -> list[Part]:
    """The parts that hold the probe's first rows, in the order in which they are evaluated."""
    wanted = CHEAP_ROWS if survey.first_pass.work < CHEAP else WATCHED_ROWS
    rows, chosen = 0, []
    if survey.reading.kind == "labels":  # each position has an answer, and so says about as much as a row
        wanted = min(wanted, ceil(POSITIONS / survey.width))
    for part in sorted(survey.parts, key=lambda part: part.rows[0]):
        if rows < wanted or part.rows[0] < FIRST_EXAMPLES:
            chosen.append(id(part))
            rows += len(part.rows)
    return [part for part in survey.parts if id(part) in chosen]


def _wanted_examples(survey: Survey, parts: Sequence[Part]) -> Array:
    """The probe's first rows, then one of each class that those lack. Their batches have one layout."""

    def layout(part: Part) -> list[list[int]]:
        return [[n for n in tensor.shape if n != len(part.rows)] for tensor in tensors_in(part.batch)]

    ordered = sorted(parts, key=lambda part: part.rows[0])
    alike = [part for part in ordered if layout(part) == layout(ordered[0])][:MOST_PARTS]
    rows, targets = np.sort(np.concatenate([part.rows for part in alike])), survey.reading.targets
    if survey.reading.kind != "classes" or targets is None:
        return rows[:FIRST_EXAMPLES]
    firsts = np.sort(np.unique(targets[rows], return_index=True)[1])[:MOST_CLASSES]
    return np.concatenate([rows[:FIRST_EXAMPLES], rows[firsts[firsts >= FIRST_EXAMPLES]]])


def _with_examples(parts: Sequence[Part], examples: Array) -> list[WatchedPart]:
    rows = sum(len(part.rows) for part in parts)
    return [
        WatchedPart(part, np.flatnonzero(np.isin(part.rows, examples)), ceil(SAMPLES * len(part.rows) / rows))
        for part in parts
    ]


def _row_axis(survey: Survey) -> int:
    source = survey.split.source
    return source.axis if isinstance(source, TensorRows) else 0


def _map_layouts(
    survey: Survey,
    trial: TrialPass,
    part: WatchedPart,
    is_image: bool,
    most_queries: int,
    side_pass: SidePass,
) -> dict[str, MapLayout]:
    def roll(tensor: Tensor) -> Tensor:
        axes = [axis for axis in (_row_axis(survey), 0, 1) if tensor.shape[axis : axis + 1] == (part.size,)]
        return tensor.roll(1, axes[0]) if axes else tensor

    @cache
    def rolled() -> dict[str, HeardAttention]:
        moved = replace(part, part=replace(part.part, batch=map_tensors(roll, part.part.batch)))
        return TrialPass(survey, moved, most_queries, side_pass).attention

    found = {}
    for name, heard in trial.attention.items():
        heads_first = holds_heads_first(heard, part.size, lambda name=name: rolled().get(name))  # type: ignore[misc]
        if heads_first is not None and heard.keys > 1:
            found[name] = layout_of(name, heard, part.size, heads_first, is_image)
    return found


def _within_limits(layouts: dict[str, MapLayout]) -> dict[str, MapLayout]:
    """The first ones, for as long as there is room for their heads."""
    kept, room = {}, MOST_HEADS
    for name, layout in layouts.items():
        heads = layout.stored[0]
        if heads <= room and layout.info.keys <= LONGEST:
            kept[name] = layout
            room -= heads
    return kept


def _with_attention(
    info: InsideInfo,
    layouts: dict[str, MapLayout],
    trials: list[TrialPass],
    parts: list[WatchedPart],
    survey: Survey,
) -> InsideInfo:
    # A tokenizer is for the only embedding, or else for the only one with a row for each answer.
    embeddings = trials[0].embeddings
    fitting = [own for own in embeddings if len(embeddings) == 1 or own[1] == survey.vocabulary]
    spelt = fitting[0] if len(fitting) == 1 else None
    maps, time_first = [], _row_axis(survey) == 1 or _reads_down(survey, trials[0], parts[0])
    for name, layout in layouts.items():
        uses = [trial.attention[name] for trial in trials]
        asking = token_lines([use.asking for use in uses], parts, layout.info.queries, spelt, time_first)
        asked = token_lines([use.asked for use in uses], parts, layout.info.keys, spelt, time_first)
        maps.append(replace(layout.info, asking=asking, asked=asked))
    return replace(info, attention=tuple(maps))


def _reads_down(survey: Survey, trial: TrialPass, part: WatchedPart) -> bool:
    """Whether a language model's square batch has an example in each column, as its targets then show."""
    tokens, targets = next(iter(trial.attention.values())).asked, survey.reading.targets
    if tokens is None or targets is None or tokens.ids.T.shape != targets[part.part.rows].shape:
        return False
    return bool((tokens.ids.T[:, 1:].cpu().numpy() == targets[part.part.rows, :-1]).all())
