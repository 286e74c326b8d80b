"""Evaluating the probe."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.arrays import Array, spread
from netviz.console import warn
from netviz.errors import NetvizError
from netviz.maths.scoring import IGNORED
from netviz.recording.capture.features import FeatureTap, find_tap
from netviz.recording.habits.units import UnitWatch
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation, is_stock
from netviz.recording.probe.asking import LossResponse, OutputLayout, evidence
from netviz.recording.probe.calling import Answer, Prepared, UsualCall
from netviz.recording.probe.description import check_description, class_names, describe, held_out_rows
from netviz.recording.probe.examples import Batches, TensorRows, size_of
from netviz.recording.probe.first_look import FirstLook
from netviz.recording.probe.losses import Pooling, ProbeLoss, joined, pooled
from netviz.recording.probe.pooling import find_pooling
from netviz.recording.probe.probe import Probe, Sample, as_probe
from netviz.recording.probe.reading import known_threshold, read
from netviz.recording.probe.sampling import Part, cut, plan
from netviz.recording.probe.scorer import ProbeScorer
from netviz.recording.probe.splitting import Trials, find_split
from netviz.recording.probe.stored import stored_examples
from netviz.recording.probe.text import chances, choose_lines, line_tokens
from netviz.recording.tensors import fetch, map_tensors, tensors_in
from netviz.runfile.header import MOST_POINTS, FeatureInfo
from netviz.runfile.series import (
    CHANCES,
    FEATURES,
    HELD_OUT,
    INPUTS,
    OUTPUTS,
    PLANE,
    PROBE_STEPS,
    ROWS,
)
from netviz.runfile.writing.records import Entry, Record, Rows

EXACT_FEATURES = 1 << 14
"""More values than this at each evaluation are stored in half precision."""
CHUNK_VALUES = 1 << 20
UNIT_ROWS = 64
PREFIXES = {False: "", True: "val_"}


def evaluator_for(given: Any, model: nn.Module, isolation: Isolation, features: str | None) -> "Evaluator":
    """A list holds examples, or else batches of them."""
    try:
        return Evaluator(given, model, isolation, features)
    except Exception:
        probe = as_probe(given)
        if isinstance(probe.inputs, list):
            with suppress(Exception):
                return Evaluator(replace(probe, inputs=iter(probe.inputs)), model, isolation, features)
        raise


@dataclass
class Measured:
    """What one side pass over the probe gives, part by part."""

    tables: list[Tensor] = field(default_factory=list)
    losses: list[tuple[str, Array, Tensor]] = field(default_factory=list)
    """Each with its prefix and the rows that it covers."""
    features: list[Tensor | None] = field(default_factory=list)
    chances: dict[int, Tensor] = field(default_factory=dict)


class Evaluator:
    """A probe that has been read: its sample, the meaning of the outputs, and how its loss adds up."""

    def __init__(self, given: Any, model: nn.Module, isolation: Isolation, features: str | None) -> None:
        probe = as_probe(given)
        self._isolation, self._loss = isolation, ProbeLoss(isolation)
        trials = Trials(model, isolation)
        self._split = split = find_split(probe, model, trials, isolation, own_loss=not self._loss.is_given)
        self._look = look = FirstLook(model, split, self._loss, isolation)
        self.network, self.loss_name = look.network, look.loss_name

        population = sum(look.counts) if isinstance(split.source, Batches) else split.source.population
        held = size_of(split.few) // look.rows
        self._budget = plan(
            population, held, look.stored_bytes, look.work, probe.rows, explicit=probe is given
        )
        self._chunk = max(1, CHUNK_VALUES // look.largest)
        chunk = self._chunk if look.knows_rows else None
        sample, self._parts = cut(probe, split, self._budget.rows, chunk, look.counts)
        self._budget = replace(self._budget, rows=len(sample))
        self._held_out = held_out_rows(probe, sample)
        self._order = np.argsort(np.concatenate([part.rows for part in self._parts]))

        asked, echoes, widths = zip(*isolation.run(self._ask), strict=True)
        reading = read(list(asked), look.clues(probe.kind, echoes=all(echoes)))
        targets = None if reading.targets is None else reading.targets[self._order]
        self._reading = replace(reading, targets=targets)
        if reading.doubt:
            warn(
                f"netviz records no accuracy, as {reading.doubt}. To settle it, give loss_fn, or "
                'netviz.Probe(..., kind="classes"), or the outputs and targets to score: '
                "netviz.Probe(..., call=lambda model, batch: (outputs, targets))."
            )
        sides = {bool(self._held_out[part.rows[0]]) for part in self._parts}
        self._pooling: Pooling = "rows"
        if len(self._parts) > len(sides) and look.has_loss:
            self._pooling = find_pooling(split, self._loss, look, self._reading, trials, len(sample))
        self._model, self._features = model, features
        self._describe(probe, sample, list(widths))

    def _ask(self, copier: Copier) -> list[tuple[dict[OutputLayout, LossResponse], bool, list[torch.Size]]]:
        found, answer, before = [], None, list[torch.Size]()
        # Torch's own losses read nothing but the outputs, and those are replaced by random ones.
        shapes_suffice = not self._loss.is_given or is_stock(self._isolation.loss_fn)
        for part in self._parts:
            sizes = [tensor.shape for tensor in tensors_in(part.batch)]
            if answer and shapes_suffice and sizes == before and isinstance(part.batch, Prepared):
                answer = Answer(answer.outputs, copier(part.batch.targets))
            else:
                answer, before = self._answer(part.batch, len(part.rows), copier), sizes
            asked = evidence(answer, len(part.rows), self._look.axes, self._loss, copier)
            shapes = [tensor.shape for tensor in tensors_in(answer.outputs)]
            found.append((asked, self._look.echoes(part.batch, answer), shapes))
        return found

    def _answer(self, batch: Any, rows: int, copier: Copier) -> Answer:
        answer = self._split.caller(batch, copier)
        return self._look.unsqueezed(answer) if rows == 1 else answer

    def _describe(self, probe: Probe, sample: Sample, shapes: list[list[torch.Size]]) -> None:
        reading, look = self._reading, self._look
        blank = look.outputs[reading.layout.output].new_empty
        tables = [
            reading.table(blank(own[reading.layout.output], device="meta"), len(part.rows))
            for part, own in zip(self._parts, shapes, strict=True)
        ]
        self._width = max(table.shape[1] for table in tables)
        self._dtype = fetch(torch.empty(0, dtype=tables[0].dtype, device="cpu"))().dtype
        constants, self._plane = stored_examples(
            self._split, look, self._parts, self._order, reading, self._width, self._budget.affordable
        )
        self.constants: Rows = {HELD_OUT: self._held_out, ROWS: sample.rows}
        self.constants.update(constants.items())
        own = {
            reading.example_shape(each[reading.layout.output], len(p.rows))
            for p, each in zip(self._parts, shapes, strict=True)
        }
        shape = own.pop() if len(own) == 1 else None
        info = replace(
            describe(probe, sample, reading.kind),
            plane=self._plane.span if self._plane else None,
            output_shape=shape if shape and prod(shape) == self._width else None,
            lines=self._read_text(),
        )
        if info.output_names is None and (classes := self._classes()) and not self.vocabulary:
            info = replace(info, output_names=class_names(probe, self._model, classes))
        check_description(info, len(sample), constants.get(INPUTS), self._width)
        self._tap = self._find_tap()
        groups = {
            PREFIXES[flag]: np.flatnonzero(self._held_out == flag)
            for flag in PREFIXES
            if flag in self._held_out
        }
        known = known_threshold(self.loss_name, look.activation)
        threshold = known if probe.threshold is None else float(probe.threshold)
        self.scorer = ProbeScorer(info, reading.targets, groups, threshold)
        self._rows = len(sample) + (0 if self._plane is None else len(self._plane.points))
        self.evaluation_bytes = self._rows * self._width * self._dtype.itemsize

    def _classes(self) -> int | None:
        layout = self._reading.layout
        return (
            None if layout.class_axis is None else self._look.outputs[layout.output].shape[layout.class_axis]
        )

    def _read_text(self) -> tuple[int, ...]:
        """A language model chooses among the rows of one of its embeddings. Returns its lines to follow."""
        targets, classes = self._reading.targets, self._classes()
        sizes = [m.num_embeddings for m in self._model.modules() if isinstance(m, nn.Embedding)]
        self.vocabulary, self.line_tokens, self._lines = None, list[int](), tuple[int, ...]()
        self.tokens = (
            self._look.tokens([part.batch for part in self._parts]) if self._features else np.zeros(0, int)
        )
        if self._reading.kind == "labels" and targets is not None and classes in sizes:
            self.vocabulary, self.tokens = classes, targets.ravel().astype(int)
            self._lines = choose_lines(targets, self._held_out)
            self.line_tokens = [int(token) for row in self._lines for token in line_tokens(targets[row])[1]]
        return self._lines

    def _find_tap(self) -> FeatureTap | None:
        reading, source = self._reading, self._split.source
        echoes = self._look.like_inputs and reading.kind == "values"
        # Of a label at each position, or of a sample, the last hidden layer is as large as the answer.
        one_answer = (
            self._width == 1 if reading.kind == "labels" else reading.kind != "values" or self._width <= 128
        )
        if self._features is None and (self.vocabulary or not (one_answer or echoes)):
            return None
        time_first = isinstance(source, TensorRows) and source.axis == 1
        outputs = self._classes() or self._width
        return find_tap(
            self._model, self.network, self._features, outputs, echoes=echoes, time_first=time_first
        )

    @property
    def feature_info(self) -> FeatureInfo | None:
        """Known after the first evaluation."""
        return self._tap.info if self._tap else None

    def resembles(self, inputs: Any) -> bool:
        """Whether real inputs are spread as the probe's are. They are not if the loop scales them first."""
        own, real = (
            [t for t in tensors_in(x) if t.is_floating_point()] for x in (self._parts[0].batch.inputs, inputs)
        )
        return len(own) == len(real) and all(
            abs(float(a.mean()) - float(b.mean())) < 0.4 * float(b.std())
            and 0.7 < float(a.std()) / float(b.std()) < 1.4
            for a, b in zip(own, real, strict=True)
        )

    def gap(self, batch: int, done: int) -> int:
        return self._budget.gap(self._rows, batch, done)

    def evaluate(self, step: int) -> Entry:
        """Do the model's part now. The result finishes the record once the device has delivered."""
        usual = isinstance(self._split.caller, UsualCall)
        measured = (self._isolation.read if usual else self._isolation.run)(self._outputs)
        tables, losses, features = measured.tables, measured.losses, self._fetch_features(measured.features)
        lines = fetch(torch.stack([measured.chances[row] for row in self._lines])) if self._lines else None
        table = fetch(torch.cat(tables) if len(tables) > 1 else tables[0])
        values = fetch(torch.stack([value for _, _, value in losses])) if losses else None
        counted = [(prefix, rows) for prefix, rows, _ in losses]

        def finish() -> Record:
            outputs = table().astype(self._dtype, copy=False)
            rows: Rows = {PROBE_STEPS: np.array(step, np.int64), OUTPUTS: outputs[self._order]}
            if self._plane:
                rows[PLANE] = outputs[len(self._order) :].reshape(*self._plane.sides, -1)
            if features:
                rows[FEATURES] = _stored_features(features()[self._order])
            if lines:
                rows[CHANCES] = lines()
            record = self.scorer.record(
                step, rows[OUTPUTS], self._pooled(counted, values()) if values else {}
            )
            return replace(record, tables={series: row[None] for series, row in rows.items()})

        return finish

    def watch_units(self) -> UnitWatch:
        """A pass of its own over the first parts: watched, torch's attention takes another path."""

        def watched(copier: Copier) -> UnitWatch:
            rows = 0
            with (watch := UnitWatch(self._model)):
                for part in self._parts:
                    if rows < UNIT_ROWS:
                        self._answer(part.batch, len(part.rows), copier)
                        rows += len(part.rows)
            return watch

        usual = isinstance(self._split.caller, UsualCall)
        return (self._isolation.read if usual else self._isolation.run)(watched)

    def _fetch_features(self, parts: list[Tensor | None]) -> Callable[[], Array] | None:
        found = [part for part in parts if part is not None]
        if found and len(found) == len(parts) and len({part.shape[1] for part in found}) == 1:
            return fetch(torch.cat(found) if len(found) > 1 else found[0])
        if self._tap and self._features is not None:
            raise NetvizError(
                f"features={self._features!r} gives no row of numbers for each example of the probe."
            )
        self._tap = None
        return None

    def _outputs(self, copier: Copier) -> Measured:
        measured = Measured()
        tables, losses = measured.tables, measured.losses
        waiting: dict[str, list[tuple[Part, Answer]]] = {}
        for part in self._parts:
            with self._tap.listening() if self._tap else nullcontext():
                answer = self._answer(part.batch, len(part.rows), copier)
                measured.features += [self._tap.take(len(part.rows))] if self._tap else []
            tables.append(self._table(answer, len(part.rows)))
            measured.chances |= self._chances(answer, part) if self._lines else {}
            if self._pooling == "joined":
                waiting.setdefault(PREFIXES[self._held_out[part.rows[0]]], []).append((part, answer))
            else:
                losses += self._losses(part.rows, answer, copier)
        for pairs in waiting.values():
            answer = joined([answer for _, answer in pairs], self._split.axes)
            losses += self._losses(np.concatenate([part.rows for part, _ in pairs]), answer, copier)
        for points in torch.split(self._plane.points, self._chunk) if self._plane else ():
            tables.append(self._table(self._answer(Prepared(points, None), len(points), copier), len(points)))
        return measured

    def _chances(self, answer: Answer, part: Part) -> dict[int, Tensor]:
        layout, targets = self._reading.layout, self._reading.targets
        output, softmax = list(tensors_in(answer.outputs))[layout.output], self._look.activation != "softmax"
        assert targets is not None
        return {
            row: chances(output, layout, len(part.rows), place, targets[row], softmax=softmax)
            for place, row in enumerate(part.rows.tolist())
            if row in self._lines
        }

    def _table(self, answer: Answer, rows: int) -> Tensor:
        table = self._reading.table(list(tensors_in(answer.outputs))[self._reading.layout.output], rows)
        if table.shape[1] > self._width:
            raise NetvizError(f"an example has {table.shape[1]:,} outputs, and had {self._width:,}")
        missing = self._width - table.shape[1]
        # A copy, as the model may write its next outputs over these.
        return nn.functional.pad(table, (0, missing)) if missing else table.clone()

    def _losses(self, rows: Array, answer: Answer, copier: Copier) -> list[tuple[str, Array, Tensor]]:
        held_out, found = self._held_out[rows], []
        for flag, prefix in PREFIXES.items():
            side, own = held_out == flag, answer
            if not side.any() or not (side.all() or self._loss.is_given):
                continue
            if not side.all():  # a graph's nodes go through the model together, held out or not
                index = torch.from_numpy(np.flatnonzero(side))
                own = map_tensors(lambda t, index=index: t[index] if t.shape[:1] == rows.shape else t, answer)
            if (loss := self._loss(own, copier)) is not None:
                found.append((prefix, rows[side], loss.detach()))
        return found

    def _pooled(self, counted: list[tuple[str, Array]], values: Array) -> dict[str, float]:
        targets, means = self._reading.targets, {}
        for prefix in dict.fromkeys(prefix for prefix, _ in counted):
            own = [
                (rows, float(value))
                for (name, rows), value in zip(counted, values, strict=True)
                if name == prefix
            ]
            sizes = [len(rows) for rows, _ in own]
            labels = sizes if targets is None else [int((targets[rows] != IGNORED).sum()) for rows, _ in own]
            means[prefix] = pooled(self._pooling, [value for _, value in own], sizes, labels)
        return means


def _stored_features(features: Array) -> Array:
    features = features[spread(len(features), MOST_POINTS)]
    with np.errstate(over="ignore"):
        return features.astype(np.float16) if features.size > EXACT_FEATURES else features
