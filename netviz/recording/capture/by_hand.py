"""Finding the steps of a loop that announces none: it updates the weights by hand, and only logs."""

import weakref

from torch import Tensor

from netviz.recording.capture.edits import checksums

CONFIRMING = 3
"""After an optimizer has trained, this many changes in a row show that the loop goes on by hand."""


class SilentUpdates:
    """Compares the weights from one `log` call to the next."""

    def __init__(self) -> None:
        self._sums: list[complex] | None = None
        self._gradient: tuple[weakref.ref[Tensor], int] | None = None
        self._in_a_row = 0
        self._loads = False
        self.count = 0
        self.loaded = False
        """A state dict was loaded since the last look."""
        self.logs_first = False
        """The loop logs between its backward pass and its update, so a gradient seen then is the next's."""

    def reset(self, tensors: list[Tensor] | None = None) -> None:
        """Compare with these tensors from now on, or else with those of the next look."""
        self._sums = None if tensors is None else checksums(tensors)
        self._in_a_row, self.loaded = 0, False

    def look(self, tensors: list[Tensor], *, after_optimizer: bool) -> int:
        """The steps that were made since the last look."""
        before, self._sums = self._sums, checksums(tensors)
        trained, loaded, self.loaded = self._has_new_gradient(tensors), self.loaded, False
        changed = before != self._sums or (trained and self.count > 0 and _have_diverged(tensors))
        if after_optimizer and self._in_a_row < CONFIRMING:
            self._in_a_row = self._in_a_row + 1 if changed and trained and not loaded else 0
            steps = CONFIRMING if self._in_a_row == CONFIRMING else 0
        else:
            # Loading weights is a one-off, unless that is how this loop makes its updates.
            steps = int(changed and (not loaded or self._loads or not (self.count or after_optimizer)))
            self.logs_first |= trained and not changed and not self.count and not after_optimizer
        if steps:
            self.count, self._loads = self.count + steps, loaded
        return steps

    def has_trailing_step(self, tensors: list[Tensor]) -> bool:
        """At the end: whether training went on after the last look."""
        if self.loaded or not (self.logs_first or self._has_new_gradient(tensors)):
            return False
        return self._sums != checksums(tensors)

    def _has_new_gradient(self, tensors: list[Tensor]) -> bool:
        gradient = next((t.grad for t in tensors if t.is_leaf and t.grad is not None), None)
        if gradient is None:
            return False
        before, self._gradient = self._gradient, (weakref.ref(gradient), gradient._version)
        return before is None or before[0]() is not gradient or before[1] != gradient._version


def _have_diverged(tensors: list[Tensor]) -> bool:
    """An update leaves NaN as it is, and is a step all the same."""
    return any(bool(tensor.data.sum().isnan()) for tensor in tensors)
