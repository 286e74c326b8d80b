"""What a recorder asks of each kind of model. This much needs no torch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from netviz.recording.logbook import Logbook
from netviz.runfile.header import Header
from netviz.runfile.writing.lock import RunLock

Layout = Literal["inputs-first", "neurons-first"]
BiasPlace = Literal["first", "last"]


@dataclass(frozen=True)
class Arguments:
    """What a recorder was given, as `Recorder` describes it."""

    header: Header
    model: Any
    optimizer: Any
    every: int | None
    probe: Any
    loss_fn: Any
    probe_every: int | None
    features: Any
    tokenizer: Any
    layers: str | Iterable[str] | None
    start_step: int
    activations: Sequence[str | None] | str | None
    layout: Layout | None
    bias: BiasPlace | None
    listen: Any


@dataclass(frozen=True)
class Failsafe:
    """How the steps that an adapter notices by itself get the recorder's protection."""

    call: Callable[..., bool]
    """Calls a function with arguments, unless the recorder has failed. True if all went well."""
    fail: Callable[[Exception], None]


class Adapter(Protocol):
    """The recorder's link to one kind of model: it finds the weights, notices steps and runs the probe."""

    @property
    def step(self) -> int: ...

    @property
    def logbook(self) -> Logbook: ...

    def look(self) -> None:
        """Read the model and the probe, so that mistakes show before anything is written."""

    def open(self, lock: RunLock, earlier: Path | None, failsafe: Failsafe) -> None:
        """Start writing the run. `earlier` is where the run that was at this path has gone."""

    def before_log(self, values: Mapping[str, Any], step: int | None) -> None: ...

    def announce(self, gradients: Any, batch: Any) -> None: ...

    def snapshot(self) -> None: ...

    def hold(self) -> None:
        """Set the latest step aside, in case it is the last."""

    def rest(self) -> None:
        """Make the latest step readable, as this loop may be over."""

    def is_busy_elsewhere(self) -> bool:
        """Whether another thread may be training."""

    def end(self) -> None:
        """Take the last snapshot."""

    def stop(self) -> None:
        """Notice nothing more."""

    def finish(self, interrupted: bool) -> None:
        """Make the file."""
