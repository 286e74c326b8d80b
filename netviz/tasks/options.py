"""What `netviz record` can be asked for. The command imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from netviz.errors import NetvizError
from netviz.words import keyword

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
    """The settings of `netviz record`. One left at None is the task's own, and the task is the adder."""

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
            raise NetvizError(f"Give {keyword('task')} or {keyword('data')}, not both.")
        if (self.data is None) != (self.target is None):
            raise NetvizError(
                f"{keyword('data')} and {keyword('target')} go together, as in "
                f"{keyword('data', 'flowers.csv')} {keyword('target', 'species')}."
            )
        if self.bits is not None and self.name != "adder":
            raise NetvizError(
                f"{keyword('bits')} is for the adder. Leave it out, or use {keyword('task', 'adder')}."
            )
        if not 0 <= self.holdout < 1:
            raise NetvizError(
                f"{keyword('holdout')} is a share of the rows, such as 0.2, not {self.holdout:g}."
            )
        if self.lr is not None and not 0 <= self.lr < 1e30:
            raise NetvizError(f"{keyword('lr')} is a positive number, such as 0.1, not {self.lr:g}.")
        if self.hidden and len(self.hidden) > MOST_LAYERS:
            raise NetvizError(
                f"{keyword('hidden')} takes at most {MOST_LAYERS} layers, not {len(self.hidden)}."
            )

    @property
    def name(self) -> str:
        return "table" if self.data else self.task or TASKS[0]
