"""Backpropagation held against finite differences."""

from dataclasses import dataclass, replace

import numpy as np

from netviz.analysis.chain import chain_at, check_range, check_step, loss_of
from netviz.basics.arrays import Array
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.maths.activations import activation
from netviz.maths.differences import H, central_difference
from netviz.maths.losses import LOSSES, Loss
from netviz.maths.network import Dense, Gradients, backward, forward
from netviz.runfile.run import Run
from netviz.runfile.whole import whole_snapshots

TOLERANCE = 1e-5
MOST_ROWS = 64
BUDGET = 3e9  # multiplications for one step's check: about a second
PASS_COST = 2e5  # what a layer costs however small it is
FEWEST = 10


@dataclass(frozen=True)
class LayerCheck:
    """How one layer's derived gradients compare with the measured ones."""

    parameters: int
    checked: int
    kinks: int
    """Parameters at which the loss has no one slope, and which were passed over."""
    derived: float
    measured: float
    """The two gradients of the parameter on which they agree least."""
    error: float
    """Their relative difference."""

    @property
    def passed(self) -> bool:
        return self.error <= TOLERANCE


@dataclass(frozen=True)
class GradientCheck:
    """The comparison for every layer, at one step."""

    step: int
    loss: Loss
    rows: int
    layers: list[tuple[str, LayerCheck]]

    @property
    def passed(self) -> bool:
        return all(check.passed for _, check in self.layers)


def gradcheck(run: Run, at: int | None = None, loss: str | None = None) -> GradientCheck:
    check_step(run, at)
    run = whole_snapshots(run)
    chain, known = chain_at(run, at), loss_of(run, loss)
    if known is None:
        raise NetvizError(
            f"Cannot check the gradients of {run.path}: its loss ({run.header.loss or 'not recorded'}) is "
            f"not one that netviz can derive. Name one with {keyword('loss')}."
        )
    if chain.probe.targets is None:
        raise NetvizError(f"Cannot check the gradients of {run.path}: its probe has no targets.")
    rows = np.random.default_rng(0).permutation(len(chain.inputs))[:MOST_ROWS]
    checks = check_layers(chain.layers, chain.inputs[rows], chain.probe.targets[rows], known)
    return GradientCheck(chain.step, known, len(rows), list(zip(chain.names, checks, strict=True)))


def check_layers(layers: list[Dense], X: Array, targets: Array, loss: Loss) -> list[LayerCheck]:
    if loss is LOSSES["bce"] and layers[-1].activation.symbol == "σ":
        # The same function, without the 1 − σ(z) that rounds to nothing at a saturated output.
        layers, loss = [*layers[:-1], replace(layers[-1], activation=activation(None))], LOSSES["bce_logits"]
    values = forward(layers, X)
    outputs = values[-1].a
    check_range(loss, outputs)
    dE_do = loss.gradient(outputs, targets)
    gradients = backward(layers, values, dE_do)
    # Below this size a gradient is lost in the rounding of the loss, so errors are relative to it instead.
    rounding = np.finfo(float).eps * (abs(loss.value(outputs, targets)) + np.abs(dE_do * outputs).sum() + 1)
    floor = 100 * rounding / H / TOLERANCE
    cost = 3 * sum(PASS_COST + len(X) * layer.W.size for layer in layers)
    most = max(FEWEST, int(BUDGET / cost / len(layers)))
    return [
        _check_first(layers[first:], values[first].X, targets, loss, gradients[first], floor, most)
        for first in range(len(layers))
    ]


def _check_first(
    layers: list[Dense], X: Array, targets: Array, loss: Loss, gradients: Gradients, floor: float, most: int
) -> LayerCheck:
    def shares() -> Array:
        return loss.shares(forward(layers, X)[-1].a, targets)

    pairs = [(layers[0].W, gradients.W), (layers[0].b, gradients.b)]
    present = [(parameter, gradient) for parameter, gradient in pairs if parameter is not None]
    total = sum(parameter.size for parameter, _ in present)
    random = np.random.default_rng(0)
    results = []
    for parameter, gradient in present:
        count = min(parameter.size, max(FEWEST, most * parameter.size // total))
        for position in random.choice(parameter.size, count, replace=False):
            index = tuple(map(int, np.unravel_index(position, parameter.shape)))
            difference = central_difference(shares, parameter, index)
            results.append((gradient[index], difference.slope, difference.bend))
    derived, measured, bend = np.array(results).T
    gap = np.abs(derived - measured)
    error = gap / np.maximum(np.maximum(np.abs(derived), np.abs(measured)), floor)
    kink = (error > TOLERANCE) & (gap <= bend)
    error[kink] = 0
    worst = error.argmax()
    return LayerCheck(total, len(error), int(kink.sum()), derived[worst], measured[worst], error[worst])
