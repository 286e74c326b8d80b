"""Gradients that were derived by hand, held against the true ones."""

from dataclasses import dataclass

import numpy as np

from netviz.analysis.chain import check_range, dense_layers, layers_at
from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.activations import THRESHOLDS
from netviz.maths.losses import Loss
from netviz.maths.network import backward, forward
from netviz.runfile.run import Run
from netviz.runfile.series import BATCH_INPUTS, BATCH_TARGETS, GRADIENTS

TOLERANCE, ROUNDING = 1e-3, 1e-5


@dataclass(frozen=True)
class Derivation:
    """How far each of the user's gradients is from the true one, as a share of that one's size."""

    step: int
    rows: int
    factor: float
    """Common to all, as where a loss is halved, or summed and not averaged."""
    decay: float
    """The λ of a penalty ½·λ·Σw² that they include."""
    errors: list[tuple[str, dict[str, float]]]
    """Each layer's title, and the error by role."""

    @property
    def first_wrong(self) -> str | None:
        """The wrong layer nearest the output, as backpropagation hands a mistake on toward the input."""
        return next((name for name, own in reversed(self.errors) if not max(own.values()) <= TOLERANCE), None)


def derivation(run: Run, loss: Loss) -> Derivation:
    """Check the first gradients that the user gave.

    The loop may have called step() after its update or before, so the weights of both moments are tried.
    """
    if flat := [layer.activation for layer in run.layers if layer.activation in THRESHOLDS]:
        raise NetvizError(f"No gradient passes through the {flat[0]} function, so there is none to check.")
    step = run.header.derived_at or 0
    snapshot = int(run.steps.searchsorted(step))
    if step not in run.steps or step - 1 not in run.steps:
        raise NetvizError(
            f"{run.path} has no snapshots around step {step:,}. Give gradients= from the first step."
        )
    x, y = _batch(run)
    tries = [_compare(run, loss, x, y, snapshot, weights) for weights in (snapshot - 1, snapshot)]
    return min(tries, key=lambda found: sorted(error for _, own in found.errors for error in own.values()))


def _batch(run: Run) -> tuple[Array, Array]:
    if BATCH_INPUTS.name in run.tables and BATCH_TARGETS.name in run.tables:
        return run.tables[BATCH_INPUTS.name].read(), run.tables[BATCH_TARGETS.name].read()
    probe = run.probe
    if probe is None or probe.inputs is None or probe.targets is None or probe.sample:
        raise NetvizError(
            "Say which examples your gradients come from: rec.step(gradients=..., batch=(x, y))."
        )
    rows = probe.held_out if probe.held_out.all() else ~probe.held_out
    return probe.inputs.read().reshape(len(rows), -1)[rows].astype(float), probe.targets[rows]


def _compare(run: Run, loss: Loss, x: Array, y: Array, snapshot: int, weights: int) -> Derivation:
    recorded = dense_layers(run)
    layers = layers_at(run, recorded, weights)
    values = forward(layers, x)
    check_range(loss, values[-1].a)
    trues = backward(layers, values, loss.gradient(values[-1].a, y))
    triples = [
        {
            role: (
                parameter.at(snapshot, GRADIENTS).ravel(),
                (true.W if role == "weight" else true.b).ravel(),
                parameter.at(weights).ravel(),
            )
            for role, parameter in layer.parameters.items()
        }
        for layer, true in zip(recorded, trues, strict=True)
    ]
    factor, decay = _factor_and_decay(*triples[-1]["weight"])

    def error(role: str, own: Array, true: Array, value: Array) -> float:
        decays = {decay} if role == "weight" else {decay, 0}  # a penalty may or may not include the biases
        return min(_error(own / factor, true + each * value) for each in decays)

    errors = [
        (layer.title, {role: error(role, *triple) for role, triple in roles.items()})
        for layer, roles in zip(recorded, triples, strict=True)
    ]
    return Derivation(int(run.steps[snapshot]), len(x), factor, decay, errors)


def _factor_and_decay(own: Array, true: Array, weights: Array) -> tuple[float, float]:
    """Solve own = factor · (true + decay · weights), with a decay only if it explains all the difference."""
    factor = float(own @ true / (true @ true)) if true.any() and own @ true else 1.0
    if len(own) > 2 and ROUNDING < _error(own / factor, true) < np.inf:
        scale, shift = np.linalg.lstsq(np.column_stack([true, weights]), own)[0].tolist()
        if scale * shift > 0 and _error(own, scale * true + shift * weights) < ROUNDING:
            return scale, shift / scale
    return factor, 0.0


def _error(own: Array, true: Array) -> float:
    return float(np.linalg.norm(own - true) / max(float(np.linalg.norm(true)), 1e-9))
