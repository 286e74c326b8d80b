"""Finding the trainings that have no optimizer, and so show themselves only by a backward pass."""

from collections.abc import Callable
from types import FrameType

import torch
from torch import Tensor, nn

from netviz.basics.console import tell_terminal
from netviz.recording.habits.loss import reaches, trained_tensors
from netviz.recording.listening.batches import LatestBatches
from netviz.recording.listening.calls import Ear
from netviz.recording.listening.events import is_real
from netviz.recording.listening.passes import MODULE_CALL
from netviz.recording.model.models import Model, unwrap
from netviz.recording.process import in_isolation
from netviz.recording.tensors import tensors_in
from netviz.sources.script.discovery import name_of
from netviz.sources.script.waiting import Newcomer

MOST_TRAININGS = 16
"""A loop that makes its tensors anew would begin one at every step."""


class TrainingsByHand:
    """A listener for each backward pass that reaches only new tensors.

    By then the forward pass is over. So loaders are heard from the start, and so is the first module to be
    called with gradients, in case it is the one that trains.
    """

    def __init__(self, known: Callable[[], set[int]], begins: Callable[[list[Tensor]], None]) -> None:
        """Start listening. `begins` gets a training's tensors, the earliest first, unless one is `known`."""
        self._known, self._begins = known, begins
        self._count = 0
        self._likely: Newcomer | None = None
        self._batches = LatestBatches()
        self._first_call = Ear(MODULE_CALL, self._module_is_called)
        self._ears = [
            Ear(torch.autograd.backward, self._backward_starts),
            *self._batches.listen(lambda: not in_isolation()),
        ]

    def _module_is_called(self, frame: FrameType) -> None:
        module = unwrap(frame.f_locals["self"])
        if torch.is_grad_enabled() and is_real() and any(t.requires_grad for t in module.parameters()):
            self._first_call.stop()
            self._likely = self._listen_to(module)

    def _listen_to(self, model: Model) -> Newcomer:
        newcomer = Newcomer(name_of(model), model)
        newcomer.hearing.listener.batches.take_over(self._batches)
        return newcomer

    def _backward_starts(self, frame: FrameType) -> None:
        losses = list(tensors_in(frame.f_locals["tensors"]))
        if in_isolation() or not is_real() or reaches(losses, self._known()):
            return
        self._count += 1
        if self._count > MOST_TRAININGS:
            self.stop()
            tell_terminal(f"netviz looks for no more than {MOST_TRAININGS} trainings without an optimizer.")
        elif tensors := trained_tensors(losses):
            self._first_call.stop()
            self._begins(tensors[::-1])
            self._drop_likely()

    def take(self, model: Model) -> Newcomer:
        """The model that trains, with what has been heard of it."""
        if self._likely and self._likely.model is model:
            found, self._likely = self._likely, None
            return found
        # A module that was heard too late would take the last pass's batch for the next one's.
        return Newcomer(name_of(model), model) if isinstance(model, nn.Module) else self._listen_to(model)

    def _drop_likely(self) -> None:
        if self._likely:
            self._likely.stop()
            self._likely = None

    def stop(self) -> None:
        for ear in (self._first_call, *self._ears):
            ear.stop()
        self._drop_likely()
        self._batches = LatestBatches()
