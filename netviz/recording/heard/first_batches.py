"""A probe from the loop's own first batches, or one that is checked against them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array
from netviz.maths.scoring import IGNORED
from netviz.recording.heard.given_probe import checked_probe
from netviz.recording.heard.ledger import Backward
from netviz.recording.heard.loss_function import LossFunction, has_same_values, relation, target_place
from netviz.recording.listening.events import UNCLEAR, LossCall, Pass
from netviz.recording.model.models import Model
from netviz.recording.probe.description import class_names
from netviz.recording.probe.probe import FirstBatchesProbe, HeardProbe, Probe, as_probe
from netviz.recording.probe.survey.reading import MOST_CLASSES
from netviz.recording.tensors import tensors_in

ROWS, FEWEST_ROWS, MOST_STEPS, MOST_BYTES = 256, 32, 32, 64e6
MOST_WEIGHTS = 10_000_000
"""A larger model's first weights are not kept for later, so its probe waits only for the fewest rows."""
PLANE_INPUTS = 2
KEPT_OUTPUTS = 200
"""Of each example, in a probe whose answers cannot be scored."""


@dataclass(frozen=True)
class FoundProbe:
    """A probe that is ready to be read."""

    probe: Any
    loss_fn: Callable[..., Any] | None
    first_weights: list[Tensor] | None
    """The model's parameters and buffers before its first step."""


@dataclass(frozen=True)
class TrainingExamples:
    """One pass's examples, with what its loss shows of them."""

    heard: Pass
    call: LossCall | None
    """The loss that compares the model's output with targets."""
    targets: Tensor | None


class FirstBatches:
    """The passes of the first steps, until they hold enough rows."""

    def __init__(self, given: Any = None) -> None:
        self.given = given
        """Examples that the user has named, to evaluate in place of the training's."""
        self.wants_more = True
        self._found: list[TrainingExamples] = []
        self._first_passes: list[Pass] = []
        self._model: nn.Module | None = None
        self._weights: list[Tensor] | None = None
        self._function: LossFunction | None = None
        self._steps = 0
        self._is_full = False
        """The first step's batch is enough, and the second is only compared with it."""
        self._is_whole_data = False
        """The loop feeds its model the same batch at each step."""

    def keep_weights(self, model: Model) -> None:
        """Copy the model's weights before its first update, if it is small enough."""
        if self._steps == 0 and isinstance(model, nn.Module):
            tensors = [*model.parameters(), *model.buffers()]
            is_lazy = any(map(nn.parameter.is_lazy, tensors))
            if not is_lazy and sum(tensor.numel() for tensor in tensors) <= MOST_WEIGHTS:
                self._weights = [tensor.detach().clone() for tensor in tensors]

    def add(self, backwards: list[Backward], model: Model, function: LossFunction | None) -> None:
        if not self.wants_more or not isinstance(model, nn.Module):
            self.wants_more = False
            return
        self._model, self._function = model, function
        self._steps += 1
        kept = [[heard for heard in each.passes if heard.arguments] for each in backwards]
        self._first_passes = self._first_passes or [heard for passes in kept for heard in passes]
        found = [
            _examples(passes[0], each.losses) for each, passes in zip(backwards, kept, strict=True) if passes
        ]
        if len(self._found) == len(found) == 1:
            self._is_whole_data = _is_same_batch(found[0], self._found[0])
        if self._is_full:
            self.wants_more = False
            return
        new = [each for each in found if not self._found or self._is_new_and_alike(each)]
        self._found += new[:1] if not self._found else new
        first = self._found[0] if self._found else None
        rows = sum(each.heard.rows for each in self._found)
        size = sum(tensor.numel() * tensor.element_size() for each in self._found for tensor in _inputs(each))
        can_grow = bool(new and first and self.given is None and _can_grow(first, model))
        is_text = first is not None and _token_axis(first) is not None
        ends_epoch = any(each.heard.batch and each.heard.batch.is_last for each in found)
        is_enough = (
            ends_epoch
            or rows >= (ROWS if self._weights else FEWEST_ROWS)
            or size >= MOST_BYTES
            or self._steps >= MOST_STEPS
        )
        self.wants_more = can_grow and not (is_enough or is_text)
        if self._steps == 1 and not self.wants_more:
            self._is_full = first is not None
            # Without a loader, only the next step shows whether this batch is all the data.
            may_be_whole = bool(first and not first.heard.batch and self._weights and self.given is None)
            # The first pass of a loop without an optimizer may have come before anybody listened.
            self.wants_more = may_be_whole or first is None

    def _is_new_and_alike(self, examples: TrainingExamples) -> bool:
        assert self._model
        if _named_batch(examples, self._model):
            return True
        if not _is_plain(examples, self._model) or _layout(examples) != _layout(self._found[0]):
            return False
        return not any(torch.equal(_inputs(examples)[0], _inputs(each)[0]) for each in self._found)

    def take(self) -> FoundProbe | None:
        """Hand over the probe, and let go of the batches.

        Raises NetvizError for given examples that the loop would not feed the model as they are.
        """
        self.wants_more = False
        found, self._found = self._found, []
        weights, self._weights = self._weights, None
        passes, self._first_passes = self._first_passes, []
        first = found[0] if found else None
        if self.given is not None:
            probe = checked_probe(self.given, passes, first.call if first else None)
            if first and not isinstance(self.given, Probe) and (shape := _reconstructed(first)):
                probe = HeardProbe(**vars(as_probe(probe)), reconstructed=shape)
            return FoundProbe(probe, self._loss_fn(first), weights)
        if first is None or self._model is None:
            return None
        probe = _probe(found, self._model) or _tokens_probe(first.heard)
        if probe is None:
            return None
        probe = FirstBatchesProbe(**vars(probe), data_rows=self._data_rows(found))
        is_usual = probe.call is None and probe.kind != "labels"
        return FoundProbe(probe, self._loss_fn(first) if is_usual else None, weights)

    def _data_rows(self, found: list[TrainingExamples]) -> Array | None:
        if self._is_whole_data and not found[0].heard.batch:
            return np.arange(found[0].heard.rows)
        known = [rows for each in found if (rows := _loader_rows(each)) is not None]
        return np.concatenate(known) if len(known) == len(found) else None

    def _loss_fn(self, examples: TrainingExamples | None) -> Callable[..., Any] | None:
        """The training's loss, if it takes the model's output and the targets and nothing else."""
        call = examples.call if examples else None
        if examples is None or call is None or self._function is None or self._function.code is not call.code:
            return None
        scores, output = call.arguments[0], examples.heard.output
        if len(call.arguments) != 2 or output is None or scores.shape != output.shape:
            return None
        if call.again is None or relation(scores, output) != "same":
            return None
        if not self._function.sums:
            return call.again
        if self.given is not None and not examples.heard.batch:
            return None  # without a loader the training's curve is the sum, which the probe's would not match
        summed = call.again if call.terms is None else partial(call.again, reduction="sum")
        return update_wrapper(partial(_per_example, summed), call.again)


