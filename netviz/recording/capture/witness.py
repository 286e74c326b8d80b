"""Telling whether a model's weights are still those that its last step left."""

from collections import deque

import torch
from torch import Tensor

SAMPLE_ROWS, PAUSES = 4, 32


class Witness:
    """Torch counts each tensor's changes in place, but not those made through `.data`, as averaged weights
    are swapped in. Those show in a few values of a small tensor that is trained."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors
        trained = [t for t in tensors if t.requires_grad and t.ndim and t.numel() and not t.is_sparse]
        self._watched = min(trained, key=Tensor.numel, default=torch.zeros(1, device="cpu"))
        self._rows = min(SAMPLE_ROWS, len(self._watched))
        self._pauses: deque[tuple[Tensor, Tensor]] = deque(maxlen=PAUSES)
        self.note()

    def note(self) -> None:
        """Remember the weights as a step has left them, without waiting for their device."""
        self._versions, self._noted = [tensor._version for tensor in self._tensors], self._sample()

    def note_pause(self) -> None:
        """Just before a step, to learn if the loop itself edits weights between steps, as by clipping."""
        self._pauses.append((self._noted, self._sample()))

    def agrees(self) -> bool:
        if self._versions != [tensor._version for tensor in self._tensors]:
            return False
        return _same(self._noted, self._sample()) or not all(_same(*pause) for pause in self._pauses)

    def _sample(self) -> Tensor:
        return self._watched.data.narrow_copy(0, 0, self._rows)


def _same(a: Tensor, b: Tensor) -> bool:
    return a.dtype == b.dtype and torch.allclose(a.cpu(), b.cpu(), rtol=0, atol=0, equal_nan=True)
