"""Which steps give an accuracy, and so which passes can be spared the following."""

from torch import Tensor

from netviz.recording.listening.events import Batch, LoaderRows

CHEAP_SCORES, RAREST = 1 << 18, 16
"""A batch with more scores than this gives an accuracy only at one step in 16."""
EVERY_STEP, GROWTH = 256, 64
"""After the first steps the gap grows to that for any batch, and is at most a 64th of the run."""


def is_sampled(step: int, gap: int) -> bool:
    """Whether this step, of `gap` many, gives an accuracy. An even beat would always meet the same rows.

    Gaps are powers of two, so a step that a wide gap picks is picked by the narrower ones too.
    """
    return step % gap == hash((step // RAREST,)) % gap


class Routine:
    """What a training's usual pass looks like, once its rows are known."""

    def __init__(self) -> None:
        self.usual: tuple[tuple[int, ...], LoaderRows | None] | None = None
        """Its shape and its loader."""
        self.answers = RAREST
        """In a batch. With fewer, more steps must give an accuracy for it to mean anything."""
        self.is_trusted = True
        self._gap = 1

    def next_step(self, step: int) -> None:
        if step < EVERY_STEP:
            self._gap = 1
        else:
            doublings = min(RAREST, self.answers, step // GROWTH).bit_length() - 1
            self._gap = 1 << doublings

    def gives_accuracy(self, step: int) -> bool:
        return is_sampled(step, self._gap)

    def can_afford(self, step: int, scores: Tensor) -> bool:
        return scores.numel() < CHEAP_SCORES or is_sampled(step, RAREST)

    def covers(self, step: int, inputs: Tensor, batch: Batch | None) -> bool:
        """Whether a pass need not be followed: it gives no accuracy, and its backward pass gives its loss."""
        if self.gives_accuracy(step) or not self.is_trusted or (batch and batch.is_last):
            return False
        return self.usual == (inputs.shape, batch.rows if batch else None)
