"""Giving a batch to a model: as the probe's `call` says, or else in the first usual way that works."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.recording.listening.events import outputs_in
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation
from netviz.recording.probe.examples import WithTargets
from netviz.recording.probe.probe import HOW_TO_CALL, HeardProbe, Probe
from netviz.recording.tensors import (
    is_out_of_memory,
    logits_or_all,
    map_tensors,
    named_tensors,
    tensors_in,
    widened,
)

TARGET_KEYS = ("labels", "label", "targets", "target", "y")


class Answer(NamedTuple):
    """What a model made of one batch."""

    outputs: Any
    targets: Any

    @property
    def scores(self) -> Any:
        return logits_or_all(self.outputs)

    @property
    def own_loss(self) -> Tensor | None:
        loss = self.outputs.get("loss") if isinstance(self.outputs, Mapping) else None
        return loss if isinstance(loss, Tensor) and self.scores is not self.outputs else None


class Prepared(NamedTuple):
    """A batch as the model takes it."""

    inputs: Any
    """A tensor, a tuple of positional arguments or a dict of keywords."""
    targets: Any
    groups: Any = None
    """Labels that came with the batch and are not the model's targets."""


@dataclass(frozen=True)
class UserCall:
    """The probe's own `call`."""

    model: nn.Module
    call: Callable[[Any, Any], Any]

    def prepare(self, batch: Any) -> Any:
        return batch

    def __call__(self, batch: Any, copier: Copier) -> Answer:
        result = copier.callable(self.call)(self.model, copier(batch))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise NetvizError(f"call must return (outputs, targets), not a {type(result).__name__}")
        return _answer(*result)

    def tokens(self, batch: Any) -> Tensor | None:
        return next((tensor for name, tensor in named_tensors(batch) if name == "input_ids"), None)


