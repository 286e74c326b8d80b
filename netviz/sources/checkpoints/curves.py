"""A curve of another tool's log, as it was read."""

import re
from dataclasses import dataclass

from netviz.basics.arrays import Array
from netviz.sources.checkpoints.counters import UNITS, Unit, bare
from netviz.tables.sheet import folded

BOOKKEEPING = re.compile(r"|_.*|.*__(min|max)|wall time|unnamed.*|.*_(runtime|per_second|tokens_seen)")


@dataclass(frozen=True)
class LoggedCurve:
    """One curve, in the order in which it was written."""

    name: str
    values: Array
    counters: dict[Unit | None, Array]
    """Where its points stand. TensorBoard's steps have no unit, as scripts give epochs there too."""
    starts: tuple[int, ...] = ()
    """The points with which a new file began."""


def is_curve(name: str) -> bool:
    return bare(name) not in UNITS and not BOOKKEEPING.fullmatch(folded(name))
