"""Logged values that are still on a device, and are fetched from it in batches."""

from time import monotonic

import torch
from torch import Tensor

from netviz.recording.listening.cuda_graphs import between_captures, capturing
from netviz.recording.logbook import Fetched, Logbook, Point
from netviz.recording.tensors import fetch


class TensorLogbook(Logbook):
    """A logbook that also takes tensors."""

    tensor_type = Tensor

    def _set_aside(self, value: Tensor) -> Tensor | None:
        if capturing():
            return None
        if not self._devices:
            self._oldest = monotonic()
        self._devices.add("cuda" if value.is_cuda else value.device.type)
        return value.detach().clone()  # the loop may overwrite its own, as a CUDA graph does

    def _send_stalled(self) -> None:
        with between_captures():
            self.send()

    def _fetch(self, points: list[Point]) -> Fetched:
        groups: dict[tuple[torch.device, torch.dtype], dict[int, Tensor]] = {}
        for n, (_, _, value) in enumerate(points):
            if isinstance(value, Tensor):
                group = groups.setdefault((value.device, value.dtype), {})
                group[n] = value.reshape(()) if value.ndim else value
        return [(list(group), fetch(torch.stack(list(group.values())))) for group in groups.values()]
