"""Reading a probe once, before its first evaluation."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import nn

from netviz.basics.console import warn
from netviz.recording.capture.features import FeatureTap, find_tap
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation, is_stock
from netviz.recording.probe.calling import Answer, Prepared
from netviz.recording.probe.description import check_description, class_names, describe, held_out_rows
from netviz.recording.probe.examples import Batches, TensorRows, size_of
from netviz.recording.probe.losses import Pooling, ProbeLoss
from netviz.recording.probe.probe import Probe, Sample, as_probe
from netviz.recording.probe.sampling import cut, plan
from netviz.recording.probe.scorer import ProbeScorer
from netviz.recording.probe.stored import stored_examples
from netviz.recording.probe.survey.first_pass import FirstPass
from netviz.recording.probe.survey.loss_response import LossResponse, OutputLayout, evidence
from netviz.recording.probe.survey.pooling import find_pooling
from netviz.recording.probe.survey.reading import known_threshold, read
from netviz.recording.probe.survey.splitting import Trials, find_split
from netviz.recording.probe.text import choose_lines, line_tokens
from netviz.recording.tensors import fetch, tensors_in
from netviz.runfile.series import HELD_OUT, INPUTS, ROWS
from netviz.runfile.writing.records import Rows

CHUNK_VALUES, FAST_ATTENTION_VALUES = 1 << 20, 1 << 25
PREFIXES = {False: "", True: "val_"}


def survey_of(given: Any, model: nn.Module, isolation: Isolation, features: str | None) -> Survey:
    """Survey a probe. A list is tried as examples, and then as batches of them."""
    try:
        return Survey(given, model, isolation, features)
    except Exception:
        probe = as_probe(given)
        if isinstance(probe.inputs, list):
            with suppress(Exception):
                return Survey(replace(probe, inputs=iter(probe.inputs)), model, isolation, features)
        raise


class Survey:
    """A probe that has been read: its sample, the meaning of the outputs, and how its loss adds up."""

    def __init__(self, given: Any, model: nn.Module, isolation: Isolation, features: str | None) -> None:
        probe = as_probe(given)
        self.isolation, self.loss = isolation, ProbeLoss(isolation)
        isolation.allows_fast_attention = False  # until its size is known
        trials = Trials(model, isolation)
        self.split = split = find_split(probe, model, trials, isolation, own_loss=not self.loss.is_given)
        self.first_pass = first_pass = FirstPass(model, split, self.loss, isolation)
        self.network, self.loss_name = first_pass.network, first_pass.loss_name

        population = sum(first_pass.counts) if isinstance(split.source, Batches) else split.source.population
        held = size_of(split.few) // first_pass.rows
        self.budget = plan(
            population, held, first_pass.stored_bytes, first_pass.work, probe.rows, explicit=probe is given
        )
        self.chunk = max(1, CHUNK_VALUES // first_pass.largest)
        chunk = self.chunk if first_pass.knows_rows else None
        sample, self.parts = cut(probe, split, self.budget.rows, chunk, first_pass.counts)
        self.budget = replace(self.budget, rows=len(sample))
        # The user's own evaluation takes that path, which treats padding otherwise.
        largest = first_pass.largest * max(len(part.rows) for part in self.parts)
        isolation.allows_fast_attention = largest <= FAST_ATTENTION_VALUES
        self.held_out = held_out_rows(probe, sample)
        self.order = np.argsort(np.concatenate([part.rows for part in self.parts]))

        asked, echoes, widths = zip(*isolation.run(self._ask), strict=True)
        reading = read(list(asked), first_pass.clues(probe.kind, echoes=all(echoes)))
        targets = None if reading.targets is None else reading.targets[self.order]
        self.reading = replace(reading, targets=targets)
        if reading.doubt:
            warn(
                f"netviz records no accuracy, as {reading.doubt}. To settle it, give loss_fn, or "
                'netviz.Probe(..., kind="classes"), or the outputs and targets to score: '
                "netviz.Probe(..., call=lambda model, batch: (outputs, targets))."
            )
        sides = {bool(self.held_out[part.rows[0]]) for part in self.parts}
        self.pooling: Pooling = "rows"
        if len(self.parts) > len(sides) and first_pass.has_loss:
            self.pooling = find_pooling(split, self.loss, first_pass, self.reading, trials, len(sample))
        self.model, self.features = model, features
        self._describe(probe, sample, list(widths))

    def _ask(self, copier: Copier) -> list[tuple[dict[OutputLayout, LossResponse], bool, list[torch.Size]]]:
        found, answer, before = [], None, list[torch.Size]()
        # Torch's own losses read nothing but the outputs, and those are replaced by random ones.
        shapes_suffice = not self.loss.is_given or is_stock(self.isolation.loss_fn)
        for part in self.parts:
            sizes = [tensor.shape for tensor in tensors_in(part.batch)]
            if answer and shapes_suffice and sizes == before and isinstance(part.batch, Prepared):
                answer = Answer(answer.outputs, copier(part.batch.targets))
            else:
                answer, before = self.answer(part.batch, len(part.rows), copier), sizes
            asked = evidence(answer, len(part.rows), self.first_pass.axes, self.loss, copier)
            shapes = [tensor.shape for tensor in tensors_in(answer.outputs)]
            found.append((asked, self.first_pass.echoes(part.batch, answer), shapes))
        return found

    def answer(self, batch: Any, rows: int, copier: Copier) -> Answer:
        answer = self.split.caller(batch, copier)
        return self.first_pass.unsqueezed(answer) if rows == 1 else answer

    def _describe(self, probe: Probe, sample: Sample, shapes: list[list[torch.Size]]) -> None:
        reading, first_pass = self.reading, self.first_pass
        blank = partial(reading.blank, first_pass.outputs[reading.layout.output].dtype)
        tables = [
            reading.table(blank(own[reading.layout.output]), len(part.rows))
            for part, own in zip(self.parts, shapes, strict=True)
        ]
        self.width = max(table.shape[1] for table in tables)
        self.dtype = fetch(torch.empty(0, dtype=tables[0].dtype, device="cpu"))().dtype
        constants, self.plane = stored_examples(
            self.split, first_pass, self.parts, self.order, reading, self.width, self.budget.affordable
        )
        self.constants: Rows = {HELD_OUT: self.held_out}
        if sample.rows is not None:
            self.constants[ROWS] = sample.rows
        self.constants.update(constants.items())
        own = {
            reading.example_shape(each[reading.layout.output], len(p.rows))
            for p, each in zip(self.parts, shapes, strict=True)
        }
        shape = own.pop() if len(own) == 1 else None
        info = replace(
            describe(probe, sample, reading.kind),
            plane=self.plane.span if self.plane else None,
            output_shape=shape if shape and prod(shape) == self.width else None,
            lines=self._read_text(),
        )
        if info.output_names is None and (classes := self._classes()) and not self.vocabulary:
            info = replace(info, output_names=class_names(probe.inputs, self.model, classes))
        check_description(info, len(sample), constants.get(INPUTS), self.width)
        self.tap = self._find_tap()
        groups = {
            PREFIXES[flag]: np.flatnonzero(self.held_out == flag)
            for flag in PREFIXES
            if flag in self.held_out
        }
        known = known_threshold(self.loss_name, first_pass.activation)
        threshold = known if probe.threshold is None else float(probe.threshold)
        self.scorer = ProbeScorer(info, reading.targets, groups, threshold)
        self._rows = len(sample) + (0 if self.plane is None else len(self.plane.points))
        self.evaluation_bytes = self._rows * self.width * self.dtype.itemsize

    def _classes(self) -> int | None:
        layout = self.reading.layout
        if layout.class_axis is None:
            return None
        return self.first_pass.outputs[layout.output].shape[layout.class_axis]

    def _read_text(self) -> tuple[int, ...]:
        """Note the tokens, and return the lines to follow. A language model chooses a row of an embedding."""
        targets, classes = self.reading.targets, self._classes()
        sizes = [m.num_embeddings for m in self.model.modules() if isinstance(m, nn.Embedding)]
        self.vocabulary, self.line_tokens, self.lines = None, list[int](), tuple[int, ...]()
        self.tokens = np.zeros(0, int)
        if self.features:
            self.tokens = self.first_pass.tokens([part.batch for part in self.parts])
        if self.reading.kind == "labels" and targets is not None and classes in sizes:
            self.vocabulary, self.tokens = classes, targets.ravel().astype(int)
            self.lines = choose_lines(targets, self.held_out)
            self.line_tokens = [int(token) for row in self.lines for token in line_tokens(targets[row])[1]]
        return self.lines

    def _find_tap(self) -> FeatureTap | None:
        reading, source = self.reading, self.split.source
        echoes = self.first_pass.like_inputs and reading.kind == "values"
        # Of a label at each position, or of a sample, the last hidden layer is as large as the answer.
        if reading.kind == "labels":
            one_answer = self.width == 1
        else:
            one_answer = reading.kind != "values" or self.width <= 128
        if self.features is None and (self.vocabulary or not (one_answer or echoes)):
            return None
        time_first = isinstance(source, TensorRows) and source.axis == 1
        outputs = self._classes() or self.width
        return find_tap(
            self.model, self.network, self.features, outputs, echoes=echoes, time_first=time_first
        )

    def gap(self, batch: int, done: int) -> int:
        return self.budget.gap(self._rows, batch, done)
