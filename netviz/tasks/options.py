"""What `netviz record` can be asked for. The command imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from netviz.basics.messages import keyword
from netviz.errors import NetvizError

SAMPLED = ("line", "wave", "circle", "spiral", "moons", "blobs")
"""The tasks whose examples are drawn from a shape, with noise."""
TASKS = (
    "adder",
    "and",
    "or",
    "xor",
    "perceptron",
    "multi-perceptron",
    "chain",
    *SAMPLED,
    "digits",
    "conv",
    "reverse",
)
NORMS = ("batch",)
ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "gelu", "linear")
OPTIMIZERS = ("sgd", "momentum", "adam")
BITS, MOST_BITS = 4, 6
MOST_LAYERS, MOST_SAMPLES = 100, 1_000_000


@dataclass(frozen=True)
class RecordOptions:
    """The settings of `netviz record`. One left at None is the task's own, and the task is the adder."""

    task: str | None = None
    data: Path | None = None
    target: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    encoding: str | None = None
    bits: int | None = None
    samples: int | None = None
    noise: float | None = None
    holdout: float | None = None
    hidden: tuple[int, ...] | None = None
    activation: str | None = None
    norm: str | None = None
    dropout: float | None = None
    optimizer: str | None = None
    lr: float | None = None
    weight_decay: float | None = None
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
        for name in ("ignore", "keep", "encoding"):
            if getattr(self, name) and not self.data:
                raise NetvizError(f"{keyword(name)} is for a table. Leave it out, or give {keyword('data')}.")
        for name in ("samples", "noise"):
            if getattr(self, name) is not None and self.name not in SAMPLED:
                raise NetvizError(f"{keyword(name)} is for the tasks {', '.join(SAMPLED)}.")
        for name in ("norm", "dropout"):
            if getattr(self, name) and self.name in ("conv", "reverse"):
                raise NetvizError(
                    f"{keyword(name)} is for dense networks, as in {keyword('task', 'digits')}."
                )
        has_one_layer = self.hidden is None or len(self.hidden) == 1
        if self.name == "reverse" and (self.activation or not has_one_layer):
            raise NetvizError(
                f"That task has one attention head and no activation. {keyword('hidden')} takes its width."
            )
        if self.name == "conv" and self.hidden is not None and len(self.hidden) not in (1, 2):
            raise NetvizError(
                "That task has one or two convolutions. "
                f"Give their channels, as in {keyword('hidden', (6, 8))}."
            )
        if self.dropout and not 0 <= self.dropout < 1:
            raise NetvizError(
                f"{keyword('dropout')} is a share of the units, such as 0.3, not {self.dropout:g}."
            )
        if self.holdout and not 0 <= self.holdout < 1:
            raise NetvizError(
                f"{keyword('holdout')} is a share of the rows, such as 0.2, not {self.holdout:g}."
            )
        for name in ("lr", "noise", "weight_decay"):
            if not 0 <= (value := getattr(self, name) or 0) < 1e30:
                raise NetvizError(f"{keyword(name)} is a positive number, such as 0.1, not {value:g}.")
        if self.hidden and len(self.hidden) > MOST_LAYERS:
            raise NetvizError(
                f"{keyword('hidden')} takes at most {MOST_LAYERS} layers, not {len(self.hidden)}."
            )

    @property
    def name(self) -> str:
        return "table" if self.data else self.task or TASKS[0]
