"""What `netviz record` can be asked for. The command imports this, so it imports nothing heavy."""

import shlex
from dataclasses import dataclass, fields
from pathlib import Path

from netviz.errors import NetvizError

TASKS = (
    "adder",
    "xor",
    "perceptron",
    "multi-perceptron",
    "chain",
    "circle",
    "spiral",
    "moons",
    "blobs",
    "wave",
)
ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "gelu", "linear")
OPTIMIZERS = ("sgd", "momentum", "adam")
BITS, MOST_BITS = 4, 6
MOST_LAYERS = 100


@dataclass(frozen=True)
class RecordOptions:
    """A field left at None takes the task's own setting. Without a task or data, the task is the adder."""

    task: str | None = None
    data: Path | None = None
    target: str | None = None
    bits: int | None = None
    holdout: float = 0.0
    hidden: tuple[int, ...] | None = None
    activation: str | None = None
    optimizer: str | None = None
    lr: float | None = None
    batch_size: int | None = None
    steps: int | None = None
    every: int | None = None
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.task and self.data:
            raise NetvizError("Give --task or --data, not both.")
        if (self.data is None) != (self.target is None):
            raise NetvizError("--data and --target go together, as in --data flowers.csv --target species.")
        if self.bits is not None and self.name != "adder":
            raise NetvizError("--bits is for the adder. Leave it out, or use --task adder.")
        if not 0 <= self.holdout < 1:
            raise NetvizError(f"--holdout is a share of the rows, such as 0.2, not {self.holdout:g}.")
        if self.lr is not None and not 0 <= self.lr < 1e30:
            raise NetvizError(f"--lr is a positive number, such as 0.1, not {self.lr:g}.")
        if self.hidden and len(self.hidden) > MOST_LAYERS:
            raise NetvizError(f"--hidden takes at most {MOST_LAYERS} layers, not {len(self.hidden)}.")

    @property
    def name(self) -> str:
        return "table" if self.data else self.task or TASKS[0]

    @property
    def command(self) -> str:
        """The shell command that makes this run again."""
        words = ["netviz", "record"] if self.task or self.data else ["netviz", "record", "--task", self.name]
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default or field.name == "seed":
                text = (",".join(map(str, value)) or "0") if isinstance(value, tuple) else str(value)
                words += ["--" + field.name.replace("_", "-"), text]
        return shlex.join(words)
