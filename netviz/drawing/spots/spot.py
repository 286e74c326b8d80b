"""A part of a picture, with the history of the number that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from netviz.basics.arrays import Array
from netviz.drawing.geometry import Rect
from netviz.runfile.run import Run

type Outline = Literal["box", "dot", "line"]


@dataclass(frozen=True)
class SpotHistory:
    """One number of a run at each step that has it."""

    run: Run
    name: str
    quantity: str
    steps: Array
    values: Array
    note: str = ""
    texts: Sequence[str] = ()
    """For each step, what the value amounts to, such as an example's answer."""
    row: int | None = None
    """Of the probe, if it is an example's."""


@dataclass(frozen=True)
class Track:
    """Where something stands at some steps. Between them it moves in a straight line."""

    steps: Array
    points: Array
    """(steps, 2), NaN where it is not drawn."""


@dataclass(frozen=True)
class Spot:
    """A box, the dot that fills it, or the line from its (left, top) to its (right, bottom)."""

    shape: Outline
    rect: Rect
    history: SpotHistory
    track: Track | None = None
    """What is added to `rect`, if it moves."""
