"""Evaluating the probe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.recording.model.isolation import undisturbed
from netviz.recording.model.weights import Weight
from netviz.recording.probe.budget import plan
from netviz.recording.probe.description import check_description, describe, held_out_rows
from netviz.recording.probe.examples import Sampler
from netviz.recording.probe.losses import LossFunction, fitted_targets, name_loss
from netviz.recording.probe.plane import plane_over
from netviz.recording.probe.probe import as_probe
from netviz.recording.probe.reading import known_threshold, main_output, read
from netviz.recording.probe.runner import Runner
from netviz.recording.probe.scorer import Marks
from netviz.recording.tensors import fetch, map_tensors, take_rows, tensors_in
from netviz.recording.tracing.network import find_network
from netviz.runfile.writing.writer import Record

STORED_INPUT_BYTES = 4e6
CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Part:
    """Rows that the loss sees at once: all the training or all the held-out ones, if their scores fit."""

    prefix: str
    share: float
    inputs: Any
    targets: Any


class Evaluator:
    def __init__(
        self, given: Any, model: nn.Module, weights: list[Weight], loss_fn: LossFunction | None
    ) -> None:
        self._loss_fn = loss_fn
        self._modules = [model, loss_fn] if isinstance(loss_fn, nn.Module) else [model]
        probe = as_probe(given)
        sampler = Sampler(probe, with_labels=_reads_labels(model))
        few = sampler.take(2)
        runner = self._runner = Runner(model, weights[0])
        sample = runner.fit(few.inputs)
        shape = sample.shape[1:]
        self.network = find_network(model, weights, [runner.call(runner.prepared(few.inputs))])
        activation = next((node.activation for node in self.network.nodes if node.output), None)
        work = self.network.work or sum(prod(weight.shape) for weight in weights)
        self._budget = plan(few, shape, work, probe.rows, explicit=probe is given)
        self._chunk = max(1, CHUNK_VALUES // max(self.network.largest, shape.numel()))

        examples = sampler.take(self._budget.rows)
        inputs = runner.prepared(examples.inputs)
        targets = fitted_targets(loss_fn, runner.moved(examples.targets), sample)
        with undisturbed(*self._modules):
            self.loss = name_loss(loss_fn, sample, targets) if loss_fn else None
        self._reading = read(probe.kind, shape, (inputs, examples.targets), self.loss, activation)
        held_out = held_out_rows(probe, examples)
        groups = {
            prefix: np.flatnonzero(held_out == flag)
            for prefix, flag in (("", False), ("val_", True))
            if flag in held_out
        }
        self._order = np.argsort(np.concatenate(list(groups.values())))
        self._parts = [
            Part(prefix, len(part) / len(rows), take_rows(inputs, part), take_rows(targets, part))
            for prefix, rows in groups.items()
            for part in torch.split(
                torch.from_numpy(rows), self._chunk if self._reading.class_axis else len(rows)
            )
        ]

        stored = _stored(inputs)
        constants = {"held_out": held_out, "inputs": stored, "targets": self._reading.targets}
        self.constants = {f"probe/{name}": table for name, table in constants.items() if table is not None}
        self._plane = plane_over(inputs, stored, shape.numel(), self._budget.affordable)
        info = replace(
            describe(probe, examples, self._reading.kind), plane=self._plane.span if self._plane else None
        )
        row = fetch(self._reading.table(sample))()[0]
        check_description(info, len(examples), stored, len(row))
        threshold = (
            known_threshold(self.loss, activation) if probe.threshold is None else float(probe.threshold)
        )
        self.marks = Marks(info, self._reading.targets, groups, threshold)
        self._rows = len(examples) + (0 if self._plane is None else len(self._plane.points))
        self._dtype, self.evaluation_bytes = row.dtype, self._rows * row.nbytes

    def gap(self, batch: int, done: int) -> int:
        return self._budget.gap(self._rows, batch, done)

    def evaluate(self, step: int) -> Callable[[], Record]:
        """Do the model's part now. The result finishes the record once the device has delivered."""
        tables, losses = [], []
        with undisturbed(*self._modules):
            for part in self._parts:
                outputs = self._runner.outputs(part.inputs, self._chunk)
                tables.append(self._reading.table(main_output(outputs)))
                if self._loss_fn and part.targets is not None:
                    losses.append(self._loss(self._loss_fn, outputs, part.targets))
            if self._plane:
                tables.append(
                    self._reading.table(main_output(self._runner.outputs(self._plane.points, self._chunk)))
                )
        table, loss = fetch(torch.cat(tables)), fetch(torch.stack(losses)) if losses else None

        def finish() -> Record:
            outputs = table().astype(self._dtype, copy=False)
            rows = {"probe/steps": np.array(step, np.int64), "probe/outputs": outputs[self._order]}
            if self._plane:
                rows["probe/plane"] = outputs[len(self._order) :].reshape(*self._plane.sides, -1)
            means: dict[str, float] = {}
            for part, value in zip(self._parts, loss() if loss else (), strict=False):
                means[part.prefix] = means.get(part.prefix, 0) + part.share * float(value)
            record = self.marks.record(step, rows["probe/outputs"], means)
            return replace(record, tables={name: row[None] for name, row in rows.items()})

        return finish

    def _loss(self, loss_fn: LossFunction, outputs: Any, targets: Any) -> Tensor:
        try:
            own = map_tensors(Tensor.clone, (outputs, self._runner.moved(targets, cast=False)))
            return torch.as_tensor(loss_fn(*own)).mean()
        except Exception as error:
            raise NetvizError(f"loss_fn(outputs, targets) fails on the probe: {error}") from error


def _reads_labels(model: nn.Module) -> bool:
    """Hugging Face's encoder-decoders make their decoder's input from the labels."""
    return bool(getattr(getattr(model, "config", None), "is_encoder_decoder", False))


def _stored(inputs: Any) -> Array | None:
    tensors = list(tensors_in(inputs))
    fits = len(tensors) == 1 and 0 < tensors[0].nbytes <= STORED_INPUT_BYTES and not tensors[0].is_complex()
    return fetch(tensors[0])() if fits else None
