"""What the frame loop needs from a picture."""

from typing import Protocol

from netviz.arrays import Array
from netviz.drawing.canvas import Canvas


class Panel(Protocol):
    """Builds its artists once, adding those that change with `changing=True`."""

    def show(self, t: float) -> None:
        """Restyle the changing artists. The result depends on nothing but `t`."""


class Scene(Panel, Protocol):
    canvas: Canvas

    @property
    def end(self) -> float:
        """The time that a still shows."""

    def timeline(self) -> tuple[Array, Array]:
        """Rising times from the first to the last, and how much has happened by each of them."""
