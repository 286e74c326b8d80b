"""The recorders of one script: one for each model that an optimizer is made for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from netviz.console import tell
from netviz.recording.capture.optimizers import tensor_ids
from netviz.recording.habits import backward
from netviz.recording.habits.loss import trained_tensors
from netviz.recording.model.models import parameters
from netviz.recording.process import in_isolation
from netviz.recording.recorder import TorchRecorder
from netviz.recording.torch_private import uncompiled
from netviz.runfile.loading import last_step
from netviz.sources.script import discovery
from netviz.words import counted


@dataclass(eq=False)
class ScriptModel:
    """One model of the script, and its recorder."""

    name: str
    tensors: list[Tensor]
    recorder: TorchRecorder
    loss_names: WeakKeyDictionary[Optimizer, str] = field(default_factory=WeakKeyDictionary)
    logged: object = None
    """The backward passes whose loss it has."""


class Session:
    """What listens to torch while the script runs."""

    def __init__(self, folder: Path, path: Path, command: str, overwrite: bool) -> None:
        self._folder = folder
        self._path, self._command, self._overwrite = folder / path, command, overwrite
        self._models: list[ScriptModel] = []
        self._owners: WeakKeyDictionary[Optimizer, ScriptModel] = WeakKeyDictionary()
        self._losses: list[Tensor] = []
        self._spent = self._stepping = False
        self._unscaled: list[Tensor] = []
        self._unprobed: list[TorchRecorder] = []
        self._by_hand: ScriptModel | None = None
        self._may_be_by_hand = True
        backward.listen(self._before_backward)
        _after(Optimizer, "__init__", lambda optimizer, *_: self._adopt(optimizer))
        _after(torch.amp.GradScaler, "scale", lambda _, *args: self._note_unscaled(*args))
        _after(torch.amp.GradScaler, "update", lambda *_: setattr(self, "_spent", True))

    def _adopt(self, optimizer: Optimizer) -> None:
        ids, self._by_hand, self._may_be_by_hand = tensor_ids(optimizer), None, False
        owner = next((model for model in self._models if not ids.isdisjoint(map(id, model.tensors))), None)
        if owner is None:
            try:
                owner = self._record([t for group in optimizer.param_groups for t in group["params"]])
            except Exception as error:
                tell(f"netviz cannot record this optimizer's model. {error}")
                return
        self._owners[optimizer] = owner

    def _record(self, tensors: list[Tensor]) -> ScriptModel:
        model = discovery.model_of(tensors)
        name, taken = discovery.name_of(model), {each.recorder.path for each in self._models}
        stem = f"{self._path.stem}-{name}"
        stems = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        path = next(p for p in map(self._path.with_stem, stems) if p not in taken) if taken else self._path
        recorder = TorchRecorder(
            model, path=path, config={"command": self._command}, overwrite=self._overwrite
        )
        if not self._models:  # after the recorder's own hooks, so that a step is counted before it is logged
            register_optimizer_step_pre_hook(lambda optimizer, *_: uncompiled(self._before_step))
            register_optimizer_step_post_hook(lambda optimizer, *_: uncompiled(self._after_step, optimizer))
        recorder.closes_at_exit = False
        self._models.append(ScriptModel(name, parameters(model), recorder))
        self._unprobed.append(recorder)
        return self._models[-1]

    def _note_unscaled(self, loss: object = None) -> None:
        self._unscaled = [loss.detach()] if isinstance(loss, Tensor) else []

    def _before_backward(self, losses: list[Tensor]) -> None:
        if self._may_be_by_hand:  # no optimizer has been made
            self._may_be_by_hand, self._by_hand = False, self._record(trained_tensors(losses))
        if self._by_hand:
            self._by_hand.recorder.log(loss=losses[0] if losses[0].numel() == 1 else None)
            return
        if self._spent:
            self._losses, self._spent = [], False
        if not (self._stepping and self._losses):  # a closure's later calls are at other weights
            self._losses += self._unscaled or [loss.detach() for loss in losses if loss.numel() == 1]
        self._unscaled = []
        while self._unprobed:
            recorder = self._unprobed.pop()
            if (examples := discovery.held_out_examples()) is not None:
                recorder.offer_probe(examples, discovery.only_loss())

    def _before_step(self) -> None:
        self._stepping = True

    def _after_step(self, optimizer: Optimizer) -> None:
        self._stepping, self._spent, model = False, True, self._owners.get(optimizer)
        if model and self._losses and model.logged is not self._losses:
            names, model.logged = model.loss_names, self._losses
            name = names.setdefault(
                optimizer, f"loss_{len(names) + 1}" if self._shares(model, optimizer) else "loss"
            )
            with suppress(RuntimeError):  # losses on several devices
                model.recorder.log({name: sum(self._losses[1:], self._losses[0])})

    def _shares(self, model: ScriptModel, optimizer: Optimizer) -> bool:
        """Whether another optimizer trains another part of the model."""
        return any(tensor_ids(optimizer).isdisjoint(tensor_ids(other)) for other in model.loss_names)

    def finish(self, interrupted: bool) -> str:
        """Close the runs, and say what they hold. A model that never trained leaves things as they were."""
        lines = []
        for model in self._models:
            if model.recorder.steps:
                model.recorder.close(interrupted=interrupted)
                lines.append(self._outcome(model))
            else:
                model.recorder.discard()
        self._models.clear()
        self._owners.clear()
        return "\n".join(lines)

    def _outcome(self, model: ScriptModel) -> str:
        path, steps = model.recorder.path, model.recorder.steps
        shown = path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
        written = last_step(path)
        if written is None:
            return f"netviz could not write {shown}."
        if written < steps:
            return f"netviz wrote {shown}: {model.name}, but only up to step {written:,} of {steps:,}."
        return f"netviz wrote {shown}: {model.name}, {counted(steps, 'step')}."


def _after(owner: type, name: str, then: Callable[..., None]) -> None:
    """Have a method call `then` with its positional arguments. That must never disturb the script."""
    method = getattr(owner, name)

    @wraps(method)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        result = method(*args, **keywords)
        if not in_isolation():
            with suppress(Exception):
                uncompiled(then, *args)
        return result

    setattr(owner, name, wrapper)
