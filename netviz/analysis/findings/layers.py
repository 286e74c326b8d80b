"""The checks of weights and gradients."""

from collections.abc import Iterator

import numpy as np

from netviz.analysis.findings.evidence import Evidence, Facts, UnsupportedError, names, positions
from netviz.analysis.findings.kind import Symptom, finds
from netviz.analysis.findings.losses import has_stalled
from netviz.basics.arrays import Array
from netviz.basics.messages import translatable
from netviz.runfile.run import Layer
from netviz.runfile.series import FROZEN, HELD, ROLES, TRAINABLE

FEWEST_STEPS = 10
FALL, BARELY = 1000, 0.01
"""Gradients vanish if they fall so many times toward the input, where layers move less than this."""
ALIKE = 1e-3


@finds(
    "not-updated",
    caption={"": translatable("nothing updates {layers}"), "all": translatable("nothing updates the model")},
    evidence={
        "stray": translatable(
            "These weights are trainable and have gradients of up to {size:.2g}, but are in no optimizer."
            " They have not moved in {steps:,} steps."
        ),
        "by hand": translatable(
            "These weights are trainable and have gradients of up to {size:.2g}, but have not moved in "
            "{steps:,} steps."
        ),
        "all": translatable("A loss was logged {logs:,} times, and no update ever reached the model."),
    },
    advice=translatable(
        "Make the optimizer from model.parameters() once the model is complete, and call its step(). "
        "To freeze a layer on purpose, set requires_grad to False."
    ),
    picture="change",
)
def not_updated(evidence: Evidence) -> Symptom | None:
    loss = evidence.training_loss
    if evidence.first == evidence.last and loss and len(loss.values) >= 2 * FEWEST_STEPS:
        return Symptom(evidence.last, names(evidence.layers), "all", {"logs": len(loss.values)})
    sizes, roles = _gradients(evidence), evidence.looks(ROLES)[1]
    stray = (roles[-1] == TRAINABLE) & (roles != HELD).all(axis=0) & (evidence.moves == 0) & (sizes[-1] > 0)
    if not (layers := [layer for layer in evidence.layers if stray[positions(layer)].any()]):
        return None
    size = np.concatenate([sizes[-1, positions(layer)][stray[positions(layer)]] for layer in layers]).max()
    facts: Facts = {"size": size, "steps": evidence.length}
    return Symptom(evidence.first, names(layers), "stray" if evidence.optimizers else "by hand", facts)


@finds(
    "no-gradient",
    caption=translatable("no gradient reaches {layers}"),
    evidence={
        "none": translatable(
            "The output depends on these trainable weights, yet they have no gradient in any of "
            "{snapshots:,} snapshots read."
        ),
        "unused": translatable(
            "The optimizer has made {steps:,} steps, and none of its weights ever had a gradient."
        ),
        "zero": translatable(
            "The output depends on these trainable weights, yet their gradient is exactly 0 in all "
            "{snapshots:,} snapshots read."
        ),
    },
    advice={
        "": translatable(
            "Look for detach(), no_grad(), NumPy or rounding after them, or a zero_grad() between "
            "backward() and step()."
        ),
        "unused": translatable("Make the optimizer after the model, from the very model that is trained."),
    },
    picture="gradients",
)
def no_gradient(evidence: Evidence) -> Symptom | None:
    sizes, roles = evidence.gradient_sizes, evidence.looks(ROLES)[1]
    if len(sizes) < 3:
        raise UnsupportedError("short")
    if np.isnan(sizes).all() and evidence.moves.any():
        raise UnsupportedError("no gradients")
    meant = (roles == (HELD if evidence.optimizers else TRAINABLE)).all(axis=0)
    missing = meant & np.isnan(sizes).all(axis=0) & (evidence.moves == 0)
    zero = meant & (sizes == 0).all(axis=0)
    for case, lacking in (("none", missing), ("zero", zero)):
        layers = [
            layer
            for layer in _reaching_output(evidence)
            if lacking[positions(layer)].any() and (lacking | (roles[-1] == FROZEN))[positions(layer)].all()
        ]
        if layers:
            return Symptom(evidence.first, names(layers), case, {"snapshots": len(sizes)})
    if evidence.optimizers and missing.all():
        return Symptom(evidence.first, names(evidence.layers), "unused", {"steps": evidence.length})
    return None


def _reaching_output(evidence: Evidence) -> list[Layer]:
    header = evidence.header
    reaching = {n for n, node in enumerate(header.nodes) if node.output}
    for edge in sorted(header.edges, key=lambda edge: -edge.target):
        if edge.target in reaching:
            reaching.add(edge.source)
    known = {header.nodes[n].name for n in reaching}
    # Where data leaves torch the connections are unknown, so any layer may reach the output.
    return [layer for layer in evidence.layers if layer.name in known or (header.untraced and header.edges)]


