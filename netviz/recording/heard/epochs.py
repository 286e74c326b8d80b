"""How many steps an epoch has, from those at which the training's loader ran out."""


class Epochs:
    """Their length is known for as long as all have the same."""

    def __init__(self, step: int) -> None:
        self._last_end, self._lengths = step, set[int]()
        self.length: int | None = None

    def end_at(self, step: int) -> int | None:
        if step > self._last_end and len(self._lengths) < 2:
            length, self._last_end = step - self._last_end, step
            self._lengths.add(length)
            self.length = length if len(self._lengths) == 1 and length > 1 and not step % length else None
        return self.length