def _per_example(summed: Callable[..., Any], outputs: Tensor, targets: Tensor) -> Tensor:
    """A loss that adds up its examples, as their mean. The formulas in `maths` are such means."""
    return next(tensors_in(summed(outputs, targets))) / len(outputs)


def _examples(heard: Pass, losses: list[LossCall]) -> TrainingExamples:
    """A pass's examples, with the first loss that compares its output with a target for each row or value."""
    for call in (call for call in losses if call in heard.losses):
        tensors = [arg for arg in call.arguments if isinstance(arg, Tensor) and arg.ndim]
        if len(tensors) == 2 and relation(tensors[0], heard.output):
            if call.answers and not (call.answers.wanted == UNCLEAR).any():
                return TrainingExamples(heard, call, call.answers.wanted)
            is_for_values = (
                not call.answers and tensors[1].is_floating_point() and tensors[1].shape == tensors[0].shape
            )
            if is_for_values and relation(tensors[0], heard.output) == "same":
                return TrainingExamples(heard, call, tensors[1].clone())
    return TrainingExamples(heard, None, heard.targets)


def _inputs(examples: TrainingExamples) -> list[Tensor]:
    return list(tensors_in(examples.heard.arguments))


def _is_same_batch(later: TrainingExamples, first: TrainingExamples) -> bool:
    pairs = zip(_inputs(later)[:1], _inputs(first)[:1], strict=False)
    return later.heard.is_repeat or any(has_same_values(*pair) for pair in pairs)


