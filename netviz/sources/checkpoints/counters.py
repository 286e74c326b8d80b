"""Steps and epochs: the words for them in checkpoints and logs, and a curve that is counted in them."""

import re
from dataclasses import dataclass
from typing import Literal

from netviz.basics.arrays import Array
from netviz.tables.sheet import folded

type Unit = Literal["step", "epoch"]

STEP_WORDS = (
    *("global_step", "trainer/global_step", "step", "_step", "steps", "num_updates", "update"),
    *("iteration", "iterations", "iter_num", "iter", "iters", "itr", "it", "batch"),
    *("timestep", "timesteps", "total_timesteps", "time_step", "episode"),
)
EPOCH_WORDS = ("epoch", "current_epoch", "last_epoch", "start_epoch", "epochs", "ep", "e")
UNITS: dict[str, Unit] = {**dict.fromkeys(STEP_WORDS, "step"), **dict.fromkeys(EPOCH_WORDS, "epoch")}
"""Of two words for one unit, the earlier is believed."""
TRAININGS = ("seed", "fold", "run", "trial", "version", "rank")
"""A number under one of these tells trainings apart."""
BOOKKEEPING = re.compile(r"|_.*|.*__(min|max)|wall time|unnamed.*|.*_(runtime|per_second|tokens_seen)")


def bare(word: object) -> str:
    """A word in one spelling, so that `Global Step` and `global_step` are the same."""
    return re.sub(r"[ -]", "_", str(word).strip().lower())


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
