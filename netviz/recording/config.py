"""What the user asked to be recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netviz.recording.model.models import Model

LossFunction = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class RecorderConfig:
    """The recorder's arguments, once they are checked."""

    model: Model
    probe: Any
    loss_fn: LossFunction | None
    layers: tuple[str, ...]
    every: int | None
