"""What a first batch shows of a model: its network, its cost and the shapes of its outputs."""

from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.scoring import IGNORED
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation
from netviz.recording.model.weights import find_weights
from netviz.recording.probe.calling import Answer, UsualCall
from netviz.recording.probe.examples import Batches, TensorRows, WithTargets, length
from netviz.recording.probe.losses import ProbeLoss, joined, name_loss
from netviz.recording.probe.probe import HOW_TO_CALL
from netviz.recording.probe.survey.loss_response import OutputLayout
from netviz.recording.probe.survey.reading import OutputClues
from netviz.recording.probe.survey.splitting import FEW, Split
from netviz.recording.tensors import fetch, replace_tensors, tensors_in
from netviz.recording.tracing.calls import Call, CallListener
from netviz.recording.tracing.network import find_network
from netviz.runfile.header import Kind

MOST_COUNTED = 64


class FirstPass:
    """The model's answer to a few examples."""

    def __init__(self, model: nn.Module, split: Split, loss: ProbeLoss, isolation: Isolation) -> None:
        self._model, self._split, self._loss, self._isolation = model, split, loss, isolation
        answer, calls = isolation.run(self._listen)
        self._answer, self.has_loss = answer, loss.exists(answer)
        self.outputs = list(tensors_in(answer.outputs))
        scores = next((tensor for tensor in tensors_in(answer.scores) if tensor.ndim), None)
        if scores is None:
            raise NetvizError(f"The model gives one number for a whole batch of the probe. {HOW_TO_CALL}")
        self._main = next(n for n, tensor in enumerate(self.outputs) if tensor is scores)
        self._scores, self._target = scores, next(tensors_in(answer.targets), None)

        self.counts = self._count(split.source) if isinstance(split.source, Batches) else []
        self.rows = self.counts[0] if self.counts else FEW
        self.knows_rows = split.axes[self._main] is not None
        """Otherwise each example goes through the model alone, and all the outputs are its own."""
        self.axes = split.axes if self.knows_rows else [0 if t.ndim else None for t in self.outputs]

        weights = find_weights(model)
        self.network = network = find_network(model, weights, calls, isolation)
        self.activation = next((node.activation for node in network.nodes if node.output), None)
        share = calls[0].rows / self.rows if calls else 1  # the network's figures are for a row of its input
        self.work = max(1, int(network.work * share)) if network.work else sum(prod(w.shape) for w in weights)
        self.largest = max(1, int(network.largest * share), scores.numel() // self.rows)
        self._heard = [tensor for call in calls[:1] for tensor in tensors_in((call.args, call.kwargs))]
        self.like_inputs = any(t.is_floating_point() and t.numel() == scores.numel() for t in self._heard)
        stored = scores if self._target is None or self.like_inputs else self._target
        self.stored_bytes = 4 * stored.numel() // self.rows
        self.loss_name = self._name_loss()

    def _listen(self, copier: Copier) -> tuple[Answer, list[Call]]:
        listener = CallListener(self._model)
        try:
            answer = self._split.caller(self._split.few, copier)
        finally:
            listener.stop()
        self._check_lengths(answer)
        self._loss.fit(answer, copier)
        return answer, listener.calls

    def _check_lengths(self, answer: Answer) -> None:
        """Refuse targets that match no axis of the outputs, unless a loss or a call picks among them."""
        source = self._split.source
        batch = source.whole[0] if isinstance(source, Batches) else None
        if isinstance(batch, WithTargets) and isinstance(self._split.caller, UsualCall):
            inputs, targets = length(batch.batch), length(batch.targets)
            sizes = {size for tensor in tensors_in(answer.scores) for size in tensor.shape}
            if targets not in sizes and targets % inputs and not self._loss.is_given:
                raise NetvizError(f"The probe has {inputs:,} inputs but {targets:,} targets.")

    def _count(self, source: Batches) -> list[int]:
        """The examples in each batch: one for each row of its outputs. If need be, the model is asked."""
        caller = self._split.caller
        if len(source.whole) == 1:
            return [len(self._scores)]
        if length(source.whole[0]) == len(self._scores) > 1:
            return list(map(length, source.whole))
        batches = map(caller.prepare, source.whole[:MOST_COUNTED])
        return self._isolation.run(lambda copier: [length(caller(batch, copier).scores) for batch in batches])

    def _name_loss(self) -> str | None:
        if not self._loss.is_given:
            return None
        scores, targets = self._scores, self._answer.targets
        if targets is not None:
            targets = self._loss.fitted(targets, scores)
        return name_loss(self._isolation, scores, targets)

    def clues(self, kind: Kind | None, *, echoes: bool) -> OutputClues:
        scores, axis = self._scores, self.network.unit_axis
        traced = axis is not None and self._main == 0 and isinstance(self._split.caller, UsualCall)
        return OutputClues(
            kind,
            main=OutputLayout(self._main, self.axes[self._main] or 0),
            shape=tuple(scores.shape),
            rows=self.rows if self.knows_rows else 1,
            target_shape=None if self._target is None else tuple(self._target.shape),
            like_inputs=self.like_inputs,
            activation=self.activation,
            unit_axis=axis % scores.ndim if traced and axis is not None else None,
            loss=self.loss_name,
            shifts=echoes and self._may_shift(),
        )

    def echoes(self, batch: Any, answer: Answer) -> bool:
        """Whether the targets are a language model's own inputs."""
        tokens, labels = self._split.caller.tokens(batch), answer.targets
        if tokens is None or not isinstance(labels, Tensor) or tokens.shape != labels.shape:
            return False
        return bool(((tokens.to(labels.device) == labels) | (labels == IGNORED)).all())

    def _may_shift(self) -> bool:
        """Whether the model may shift its labels itself.

        Its own loss tells a causal one from a masked one.
        """
        scores, labels, loss = self._scores, self._target, self._answer.own_loss
        if labels is None or labels.ndim != 2 or labels.shape != scores.shape[:-1]:
            return False
        if loss is None or loss.isnan().any():
            return True
        unshifted = nn.functional.cross_entropy(
            scores.flatten(0, 1), labels.flatten().long().to(scores.device)
        )
        return not torch.isclose(unshifted, loss.mean().to(unshifted), rtol=1e-5).item()

    def sums(self) -> bool:
        """Whether the loss of a batch taken twice is twice its loss."""

        def doubles(copier: Copier) -> bool:
            answer = self._split.caller(self._split.few, copier)
            once = self._loss(answer, copier)
            twice = self._loss(joined([answer, answer], self.axes), copier)
            return once is not None and twice is not None and bool((twice / once).round() == 2)

        try:
            return self._loss.is_given and self._isolation.run(doubles)
        except NetvizError, RuntimeError:
            return False

    def unsqueezed(self, answer: Answer) -> Answer:
        """The answer to a batch of one, with the axis of rows that a `squeeze()` in the model has taken."""
        pairs = zip(tensors_in(answer.outputs), self.outputs, strict=True)
        outputs = (tensor[None] if tensor.ndim < like.ndim else tensor for tensor, like in pairs)
        return Answer(replace_tensors(answer.outputs, outputs), answer.targets)

    def input_of(self, batch: Any) -> Tensor | None:
        """The batch's tensor that the model takes as its only input, shaped as the model gets it."""
        source, usual = self._split.source, isinstance(self._split.caller, UsualCall)
        if isinstance(source, TensorRows) and source.axis:
            return None
        if usual:
            tensors = list(tensors_in(batch.inputs))
        else:
            pairs = zip(tensors_in(batch), tensors_in(self._split.few), strict=False)
            heard = [tensor for tensor, like in pairs if self._was_heard(like)]
            tensors = [heard[0].reshape(-1, *self._heard[0].shape[1:])] if heard else []
        plain = len(tensors) == 1 and tensors[0].layout == torch.strided and not tensors[0].is_complex()
        return tensors[0] if plain and tensors[0].ndim else None

    def tokens(self, batches: list[Any]) -> Array:
        """The whole numbers that come first in each batch, as the ids of an embedding do."""
        firsts = (
            next((t for t in tensors_in(batch) if t.dtype in (torch.int32, torch.int64)), None)
            for batch in batches
        )
        return np.concatenate([np.zeros(0, int), *(fetch(t)().ravel() for t in firsts if t is not None)])

    def _was_heard(self, tensor: Tensor) -> bool:
        if len(self._heard) != 1 or tensor.layout != torch.strided:
            return False
        [heard] = self._heard
        return tensor.numel() == heard.numel() and torch.equal(tensor.to(heard).flatten(), heard.flatten())