@dataclass(frozen=True)
class UsualCall:
    """One guess at how a loop passes a batch to its model."""

    model: nn.Module
    pick: Callable[[Any, Any], tuple[Any, Any]]
    """From the batch's inputs and targets by convention, those that are used."""
    flatten: bool = False
    labels: bool = False
    """The model gets the targets too, as Hugging Face's do for their own loss and their decoder."""
    lengths: bool = False
    """Vectors of whole numbers stay on the host, where packing a sequence needs its lengths."""
    reconstructed: tuple[int, ...] | None = None
    """The targets are the inputs, each in this shape."""
    place: int | None = None
    """Of the only output that counts."""

    def prepare(self, batch: Any) -> Prepared:
        inputs, targets = self.pick(*_split(batch))
        if self.flatten:
            inputs = map_tensors(lambda tensor: tensor.flatten(1), inputs)
        moved = self._moved(Prepared(inputs, targets))
        if self.reconstructed is None:
            return moved
        originals = next(tensors_in(moved.inputs))
        return Prepared(moved.inputs, originals.reshape(-1, *self.reconstructed), groups=moved.targets)

    def __call__(self, batch: Prepared, copier: Copier) -> Answer:
        inputs, targets = copier(self._moved(batch)[:2])
        args: tuple[Any, ...] = ()
        keywords: dict[str, Any] = {}
        if isinstance(inputs, Mapping):
            keywords = dict(inputs)
        else:
            args = inputs if isinstance(inputs, tuple) else (inputs,)
        if self.labels:
            keywords["labels"] = targets
        result = self.model(*args, **keywords)
        return _answer(result if self.place is None else outputs_in(result)[self.place], targets)

    def tokens(self, batch: Prepared) -> Tensor | None:
        if _is_encoder_decoder(self.model):
            return None
        if isinstance(batch.inputs, Mapping):
            return batch.inputs.get("input_ids")
        return next(tensors_in(batch.inputs), None) if _takes_labels(self.model) else None

    def _moved(self, batch: Prepared) -> Prepared:
        """The batch on the model's device, with real inputs in the model's precision."""
        like = next(self.model.parameters())

        def as_input(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                return tensor.to(like.device, like.dtype if like.is_floating_point() else None)
            return tensor if self.lengths and tensor.ndim == 1 else tensor.to(like.device)

        def as_target(tensor: Tensor) -> Tensor:
            # NumPy's numbers are float64, which Apple's GPU lacks.
            narrow = tensor.dtype == torch.float64 and like.dtype != torch.float64 and not like.is_cpu
            return (tensor.float() if narrow else tensor).to(like.device)

        return Prepared(map_tensors(as_input, batch.inputs), map_tensors(as_target, batch.targets))


type Caller = UserCall | UsualCall


def _answer(outputs: Any, targets: Any) -> Answer:
    if next(tensors_in(outputs), None) is None:
        raise NetvizError(f"it returns no tensor, but a {type(outputs).__name__}")
    return Answer(widened(outputs) if isinstance(outputs, Tensor) else map_tensors(widened, outputs), targets)


def find_caller(model: nn.Module, probe: Probe, batch: Any, isolation: Isolation, own_loss: bool) -> Caller:
    """The first way in which the model takes this batch. `own_loss` asks for the model's, if it has one."""
    errors: list[Exception] = []

    def works(caller: Caller) -> bool:
        try:
            prepared = caller.prepare(batch)
            isolation.run(lambda copier: caller(prepared, copier))
        except Exception as error:
            errors.append(error)
            return False
        return True

    call = probe.call
    heard = probe if isinstance(probe, HeardProbe) else HeardProbe(None)
    groups: Iterable[list[Caller]] = (
        [[UserCall(model, call)]] if call else _guesses(model, batch, own_loss, heard)
    )
    for rivals in groups:
        working = list(filter(works, rivals))
        if len(working) == 1:
            return working[0]
    if is_out_of_memory(errors[0]):  # calling it in another way would not help
        raise errors[0]
    reason = f"{str(errors[0]).rstrip('.')} ({type(errors[0]).__name__})"
    cause = "The probe's call fails" if call else "The model cannot take the probe's inputs"
    raise NetvizError(f"{cause}: {reason}. {HOW_TO_CALL}") from errors[0]


def _guesses(model: nn.Module, batch: Any, own_loss: bool, heard: HeardProbe) -> Iterator[list[Caller]]:
    """Groups of rival guesses. If two of one group work, neither can be trusted."""
    inputs, targets = _split(batch)
    picks: list[list[Callable[[Any, Any], tuple[Any, Any]]]] = [[lambda x, y: (x, y)]]
    if isinstance(inputs, Mapping):
        names = [name for name in inputs if name in _arguments(model)]
        if 0 < len(names) < len(inputs):
            picks.append([lambda x, y: ({name: x[name] for name in names}, y)])
        picks.append([lambda x, y: ((x,), y)])
        picks.append([_only(name) for name in inputs])
    elif isinstance(batch, list | tuple) and len(batch) > 2:  # after the targets, an index or a file's name
        picks.append([lambda x, _: x[:2]])
    labelled = isinstance(targets, Tensor) and _takes_labels(model)
    forms = [{}, {"flatten": True}]
    if not next(model.parameters()).is_cpu:
        forms.append({"lengths": True})
    for form in forms:
        for group in picks:
            guesses = [
                UsualCall(model, pick, reconstructed=heard.reconstructed, place=heard.place, **form)
                for pick in group
            ]
            if labelled and (own_loss or _is_encoder_decoder(model)):
                yield [replace(guess, labels=True) for guess in guesses]
            yield [*guesses]


def _only(name: str) -> Callable[[Any, Any], tuple[Any, Any]]:
    return lambda inputs, targets: (inputs[name], targets)


def _split(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, WithTargets):
        return _split(batch.batch)[0], batch.targets
    if isinstance(batch, Mapping):
        key = next((key for key in TARGET_KEYS if key in batch), None)
        inputs = {name: value for name, value in batch.items() if name != key and isinstance(value, Tensor)}
        return inputs, batch.get(key)
    if not isinstance(batch, list | tuple):
        return batch, None
    if len(batch) > 2:
        return tuple(batch[:-1]), batch[-1]
    first = tuple(batch[0]) if isinstance(batch[0], list) else batch[0]
    return first, batch[1] if len(batch) == 2 else None


def _arguments(model: nn.Module) -> set[str]:
    return set(inspect.signature(model.forward).parameters)


def _takes_labels(model: nn.Module) -> bool:
    """Whether it takes labels by Hugging Face's convention. Any other model may use them to cheat."""
    return hasattr(getattr(model, "config", None), "model_type") and "labels" in _arguments(model)


def _is_encoder_decoder(model: nn.Module) -> bool:
    return bool(getattr(getattr(model, "config", None), "is_encoder_decoder", False))
