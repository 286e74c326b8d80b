"""Checking one step of the loop closely now and then: often at first, and ever more rarely."""

from collections.abc import Callable
from types import FrameType
from typing import Any
from weakref import ref

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from netviz.basics.arrays import Array
from netviz.recording.capture.optimizers import OptimizerRounds, tensor_ids
from netviz.recording.habits.loss import read_loss
from netviz.recording.habits.modes import Modes
from netviz.recording.listening.calls import Ear
from netviz.recording.listening.events import is_real
from netviz.recording.model.models import Model, parameters
from netviz.recording.process import in_isolation
from netviz.recording.recording import Recording
from netviz.recording.tensors import fetch, tensors_in
from netviz.runfile.header import LossFacts
from netviz.runfile.series import HABITS, LOOK_STEPS, ROLES
from netviz.runfile.writing.records import Record, Rows

GROWTH = 4
"""Checks are a quarter of the run so far apart."""
MOST_PASSES, LOSS_STEPS, MOST_NAMED = 16, 2, 20


class SpotCheck:
    """The backward passes from one update of an optimizer to its next."""

    def __init__(self, step: int, optimizer: Optimizer | None, witness: Tensor | None) -> None:
        """Begin after an update. The `witness` stands for all that the optimizer holds."""
        self.step, self.optimizer, self._witness = step, ref(optimizer) if optimizer else None, witness
        self._gradient = None if witness is None else witness.grad
        self._stale: list[Callable[[], Array]] = []
        self.passes = 0
        self.left_off: list[str] | None = None

    def before_backward(self) -> None:
        self.passes += 1
        if self._gradient is not None and self._holds_it():
            self._stale.append(fetch(torch.any(self._gradient)))

    def _holds_it(self) -> bool:
        return self._witness is not None and self._witness.grad is self._gradient

    def carried_over(self) -> Callable[[], float]:
        """Whether the old gradient was there at every backward pass and at the update: 1, 0 or NaN."""
        if self._witness is None or not self.passes:
            return lambda: np.nan
        stale, held = self._stale, len(self._stale) == self.passes and self._holds_it()
        return lambda: float(held and all(found() for found in stale))


class SpotChecks:
    """All the spot checks of one loop."""

    def __init__(
        self, model: Model, rounds: OptimizerRounds, step: int, on_loss: Callable[[list[Tensor]], None]
    ) -> None:
        """Begin at this step. `on_loss` gets the losses of the first steps."""
        self._model, self._rounds, self._first, self._on_loss = model, rounds, step, on_loss
        self._modes = Modes(model)
        self._loss: LossFacts | None = None
        self._written: dict[str, Any] = {}
        self.due = step + 1
        self._check: SpotCheck | None = SpotCheck(step, None, None)
        self._ear = Ear(torch.autograd.backward, started=self._before_backward)

    def _before_backward(self, frame: FrameType) -> None:
        check = self._check
        if check is None or in_isolation() or not is_real():
            return
        if check.passes + 1 >= MOST_PASSES:  # this loop may be over, and these passes another's
            self._ear.stop()
        check.left_off = self._modes.left_off()
        check.before_backward()
        if check.step - self._first < LOSS_STEPS:
            losses = list(tensors_in(frame.f_locals["tensors"]))
            self._loss = read_loss(losses, set(map(id, parameters(self._model))), self._loss)
            if self._loss:
                self._on_loss(losses)

    def after_update(self, step: int, optimizer: Optimizer | None, recording: Recording) -> None:
        """End the check that is open, and begin the next when it is due.

        Called from step `due` on. Without an optimizer, the loop has updated the weights itself.
        """
        if check := self._check:
            own = check.optimizer is None or check.optimizer() is optimizer
            if not own and step == check.step + 1:
                return
            self.stop()
            self._write(step, check if own else None, recording)
            self.due = step + (step - self._first) // GROWTH
        if step >= self.due:
            self._check, self.due = SpotCheck(step, optimizer, self._witness(optimizer)), step + 1
            self._ear = Ear(torch.autograd.backward, started=self._before_backward)

    def stop(self) -> None:
        self._ear.stop()
        self._check = None

    def _witness(self, optimizer: Optimizer | None) -> Tensor | None:
        held = [t for group in optimizer.param_groups for t in group["params"]] if optimizer else None
        learning = [t for t in held or parameters(self._model) if t.requires_grad and t.is_leaf]
        dense = [t for t in learning if t.grad is not None and not t.grad.is_sparse]
        return min((dense or learning)[-2:], key=Tensor.numel, default=None)

    def _write(self, step: int, check: SpotCheck | None, recording: Recording) -> None:
        model = recording.model
        assert model
        optimizers = list(self._rounds.known)
        roles = model.roles(frozenset().union(*map(tensor_ids, optimizers)))
        carried = check.carried_over() if check else lambda: np.nan
        left_off = check.left_off if check else None
        changes: dict[str, Any] = {"loss_facts": self._loss}
        if left_off:
            changes["left_off"] = tuple(left_off[:MOST_NAMED])
        changes = {key: value for key, value in changes.items() if value != self._written.get(key)}
        self._written |= changes
        facts = np.nan if left_off is None else len(left_off), len(optimizers)

        def record() -> Record:
            rows: Rows = {
                LOOK_STEPS: np.array(step),
                HABITS: np.array([carried(), *facts], np.float32),
                ROLES: roles,
            }
            return Record({table: row[None] for table, row in rows.items()}, changes=changes)

        recording.writer.add(record)
