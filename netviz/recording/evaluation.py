"""Running the probe's examples through the model, in chunks and seldom enough not to slow training."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.recording import reading
from netviz.recording.calls import Call
from netviz.recording.description import check_description, describe, held_out_rows, plane_points
from netviz.recording.examples import Examples, Sampler
from netviz.recording.isolation import undisturbed
from netviz.recording.losses import LossFunction, name_loss
from netviz.recording.marks import Marks
from netviz.recording.network import Network, find_network
from netviz.recording.probe import as_probe
from netviz.recording.scribe import Record
from netviz.recording.tensors import fetch, join_rows, map_tensors, take_rows, tensors_in, widened
from netviz.recording.weights import Weight
from netviz.runfile.table import Array

MOST_ROWS = 4096
CHEAP_WORK = {False: 2e7, True: 1e8}
"""Multiplications up to which every snapshot is evaluated: for bare examples, and for an explicit Probe."""
SHARE = 0.05
"""The part of the training time that a costlier probe may take."""
HELD_BYTES, OUTPUT_BYTES, STORED_INPUT_BYTES = 64e6, 256e3, 4e6
CHUNK_VALUES = 1 << 20


class Evaluator:
    def __init__(
        self, given: Any, model: nn.Module, weights: list[Weight], loss_fn: LossFunction | None
    ) -> None:
        self._model, self._loss_fn = model, loss_fn
        self._modules = [model, loss_fn] if isinstance(loss_fn, nn.Module) else [model]
        self._anchor = weights[0]
        self._spread_keys = True
        probe = as_probe(given)
        sampler = Sampler(probe)
        pair = sampler.take(2)
        self._adapt, outputs = self._fit(pair)
        self.call = self._call(self._adapt(self._moved(pair.inputs)))
        self.network = find_network(model, weights, [self.call])
        work = self.network.work or sum(torch.Size(weight.shape).numel() for weight in weights)
        shape = reading.main_output(outputs).shape[1:]

        affordable = int(CHEAP_WORK[probe is given] // work)
        whole = probe.rows or pair.population or MOST_ROWS
        rows = (
            whole if whole <= min(affordable, MOST_ROWS) else 512 if work < 5e5 else 256 if work < 1e9 else 32
        )
        examples = sampler.take(probe.rows or min(rows, self._most_rows(pair, shape)))
        self._inputs = self._adapt(self._moved(examples.inputs))
        self._targets = self._fitted(self._moved(examples.targets), shape)
        self._chunk = max(1, CHUNK_VALUES // max(self.network.largest, shape.numel()))

        self.loss = loss_fn and self._name_loss(loss_fn, outputs)
        activation = _last_activation(self.network)
        self._reading = reading.read(
            probe.kind, shape, (self._inputs, examples.targets), self.loss, activation
        )
        held_out = held_out_rows(probe, examples)
        self._groups = {
            prefix: np.flatnonzero(held_out == flag)
            for prefix, flag in (("", False), ("val_", True))
            if flag in held_out
        }
        self.constants = {"probe/held_out": held_out} | self._stored_inputs()
        if self._reading.targets is not None:
            self.constants["probe/targets"] = self._reading.targets
        span, self._plane = plane_points(self.constants.get("probe/inputs"), self._inputs, shape, affordable)
        info = replace(describe(probe, examples, self._reading.kind), plane=span)
        threshold = (
            reading.known_threshold(self.loss, activation)
            if probe.threshold is None
            else float(probe.threshold)
        )
        self.marks = Marks(info, self._reading.targets, self._groups, threshold)
        self._rows = len(examples) + (0 if self._plane is None else self._plane[..., 0].numel())
        self._cheap = len(examples) <= affordable and len(examples) * shape.numel() * 4 <= OUTPUT_BYTES
        self._parts = list(self._split())
        table = fetch(self._reading.table(reading.main_output(outputs)))()
        self._dtype, self.evaluation_bytes = table.dtype, self._rows * table[0].nbytes
        check_description(info, len(examples), self.constants.get("probe/inputs"), table.shape[1])

    def gap(self, batch: int) -> int:
        """The fewest steps between evaluations. A forward pass costs about half a training step."""
        return 0 if self._cheap else ceil((self._rows / (2 * batch) + 0.5) / SHARE)

    def evaluate(self, step: int) -> Callable[[], Record]:
        """Do the model's part now. The result finishes the record once the device has delivered."""
        tables, losses = [], []
        with undisturbed(*self._modules):
            for _, _, inputs, targets in self._parts:
                outputs = self._outputs(self._moved(inputs))
                tables.append(self._reading.table(reading.main_output(outputs)))
                if self._loss_fn and targets is not None:
                    losses.append(
                        torch.as_tensor(
                            self._loss_fn(
                                outputs, map_tensors(Tensor.clone, self._moved(targets, cast=False))
                            )
                        ).mean()
                    )
            plane = None if self._plane is None else self._over_plane(self._moved(self._plane))
        table, loss = fetch(torch.cat(tables)), fetch(torch.stack(losses)) if losses else None

        def finish() -> Record:
            outputs = table()[np.argsort(np.concatenate(list(self._groups.values())))].astype(self._dtype)
            rows = {"probe/steps": np.array(step, np.int64), "probe/outputs": outputs}
            if plane:
                rows["probe/plane"] = plane().astype(self._dtype)
            record = self.marks.record(step, outputs, self._mean_losses(loss()) if loss else {})
            record.tables = {name: row[None] for name, row in rows.items()}
            return record

        return finish

    def _mean_losses(self, losses: Array) -> dict[str, float]:
        shares = [(prefix, rows / len(self._groups[prefix])) for prefix, rows, _, _ in self._parts]
        return {
            group: sum(
                float(loss) * share
                for loss, (prefix, share) in zip(losses, shares, strict=True)
                if prefix == group
            )
            for group in self._groups
        }

    def _split(self) -> Iterator[tuple[str, int, Any, Any]]:
        """The loss sees all training rows or all held-out rows at once, unless their scores are too many."""
        for prefix, rows in self._groups.items():
            for part in torch.from_numpy(rows).split(
                len(rows) if self._reading.class_axis is None else self._chunk
            ):
                yield prefix, len(part), take_rows(self._inputs, part), take_rows(self._targets, part)

    def _outputs(self, inputs: Any) -> Any:
        rows = len(next(tensors_in(inputs)))
        chunks = (
            take_rows(inputs, slice(start, start + self._chunk)) for start in range(0, rows, self._chunk)
        )
        return join_rows([self._forward(chunk) for chunk in chunks])

    def _forward(self, inputs: Any) -> Any:
        call = self._call(map_tensors(Tensor.clone, inputs))  # a model may overwrite its inputs
        outputs = self._model(*call.args, **call.kwargs)
        rows = len(next(tensors_in(inputs)))
        if isinstance(outputs, Mapping) and "logits" in outputs:
            return widened(outputs["logits"])
        if isinstance(outputs, Tensor) and outputs.shape[:1] != (rows,) and rows == 1:
            outputs = outputs[None]  # squeeze() took the axis of rows as well
        return map_tensors(widened, outputs)

    def _call(self, inputs: Any) -> Call:
        if isinstance(inputs, Mapping) and self._spread_keys:
            return Call(self._model, (), dict(inputs))
        return Call(self._model, inputs if isinstance(inputs, tuple) else (inputs,), {})

    def _fit(self, pair: Examples) -> tuple[Callable[[Any], Any], Any]:
        """Find how the model takes its examples: loops often flatten images, or pass a dict whole."""
        errors = []
        for adapt, self._spread_keys in ((_same, True), (_same, False), (_flattened, True)):
            try:
                with undisturbed(self._model):
                    outputs = self._forward(adapt(self._moved(pair.inputs)))
            except Exception as error:
                errors.append(error)
                continue
            if reading.main_output(outputs).shape[:1] == (len(pair),):
                return adapt, outputs
            errors.append(
                ValueError(f"{len(pair)} examples give the shape {tuple(reading.main_output(outputs).shape)}")
            )
        raise NetvizError(f"The model cannot take the probe's inputs: {errors[0]}") from errors[0]

    def _moved(self, batch: Any, cast: bool = True) -> Any:
        like = self._anchor.value()
        dtype = like.dtype if cast and like.is_floating_point() else None
        return map_tensors(lambda t: t.to(like.device, dtype if t.is_floating_point() else None), batch)

    def _fitted(self, targets: Any, shape: torch.Size) -> Any:
        """Torch's own losses want targets shaped like the outputs. Any other gets them as they were given."""
        if not isinstance(targets, Tensor) or not getattr(self._loss_fn, "__module__", "").startswith(
            "torch."
        ):
            return targets
        if targets[0].numel() == shape.numel():
            return widened(targets.reshape(-1, *shape).to(self._anchor.value().dtype))
        return targets.long().flatten() if targets[0].numel() == 1 else targets

    def _name_loss(self, loss_fn: LossFunction, outputs: Any) -> str:
        with undisturbed(*self._modules):
            return name_loss(loss_fn, reading.main_output(outputs), self._targets)

    def _most_rows(self, pair: Examples, shape: torch.Size) -> int:
        row_bytes = sum(tensor[0].nbytes for tensor in tensors_in((pair.inputs, pair.targets)))
        target = next(tensors_in(pair.targets), None)
        stored = shape.numel() if target is None else max(target[0].numel(), min(shape.numel(), 16))
        return max(8, int(min(HELD_BYTES / row_bytes, OUTPUT_BYTES / (4 * stored))))

    def _stored_inputs(self) -> dict[str, Array]:
        stored = isinstance(self._inputs, Tensor) and 0 < self._inputs.nbytes <= STORED_INPUT_BYTES
        return {"probe/inputs": fetch(self._inputs)()} if stored and not self._inputs.is_complex() else {}

    def _over_plane(self, points: Tensor) -> Callable[[], Array]:
        outputs = self._outputs(points.reshape(-1, *self._inputs.shape[1:]))
        return fetch(self._reading.table(reading.main_output(outputs)).reshape(*points.shape[:-1], -1))


def _same(inputs: Any) -> Any:
    return inputs


def _flattened(inputs: Any) -> Any:
    return map_tensors(lambda tensor: tensor.reshape(len(tensor), -1), inputs)


def _last_activation(network: Network) -> str | None:
    return next((node.activation for node in network.nodes if node.output), None)
