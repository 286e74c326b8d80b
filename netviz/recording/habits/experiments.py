"""Side passes over a training batch with one thing changed, which show what an output depends on."""

import sys
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from netviz.maths.scoring import IGNORED
from netviz.recording.habits.targets import Measured
from netviz.recording.listening.events import LossCall, Pass, Site, outputs_in, place_of, site_of
from netviz.recording.model.isolation import Isolation
from netviz.recording.tensors import map_tensors, tensors_in

DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout)


class DropoutWatch(TorchFunctionMode):
    """Notes the dropout that a pass calls as a function."""

    def __init__(self) -> None:
        super().__init__()
        self.is_used = False
        self.stays_on: Site = ()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in DROPOUTS and kwargs["p"] > 0:
            self.is_used = True
            if kwargs["training"] and not self.stays_on:
                self.stays_on = site_of(sys._getframe())
        return function(*args, **kwargs or {})


class Experiments:
    """One heard pass, which is replayed in eval mode."""

    def __init__(self, model: nn.Module, heard: Pass) -> None:
        self._isolation, self._heard, self._dropout = Isolation(model), heard, DropoutWatch()
        self._has_batch_statistics = any(
            vars(module).get("track_running_stats") is False and "Batch" in type(module).__name__
            for module in model.modules()
        )
        self._usual = self._output()

    def facts(self, call: LossCall | None) -> Iterator[Measured]:
        """What the experiments show. `call` is the pass's loss for classes, if it has one."""
        stays_on = place_of(self._dropout.stays_on) or ""
        yield "dropout", {"is_used": self._dropout.is_used, "stays_on": stays_on}
        for topic, facts in (*self._tokens(call), *self._mixing()):
            # A pass that differs by itself, as one that samples does, shows nothing.
            if not facts["effect"] or torch.equal(self._usual, self._output()):
                yield topic, facts

    def _output(self, old: Tensor | None = None, new: Tensor | None = None) -> Tensor:
        module = self._heard.module
        assert module
        args, keywords = map_tensors(
            lambda t: (new if t is old and new is not None else t).clone(), self._heard.arguments
        )

        def work(copier: Any) -> Tensor:
            with self._dropout:
                return outputs_in(module(*copier(args), **copier(keywords)))[self._heard.place]

        return self._isolation.run(work).detach().float()

    def _tokens(self, call: LossCall | None) -> Iterator[Measured]:
        """Whether a token moves earlier outputs, where the targets are an input's tokens or its next ones."""
        if call is None or call.answers is None or call.arguments[0].ndim < 2:
            return
        wanted, classes = call.answers.wanted.cpu().numpy(), call.arguments[0].shape[1]
        for tokens in tensors_in(self._heard.arguments):
            are_tokens = tokens.ndim == 2 and not tokens.is_floating_point()
            if not are_tokens or self._usual.numel() != tokens.numel() * classes:
                continue
            if found := _relation(tokens.cpu().numpy(), wanted):
                relation, axis = found
                changed, middle = tokens.clone(), max(1, tokens.shape[axis] // 3)
                changed.select(axis, middle).copy_(tokens.select(axis, middle - 1))
                moves = (self._output(tokens, changed) - self._usual).abs()
                moves = moves.amax(-1 if moves.shape[-1] == classes else 1)
                if moves.shape in (tokens.shape, (tokens.numel(),)) and moves.any():
                    earlier = moves.reshape(tokens.shape).narrow(axis, 0, middle)
                    yield "tokens", {"targets": relation, "effect": earlier.max() / moves.max()}
                return

    def _mixing(self) -> Iterator[Measured]:
        """How far a change to the first example moves the others' outputs, against its own."""
        inputs, usual = next(tensors_in(self._heard.arguments)), self._usual
        if self._has_batch_statistics or not self._are_examples_in_rows(inputs):
            return
        changed = inputs.clone()
        if inputs.is_floating_point():  # zeros stay, as they may be padding
            factors = torch.linspace(0.2, 1.6, inputs[0].numel(), device=inputs.device)
            changed[0] *= factors.reshape(inputs.shape[1:])
        elif (apart := (inputs[0] != inputs[1]).flatten().nonzero()).numel():
            changed[0].view(-1)[apart[0]] = inputs[1].flatten()[apart[0]]
        moves = (self._output(inputs, changed) - usual).abs().reshape(len(usual), -1).amax(1)
        effect = float(moves[1:].max() / moves.max()) if moves[1:].max() > 1e-6 * usual.abs().max() else 0
        # The nodes of a graph move each other too, but unlike examples they cannot change places.
        order = np.random.default_rng(0).permutation(len(inputs)).tolist()
        is_graph = (
            effect
            and inputs.ndim == 2
            and not self._has_loader()
            and not torch.allclose(self._output(inputs, inputs[order]), usual[order], rtol=1e-3, atol=1e-5)
        )
        if not is_graph:
            yield "mixing", {"effect": effect}

    def _has_loader(self) -> bool:
        batch = self._heard.batch
        return bool(batch and batch.indices and len(batch.indices) == self._heard.rows)

    def _are_examples_in_rows(self, inputs: Tensor) -> bool:
        """Whether the rows are examples, and not a sequence's steps, a graph's nodes or compared pairs."""
        rows, output, tensors = self._heard.rows, self._usual, list(tensors_in(self._heard.arguments))
        is_dense = all(t.layout == torch.strided and not t.is_nested for t in tensors)
        if rows < 3 or inputs.ndim < 2 or not is_dense or inputs.shape[0] != rows or len(output) != rows:
            return False
        for tensor in (*tensors[1:], output):
            if tensor.ndim and (rows not in tensor.shape[:2] or tensor.shape[:2] == (rows, rows)):
                return False
        is_flat = inputs.ndim == 2 and inputs.is_floating_point()
        is_one_answer = output.ndim <= 2 and inputs.shape[1] not in (1, *output.shape[1:2])
        is_one_for_an_image = inputs.ndim == 4 and prod(output.shape[2:]) == 1
        return self._has_loader() or is_flat or is_one_answer or is_one_for_an_image


def _relation(tokens: Any, wanted: Any) -> tuple[str, int] | None:
    """Whether the targets are the `same` tokens or the `next` ones, and along which axis."""
    for axis in (1, 0):
        shape = list(tokens.shape)
        shape[axis] = -1
        if len(wanted) not in (tokens.size, tokens.size - tokens.shape[1 - axis]) or tokens.shape[axis] < 3:
            continue
        given, targets = (np.moveaxis(array, axis, 1) for array in (tokens, wanted.reshape(shape)))
        for relation, shifted in (("next", given[:, 1:]), ("same", given[:, : targets.shape[1]])):
            own = targets[:, : shifted.shape[1]]
            counted = own != IGNORED
            if len(np.unique(own[counted])) > 2 and (own == shifted)[counted].all():
                return relation, axis
    return None
