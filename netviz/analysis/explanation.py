"""Every number in the story of one example: forward, backward and one update."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from netviz.analysis.chain import Chain, chain_at, check_range, check_step, loss_of
from netviz.analysis.example import Example, Typed, example_at, probe_example, typed_example
from netviz.basics.arrays import Array
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.maths.losses import Loss
from netviz.maths.network import Dense, Gradients, Values, backward, descend, forward
from netviz.runfile.run import Run
from netviz.runfile.whole import whole_snapshots

RATES = [10.0**-power for power in range(13)]


class Missing(Enum):
    """What a backward pass would need, and does not have."""

    LOSS = auto()
    TARGET = auto()


@dataclass(frozen=True)
class OtherOptimizer:
    """How the run's updates differ from plain gradient descent. Without names, that is unknown."""

    names: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Those that make its SGD other than plain."""


@dataclass(frozen=True)
class Backpropagation:
    """What the example's error does to the network."""

    loss: Loss
    gradients: list[Gradients]
    lr: float
    caveat: OtherOptimizer | None
    """Why this step is only an illustration of the run's own."""
    layers: list[Dense]
    values: list[Values]
    """The network, and its forward pass, after the step."""
    before: float
    after: float


@dataclass(frozen=True)
class Explanation:
    """The story of one example."""

    run: Run
    chain: Chain
    example: Example
    values: list[Values]
    learning: Backpropagation | Missing
    """Or why only the forward pass can be shown."""


def explanation(
    run: Run,
    *,
    example: str | int | None = None,
    input: Typed | None = None,
    expected: Typed | None = None,
    at: int | None = None,
    loss: str | None = None,
) -> Explanation:
    if input is not None and example is not None:
        raise NetvizError(f"Give {keyword('example')} or {keyword('input')}, not both.")
    if input is None and expected is not None:
        raise NetvizError(
            f"{keyword('expected')} is the target for {keyword('input')}. The probe's examples have their "
            "own."
        )
    check_step(run, at)
    run = whole_snapshots(run)
    chain, known = chain_at(run, at), loss_of(run, loss)
    if input is not None:
        chosen = typed_example(chain, input, expected)
    elif example is None:
        chosen = example_at(chain, _hardest(chain, known))
    else:
        chosen = probe_example(chain, example)
    values = forward(chain.layers, chosen.x)
    learning: Backpropagation | Missing
    if chosen.target is None:
        learning = Missing.TARGET
    else:
        learning = _learning(run, chain.layers, values, chosen.target, known) if known else Missing.LOSS
    return Explanation(run, chain, chosen, values, learning)


def _hardest(chain: Chain, loss: Loss | None) -> int:
    """The example with the most to learn from."""
    if loss is None or chain.probe.targets is None:
        return 0
    losses = loss.shares(forward(chain.layers, chain.inputs)[-1].a, chain.probe.targets)
    return int(np.argmax(losses * chain.inputs.any(axis=1)))  # inputs of 0 give their weights no gradient


def _learning(
    run: Run, layers: list[Dense], values: list[Values], target: Array, loss: Loss
) -> Backpropagation:
    outputs = values[-1].a
    check_range(loss, outputs)
    before = loss.value(outputs, target)
    gradients = backward(layers, values, loss.gradient(outputs, target))
    rate, caveat = _own_rate(run)

    def step(lr: float) -> Backpropagation:
        moved = descend(layers, gradients, lr)
        with np.errstate(all="ignore"):
            again = forward(moved, values[0].X)
            return Backpropagation(
                loss, gradients, lr, caveat, moved, again, before, loss.value(again[-1].a, target)
            )

    if rate is not None:
        return step(rate)
    # An illustration takes the largest round rate that gains a fair part of what the gradient promises.
    promise = sum(float((gradient.W**2).sum()) for gradient in gradients)
    for lr in RATES:
        if (learning := step(lr)).after <= before - lr * promise / 4:
            break
    return learning


def _own_rate(run: Run) -> tuple[float | None, OtherOptimizer | None]:
    """The run's learning rate if it used plain gradient descent, and otherwise what it used."""
    config = run.header.config
    named = [config | {"name": config["optimizer"]}] if "optimizer" in config else []
    optimizers = run.header.optimizers or named
    names = tuple(str(settings.get("name")) for settings in optimizers)
    if [name.lower() for name in names] != ["sgd"]:
        return None, OtherOptimizer(names)
    [settings] = optimizers
    extras = tuple(name for name in ("momentum", "weight_decay", "maximize") if settings.get(name))
    if extras or not isinstance(settings.get("lr"), int | float):
        return None, OtherOptimizer(("SGD",), extras or ("lr",))
    return float(settings["lr"]), None
