"""Every number in the story of one example: forward, backward and one update."""

from dataclasses import dataclass

import numpy as np

from netviz.analysis.chain import Chain, chain_at, check_range, loss_of
from netviz.analysis.example import Example, Typed, example_at, probe_example, typed_example
from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.losses import Loss
from netviz.maths.network import Dense, Gradients, Values, backward, descend, forward
from netviz.runfile.run import Run

RATES = [10.0**-power for power in range(13)]


@dataclass(frozen=True)
class Backpropagation:
    """What the example's error does to the network."""

    loss: Loss
    gradients: list[Gradients]
    lr: float
    caveat: str | None
    """Why this step is only an illustration of the run's own."""
    layers: list[Dense]
    values: list[Values]
    """The network, and its forward pass, after the step."""
    before: float
    after: float


@dataclass(frozen=True)
class Explanation:
    title: str | None
    chain: Chain
    example: Example
    values: list[Values]
    learning: Backpropagation | str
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
        raise NetvizError("Give --example or --input, not both.")
    if input is None and expected is not None:
        raise NetvizError("--expected is the target for --input. The probe's examples have their own.")
    chain, known = chain_at(run, at), loss_of(run, loss)
    if input is not None:
        chosen = typed_example(chain, input, expected)
    elif example is None:
        chosen = example_at(chain, _hardest(chain, known))
    else:
        chosen = probe_example(chain, example)
    values = forward(chain.layers, chosen.x)
    learning: Backpropagation | str
    if chosen.target is None:
        remedy = "the probe has none" if input is None else "give one with --expected"
        learning = f"there is no target ({remedy})"
    else:
        learning = (
            known if isinstance(known, str) else _learning(run, chain.layers, values, chosen.target, known)
        )
    return Explanation(run.header.title, chain, chosen, values, learning)


def _hardest(chain: Chain, loss: Loss | str) -> int:
    """The example with the most to learn from."""
    if isinstance(loss, str) or chain.probe.targets is None:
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


def _own_rate(run: Run) -> tuple[float | None, str | None]:
    """The run's learning rate if it used plain gradient descent, and otherwise what it used."""
    config = run.header.config
    named = [config | {"name": config["optimizer"]}] if "optimizer" in config else []
    optimizers = run.header.optimizers or named
    if not optimizers:
        return None, "the run does not say which optimizer it used"
    names = " and ".join(str(settings.get("name")) for settings in optimizers)
    settings = optimizers[0]
    extras = [
        name.replace("_", " ") for name in ("momentum", "weight_decay", "maximize") if settings.get(name)
    ]
    if names.lower() != "sgd":
        return None, f"the run used {'Adam' if names == 'adam' else names}"
    if extras or not isinstance(settings.get("lr"), int | float):
        return None, f"the run used SGD with {' and '.join(extras) or 'several rates'}"
    return float(settings["lr"]), None
