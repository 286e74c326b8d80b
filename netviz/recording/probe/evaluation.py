"""Evaluating the probe."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isclose
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.arrays import Array
from netviz.console import warn
from netviz.errors import NetvizError
from netviz.maths.scoring import IGNORED
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation, is_stock
from netviz.recording.probe.asking import LossResponse, OutputLayout, evidence
from netviz.recording.probe.calling import Answer, Prepared, UsualCall
from netviz.recording.probe.description import check_description, describe, held_out_rows
from netviz.recording.probe.examples import Batches, Sample, size_of
from netviz.recording.probe.first_look import FirstLook
from netviz.recording.probe.losses import Pooling, ProbeLoss, joined, pooled
from netviz.recording.probe.plane import plane_over
from netviz.recording.probe.probe import Probe, as_probe
from netviz.recording.probe.reading import known_threshold, read
from netviz.recording.probe.sampling import Part, cut, plan
from netviz.recording.probe.scorer import ProbeScorer
from netviz.recording.probe.splitting import Trials, find_split
from netviz.recording.tensors import fetch, map_tensors, tensors_in
from netviz.runfile.series import HELD_OUT, INPUTS, OUTPUTS, PLANE, PROBE_STEPS, ROWS, TARGETS
from netviz.runfile.writing.records import Entry, Record, Rows

STORED_INPUT_BYTES = 4e6
CHUNK_VALUES = 1 << 20
JOINED_BYTES = 64e6
PREFIXES = {False: "", True: "val_"}


def evaluator_for(given: Any, model: nn.Module, isolation: Isolation) -> "Evaluator":
    """A list holds examples, or else batches of them."""
    try:
        return Evaluator(given, model, isolation)
    except Exception:
        probe = as_probe(given)
        if isinstance(probe.inputs, list):
            with suppress(Exception):
                return Evaluator(replace(probe, inputs=iter(probe.inputs)), model, isolation)
        raise


class Evaluator:
    """A probe that has been read: its sample, the meaning of the outputs, and how its loss adds up."""

    def __init__(self, given: Any, model: nn.Module, isolation: Isolation) -> None:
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
        self._pooling = self._find_pooling(trials)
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
        inputs = self._inputs()
        stored = None if inputs is None else fetch(inputs)()[self._order]
        self._plane = None
        if self._split.independent and isinstance(self._split.caller, UsualCall) and reading.kind != "labels":
            self._plane = plane_over(
                self._parts[0].batch.inputs, stored, self._width, self._budget.affordable
            )
        info = replace(describe(probe, sample, reading.kind), plane=self._plane.span if self._plane else None)
        check_description(info, len(sample), stored, self._width)

        constants = {HELD_OUT: self._held_out, ROWS: sample.rows, INPUTS: stored, TARGETS: reading.targets}
        self.constants: Rows = {series: table for series, table in constants.items() if table is not None}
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

    def _inputs(self) -> Tensor | None:
        """All parts' inputs, if the model takes one small tensor with an example in each row."""
        found = [self._look.input_of(part.batch) for part in self._parts]
        tensors = [
            t
            for t, part in zip(found, self._parts, strict=True)
            if t is not None and len(t) == len(part.rows)
        ]
        alike = len(tensors) == len(found) and len({tensor.shape[1:] for tensor in tensors}) == 1
        return torch.cat(tensors) if alike and 0 < size_of(tensors) <= STORED_INPUT_BYTES else None

    def _find_pooling(self, trials: Trials) -> Pooling:
        """Whichever way gives the loss of a few rows from those of their two halves."""
        split, loss = self._split, self._loss
        sides = {bool(self._held_out[part.rows[0]]) for part in self._parts}
        if len(self._parts) == len(sides) or not self._look.has_loss:
            return "rows"
        if not split.halves:
            return "sum" if self._look.sums() else "labels"

        def losses(batches: list[Any], copier: Copier) -> tuple[list[Answer], list[float], float]:
            answers, values = [], []
            for batch in batches:
                answers.append(split.caller(batch, copier))
                values.append(float(torch.as_tensor(loss(answers[-1], copier))))
            together = np.nan
            with suppress(Exception):  # outputs of different lengths, or one that is a single number
                together = float(torch.as_tensor(loss(joined(answers, split.axes), copier)))
            return answers, values, together

        [whole] = trials.run(partial(losses, [split.few]))[1]
        answers, halves, together = trials.run(partial(losses, split.halves))
        small = size_of(self._look.outputs) / self._look.rows * len(self._order) <= JOINED_BYTES
        if small and split.independent and loss.is_given and isclose(together, whole, rel_tol=1e-5):
            return "joined"
        labels = [self._labels_in(answer) for answer in answers]
        ways: tuple[Pooling, ...] = ("labels", "rows", "sum")
        return min(
            ways, key=lambda way: round(abs(pooled(way, halves, [1, 1], labels) / (whole or 1) - 1), 5)
        )

    def _labels_in(self, answer: Answer) -> int:
        """How many of a batch's targets count, by the values that count anywhere in the probe."""
        counted = self._reading.targets
        if counted is None or self._reading.kind != "labels":
            return 1
        targets = fetch(list(tensors_in(answer.targets))[self._reading.layout.target])()
        return int(np.isin(targets[..., int(self._reading.shifted) :], counted[counted != IGNORED]).sum())

    def gap(self, batch: int, done: int) -> int:
        return self._budget.gap(self._rows, batch, done)

    def evaluate(self, step: int) -> Entry:
        """Do the model's part now. The result finishes the record once the device has delivered."""
        usual = isinstance(self._split.caller, UsualCall)
        tables, losses = (self._isolation.read if usual else self._isolation.run)(self._outputs)
        table = fetch(torch.cat(tables) if len(tables) > 1 else tables[0])
        values = fetch(torch.stack([value for _, _, value in losses])) if losses else None
        counted = [(prefix, rows) for prefix, rows, _ in losses]

        def finish() -> Record:
            outputs = table().astype(self._dtype, copy=False)
            rows: Rows = {PROBE_STEPS: np.array(step, np.int64), OUTPUTS: outputs[self._order]}
            if self._plane:
                rows[PLANE] = outputs[len(self._order) :].reshape(*self._plane.sides, -1)
            record = self.scorer.record(
                step, rows[OUTPUTS], self._pooled(counted, values()) if values else {}
            )
            return replace(record, tables={series: row[None] for series, row in rows.items()})

        return finish

    def _outputs(self, copier: Copier) -> tuple[list[Tensor], list[tuple[str, Array, Tensor]]]:
        """Each part's table, and each loss with its prefix and the rows that it covers."""
        tables, losses = [], []
        waiting: dict[str, list[tuple[Part, Answer]]] = {}
        for part in self._parts:
            answer = self._answer(part.batch, len(part.rows), copier)
            tables.append(self._table(answer, len(part.rows)))
            if self._pooling == "joined":
                waiting.setdefault(PREFIXES[self._held_out[part.rows[0]]], []).append((part, answer))
            else:
                losses += self._losses(part.rows, answer, copier)
        for pairs in waiting.values():
            answer = joined([answer for _, answer in pairs], self._split.axes)
            losses += self._losses(np.concatenate([part.rows for part, _ in pairs]), answer, copier)
        for points in torch.split(self._plane.points, self._chunk) if self._plane else ():
            tables.append(self._table(self._answer(Prepared(points, None), len(points), copier), len(points)))
        return tables, losses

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
