"""What the frame loop needs from a picture, and what a training scene needs from its panels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from netviz.analysis.milestones import Milestone
from netviz.analysis.timeline import Clock
from netviz.basics.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.spots.spot import Spot
from netviz.options import Options
from netviz.runfile.run import Run


class Animated(Protocol):
    """Something whose artists are built once, with `changing=True` for those that change."""

    def show(self, t: float) -> None:
        """Restyle the changing artists. The result depends on nothing but `t`."""


class Scene(Animated, Protocol):
    """A whole picture in time."""

    canvas: Canvas
    stops: Sequence[int]
    """Rising times that should each have a frame of their own."""
    pages: Sequence[float]
    """The times that a PDF shows, one on each page."""

    @property
    def end(self) -> float:
        """The time that a still shows."""

    def timeline(self) -> tuple[Array, Array]:
        """Rising times from the first to the last, and how much has happened by each of them."""


@dataclass(frozen=True)
class SceneSpec:
    """What a training scene is to show."""

    runs: Sequence[Run]
    options: Options
    clock: Clock
    moments: Sequence[int] = ()
    """Steps that stand side by side. Without them, the picture follows the film."""
    milestones: Sequence[Milestone] = ()

    @property
    def views(self) -> list[tuple[int, int | None]]:
        """Each run's number, with each step at which it is held."""
        held: Sequence[int | None] = self.moments or [None]
        return [(number, step) for number in range(len(self.runs)) for step in held]


class Panel(ABC):
    """One part of a training scene. Making one draws nothing, and raises if a run lacks what it shows."""

    share = 1.0
    """Its height beside that of a chart."""
    least = (200.0, 116.0)
    """The smallest width and height in which it can be read."""
    width, height = 0.0, 0.0
    """For a main panel that is wide and flat, the room that it can fill."""
    tall = False
    """It is a picture, which gains from the whole height of the page."""
    names_runs = False
    """It says which of several runs is which."""
    lags = False
    """Its picture is at times from an earlier step than the counter's."""
    pieces: Sequence[Rect] = ()
    """Once it is built, any parts that can be read apart from each other, as they are on a phone."""

    @abstractmethod
    def build(self, canvas: Canvas, rect: Rect) -> None:
        """Add its artists, once."""

    @abstractmethod
    def show(self, t: float) -> None:
        """Restyle its changing artists. The result depends on nothing but `t`."""

    def steps_shown(self, step: int) -> list[int]:
        """For a panel that lags, the steps that it pictures while the counter shows this one."""
        return []

    def paths(self) -> list[tuple[Array, Array]]:
        """Steps and positions of what moves in it, where the film should slow down for that."""
        return []

    def spots(self) -> list[Spot]:
        """What a click on it may ask about, once it is built."""
        return []