def _loader_rows(examples: TrainingExamples) -> Array | None:
    """The examples' rows in their loader's data set, unless their order may have changed on the way."""
    heard, batch = examples.heard, examples.heard.batch
    if batch is None or batch.indices is None or not batch.is_stacked:
        return None
    tensors = tensors_in((heard.arguments, examples.targets))
    is_in_order = any(target_place(heard, tensor) is not None for tensor in tensors)
    return batch.rows.in_data(np.array(batch.indices)) if is_in_order else None


def _reconstructed(examples: TrainingExamples) -> tuple[int, ...] | None:
    """The shape of one target, if the targets are the model's only input, as an autoencoder's are."""
    inputs, targets = _inputs(examples), examples.targets
    if targets is None or len(inputs) != 1 or not _is_like_input(examples):
        return None
    if inputs[0].layout != torch.strided or (targets.numel(), len(targets)) != (
        inputs[0].numel(),
        len(inputs[0]),
    ):
        return None
    # Targets that were read from a written-out squared error have been rounded.
    wanted, given = (tensor.flatten().cpu().float() for tensor in (targets, inputs[0]))
    are_inputs = torch.allclose(wanted, given, atol=1e-5)
    return tuple(targets.shape[1:]) if are_inputs else None


def _is_like_input(examples: TrainingExamples) -> bool:
    """Whether the output is as large as the first input, and more than a point in a plane."""
    heard = examples.heard
    return heard.output is not None and heard.output.numel() == prod(heard.shape) > PLANE_INPUTS * heard.rows


def _layout(examples: TrainingExamples) -> object:
    return [(tensor.shape[1:], tensor.dtype) for tensor in _inputs(examples)], examples.targets is None


def _is_plain(examples: TrainingExamples, model: nn.Module) -> bool:
    """Whether the model gets nothing but tensors, each with a row for each row of its output."""
    heard = examples.heard
    assert heard.arguments
    args, keywords = heard.arguments
    given = [arg for arg in args if arg is not None]
    if heard.module is not model or keywords or heard.output is None or not given:
        return False
    if args[len(given) - 1] is None:  # a None stands before one of the tensors
        return False
    return all(
        isinstance(t, Tensor) and t.layout == torch.strided and t.shape[:1] == (heard.rows,)
        for t in (*given, heard.output)
    )


def _named_batch(examples: TrainingExamples, model: nn.Module) -> dict[str, Tensor] | None:
    """The pass's tensors by keyword, if the model takes its batch as Hugging Face's models do."""
    assert examples.heard.arguments
    args, keywords = examples.heard.arguments
    if examples.heard.module is not model or args or "labels" not in keywords:
        return None
    return {key: value for key, value in keywords.items() if isinstance(value, Tensor) and value.ndim}


def _can_grow(first: TrainingExamples, model: nn.Module) -> bool:
    named = _named_batch(first, model)
    if named:
        return "labels" in named and named["labels"].ndim == 1
    return _is_plain(first, model)


def _token_axis(examples: TrainingExamples) -> int | None:
    """For a language model, the axis of its examples. Along the other, each target is the next token."""
    tokens, targets = next(iter(_inputs(examples)), None), examples.targets
    if tokens is None or targets is None or tokens.ndim != 2 or tokens.is_floating_point():
        return None
    if tokens.numel() != targets.numel() or min(tokens.shape) < 1:
        return None
    targets = targets.reshape(tokens.shape)
    for axis, (given, wanted) in enumerate([(tokens, targets), (tokens.T, targets.T)]):
        if given.shape[1] > 1 and ((given[:, 1:] == wanted[:, :-1]) | (wanted[:, :-1] == IGNORED)).all():
            return axis
    return None


