"""Finding a training that has no optimizer, and so shows itself only by its backward pass."""

from collections.abc import Callable
from types import FrameType

import torch
from torch import Tensor, nn

from netviz.recording.habits.loss import trained_tensors
from netviz.recording.listening.batches import LatestBatches
from netviz.recording.listening.calls import Ear
from netviz.recording.listening.events import is_real
from netviz.recording.listening.passes import MODULE_CALL
from netviz.recording.model.models import Model, unwrap
from netviz.recording.tensors import tensors_in
from netviz.sources.script.discovery import name_of
from netviz.sources.script.waiting import Newcomer


class TrainingByHand:
    """A listener for the script's first backward pass.

    By then the forward pass is over. So loaders are heard from the start, and so is the first module to be
    called with gradients, in case it is the one that trains.
    """

    def __init__(self, trains: Callable[[list[Tensor]], None]) -> None:
        """Start listening. `trains` gets the tensors that the backward pass reaches, the earliest first."""
        self._trains = trains
        self._likely: Newcomer | None = None
        self._batches = LatestBatches()
        self._until_a_call = [Ear(MODULE_CALL, self._module_is_called), *self._batches.listen(lambda: True)]
        self._first_backward = Ear(torch.autograd.backward, started=self._backward_starts)

    def _module_is_called(self, frame: FrameType) -> None:
        module = unwrap(frame.f_locals["self"])
        if torch.is_grad_enabled() and is_real() and any(t.requires_grad for t in module.parameters()):
            self._likely = self._listen_to(module)

    def _listen_to(self, model: Model) -> Newcomer:
        newcomer = Newcomer(name_of(model), model)
        newcomer.hearing.listener.batches.take_over(self._batches)
        self._stop_waiting()
        return newcomer

    def _stop_waiting(self) -> None:
        self._batches = LatestBatches()
        for ear in self._until_a_call:
            ear.stop()

    def _backward_starts(self, frame: FrameType) -> None:
        try:
            if tensors := trained_tensors(list(tensors_in(frame.f_locals["tensors"]))):
                self._trains(tensors[::-1])
        finally:
            self.stop()

    def take(self, model: Model) -> Newcomer:
        """The model that trains, with what has been heard of it."""
        if self._likely and self._likely.model is model:
            found, self._likely = self._likely, None
            return found
        # A module that was heard too late would take the last pass's batch for the next one's.
        return Newcomer(name_of(model), model) if isinstance(model, nn.Module) else self._listen_to(model)

    def stop(self) -> None:
        self._stop_waiting()
        self._first_backward.stop()
        if self._likely:
            self._likely.stop()
            self._likely = None