@finds(
    "vanishing-gradients",
    caption=translatable("gradients vanish in {layers}"),
    evidence=translatable(
        "Gradients shrink from {last:.2g} in the last layer to {first:.2g} in {layer}, which has "
        "moved by {moved:.3%} of its size."
    ),
    advice=translatable("Use ReLU with Kaiming initialisation, or add shortcuts between layers."),
    picture="gradients",
    stops_gradients=True,
)
def vanishing_gradients(evidence: Evidence) -> Symptom | None:
    sizes = _gradients(evidence)
    layers = [layer for layer in _weighted(evidence) if (sizes[:, _position(layer)] > 0).any()]
    if len(layers) < 3:
        return None
    columns = list(map(_position, layers))
    usual = np.nanmedian(sizes[:, columns], axis=0)
    if not usual.all():
        return None
    starved = (usual * FALL**0.5 < usual[-2:].max()) & (evidence.moves[columns] < BARELY)
    rising = np.corrcoef(np.log(usual), np.arange(len(usual)))[0, 1] > 0.8
    if not (starved[0] and rising and usual[0] * FALL < usual[-2:].max()):
        return None
    facts = {"first": usual[0], "last": usual[-1], "moved": evidence.moves[columns[0]]}
    chosen = [layer for layer, is_starved in zip(layers, starved, strict=True) if is_starved]
    return Symptom(evidence.first, names(chosen), facts=facts)


@finds(
    "identical-units",
    caption=translatable("units are identical in {layers}"),
    evidence=translatable(
        "Of {units:,} recorded units of {layer}, {alike:,} began with equal weights and still have them."
    ),
    advice=translatable("Start the weights at random values, not at a constant."),
    picture="network",
    stops_gradients=True,
)
def identical_units(evidence: Evidence) -> Symptom | None:
    sizes, found = _gradients(evidence), []
    for layer in _weighted(evidence):
        if not layer.node.output and not np.isnan(sizes[:, _position(layer)]).all():
            first, last = (_units(layer, snapshot) for snapshot in (0, evidence.sound - 1))
            alike = _like_the_rest(first, 0) & _like_the_rest(last, ALIKE)
            if alike.sum() > max(1, len(alike) / 2):
                found.append((layer, int(alike.sum()), len(alike)))
    if not found:
        return None
    facts: Facts = {"alike": found[0][1], "units": found[0][2]}
    return Symptom(evidence.first, names([layer for layer, _, _ in found]), facts=facts)


def _units(layer: Layer, snapshot: int) -> Array:
    """The stored weights of a layer, as (units, inputs)."""
    weight = np.atleast_2d(layer.parameters["weight"].at(snapshot))
    weight = weight.swapaxes(0, 1) if layer.node.transposed else weight
    return weight.reshape(len(weight), -1)


def _like_the_rest(units: Array, tolerance: float) -> Array:
    usual = np.median(units, axis=0)
    return np.asarray(np.abs(units - usual).max(axis=1) <= tolerance * np.abs(usual).max())


def _gradients(evidence: Evidence) -> Array:
    if evidence.length < FEWEST_STEPS or not len(evidence.gradient_sizes):
        raise UnsupportedError("short")
    if np.isnan(evidence.gradient_sizes).all():
        raise UnsupportedError("no gradients")
    return evidence.gradient_sizes


def _weighted(evidence: Evidence) -> Iterator[Layer]:
    return (layer for layer in evidence.layers if layer.kind in ("dense", "conv"))


def _position(layer: Layer) -> int:
    return layer.parameters["weight"].position


@finds(
    "no-activation",
    caption=translatable("the network is linear"),
    evidence=translatable("No activation stands between its {count} dense layers, so together they are one."),
    advice=translatable("Put a function such as ReLU after each hidden layer."),
    picture="network",
)
def no_activation(evidence: Evidence) -> Symptom | None:
    """Find a stalled chain of linear layers. That is no fault where a linear model will do."""
    hidden, header = evidence.layers[:-1], evidence.header
    is_plain = header.is_chain and all(edge.offset == 0 for edge in header.edges)
    is_linear = all(layer.kind == "dense" and not layer.activation for layer in hidden)
    if not (hidden and is_plain and is_linear and has_stalled(evidence) and evidence.update(0, -1) > BARELY):
        return None
    return Symptom(evidence.first, names(hidden), facts={"count": len(hidden) + 1}, standing="last resort")


@finds(
    "weights-decayed",
    caption=translatable("the weights have shrunk to nothing"),
    evidence=translatable("The weights end at {share:.1%} of their first size."),
    advice=translatable("Lower the weight decay, or any other penalty on the weights."),
    picture="change",
    stops_gradients=True,
)
def weights_decayed(evidence: Evidence) -> Symptom | None:
    share = evidence.growth()
    is_spent = share < 0.01 or (share < 0.1 and has_stalled(evidence))
    return Symptom(evidence.last, facts={"share": share}) if is_spent else None
