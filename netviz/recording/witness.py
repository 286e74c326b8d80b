"""Telling whether a model's weights are still those that its last step left."""

import torch
from torch import Tensor

SAMPLE_ROWS = 4


class Witness:
    """Torch counts each tensor's changes in place, but not those made through `.data`, as averaged weights
    are swapped in. Those show in a few values of a small tensor that is trained."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors
        trained = [t for t in tensors if t.requires_grad and t.ndim and t.numel() and not t.is_sparse]
        self._watched = min(trained, key=Tensor.numel, default=torch.zeros(1, device="cpu"))
        self._rows = min(SAMPLE_ROWS, len(self._watched))
        self.note()

    def note(self) -> None:
        """Remember the weights as they are, without waiting for their device."""
        self._noted = self._look()

    def agrees(self) -> bool:
        (versions, sample), (now_versions, now) = self._noted, self._look()
        same_kind = versions == now_versions and sample.dtype == now.dtype
        return same_kind and torch.allclose(sample.cpu(), now.cpu(), rtol=0, atol=0, equal_nan=True)

    def _look(self) -> tuple[list[int], Tensor]:
        return [tensor._version for tensor in self._tensors], self._watched.data.narrow_copy(0, 0, self._rows)