def _probe(found: list[TrainingExamples], model: nn.Module) -> Probe | None:
    first, heard = found[0], found[0].heard
    assert heard.arguments
    args, keywords = heard.arguments
    if heard.output is None or heard.module is None:
        return None
    if named := _named_batch(first, model):  # each batch may be padded to a length of its own
        return Probe(
            named if len(found) == 1 else [_named_batch(each, model) for each in found], held_out=False
        )
    axis = _token_axis(first)
    if not _is_plain(first, model) or axis == 1:
        if first.targets is None or (axis is None and len(first.targets) != len(heard.output)):
            return None
        targets = first.targets if axis is None else first.targets.reshape(heard.shape)
        replay = partial(_replay, heard.module, time_first=axis == 1)
        return _described(Probe((args, keywords, targets), call=replay, held_out=False), first)
    inputs = tuple(torch.cat(column) for column in zip(*map(_inputs, found), strict=True))
    rows = len(inputs[0])
    if shape := _reconstructed(first):
        return _described(HeardProbe(inputs[0], _classes(found), held_out=False, reconstructed=shape), first)
    if first.targets is None:
        is_plane = inputs[0].is_floating_point() and inputs[0][0].numel() <= PLANE_INPUTS
        if len(inputs) == 1 and (_is_like_input(first) or is_plane):
            return Probe(inputs[0], _classes(found), held_out=False)
        return None
    if first.targets.numel() % heard.rows:
        return None
    targets = torch.cat([each.targets for each in found if each.targets is not None])
    targets = targets if len(targets) == rows else targets.reshape(rows, -1)
    return _described(Probe(inputs[0] if len(inputs) == 1 else inputs, targets, held_out=False), first)


def _classes(found: list[TrainingExamples]) -> Tensor | None:
    """The classes in an autoencoder's batches, if there are any, with which to colour its examples."""
    lasts = [each.heard.batch.tensors[-1] for each in found if each.heard.batch]
    is_echo = len(lasts) == len(found) and found[0].heard.shape[1:] not in ((), (1,), (2,))
    are_classes = all(last.ndim == 1 and not last.is_floating_point() for last in lasts)
    return torch.cat(lasts) if is_echo and are_classes else None


def _described(probe: Probe, examples: TrainingExamples) -> Probe:
    """The probe, with the kind of outputs that the loss has shown the model to give."""
    call, heard = examples.call, examples.heard
    if call is None or call.answers is None:
        return replace(probe, kind="values")
    scores = next(tensors_in(call.arguments))
    if call.answers.kind == "bits":
        is_same = relation(scores, heard.output) == "same"
        return replace(probe, kind="bits", threshold=call.answers.threshold if is_same else 0.0)
    count = scores.shape[min(1, scores.ndim - 1)]
    has_ignored = bool((call.answers.wanted == IGNORED).any())
    is_few = call.answers.kind == "classes" and count <= MOST_CLASSES and not has_ignored
    names = class_names(heard.batch.rows.data, heard.module, count) if heard.batch else None
    return replace(probe, kind="classes" if is_few else "labels", output_names=names)


def _replay(module: nn.Module, _: nn.Module, batch: Any, *, time_first: bool) -> tuple[Tensor, Tensor]:
    """Repeat the call as it was heard. A language model's scores get its tokens' shape, examples first."""
    args, keywords, targets = batch
    output = _output_of(module, args, keywords)
    if targets.ndim == 2 and output.ndim == 2 and len(output) == targets.numel():
        output = output.reshape(*targets.shape, -1)
    return (output.transpose(0, 1), targets.T) if time_first else (output, targets)


def _tokens_probe(heard: Pass) -> Probe | None:
    """An unscored probe for a model of tokens, so that one can still look inside it.

    It repeats the first call whole, as the loss may slice the outputs, or hold the last layer.
    """
    shapes = [
        tensor.shape
        for tensor in tensors_in(heard.arguments)
        if tensor.ndim == 2 and not tensor.is_floating_point()
    ]
    if not shapes or heard.module is None or heard.output is None:
        return None
    # The examples lie along the axis on which all sequences agree, and which is as long as the batch.
    batch = len(heard.batch.indices) if heard.batch and heard.batch.indices else None
    lengths = [
        {shape[axis] for shape in (*shapes, heard.output.shape[:2]) if len(shape) > axis} for axis in (0, 1)
    ]
    axes = [axis for axis, found in enumerate(lengths) if len(found) == 1 and batch in (None, *found)]
    if not axes:
        return None
    call = partial(_first_outputs, heard.module, axes[0])
    return Probe(iter([heard.arguments]), call=call, kind="values", held_out=False)


def _first_outputs(module: nn.Module, axis: int, _: nn.Module, batch: Any) -> tuple[Tensor, None]:
    args, keywords = batch
    output = _output_of(module, args, keywords)
    return output.movedim(axis, 0).reshape(output.shape[axis], -1)[:, :KEPT_OUTPUTS], None


def _output_of(module: nn.Module, args: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor:
    """Call a module, and return the first of its outputs that has rows."""
    return next(tensor for tensor in tensors_in(module(*args, **keywords)) if tensor.ndim)
