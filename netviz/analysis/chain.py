"""A recorded run as a chain of dense layers that `maths` can compute with."""

from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array, nearest
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.maths.activations import ACTIVATIONS, activation
from netviz.maths.losses import LOSSES, Loss
from netviz.maths.network import Dense, forward
from netviz.runfile.run import Layer, Parameter, ProbeRecord, Run
from netviz.runfile.series import GRADIENTS

AGREEMENT = 5e-4  # of the largest output: loose enough for float32, and finer than any digit shown


class ArithmeticUnknownError(NetvizError):
    """A run does not hold enough to compute what its model did."""


@dataclass(frozen=True)
class Chain:
    """A network at one step, whose forward pass is known to give what the real model gave."""

    step: int
    names: list[str]
    layers: list[Dense]
    probe: ProbeRecord
    inputs: Array
    """(rows, inputs): the probe's examples as the first layer sees them."""


def chain_at(run: Run, at: int | None = None) -> Chain:
    """The network at the snapshot nearest to step `at`, or the last. Refuses what it cannot reproduce."""
    recorded = dense_layers(run)
    probe = run.probe
    if probe is None or probe.inputs is None or probe.info.kind == "labels":
        raise _refusal(
            run,
            "it holds no examples with the model's outputs to check against",
            probe_advice(run, "Record it again with probe=(x, y), where x is one small tensor."),
        )
    snapshot = len(run.steps) - 1 if at is None else nearest(run.steps, at)
    step = int(run.steps[snapshot])
    inputs = probe.inputs.read().reshape(len(probe.inputs), -1).astype(float)
    layers = layers_at(run, recorded, snapshot)
    if not all(np.isfinite(array).all() for one in layers for array in (one.W, one.b) if array is not None):
        raise _refusal(
            run,
            f"its weights are not numbers at step {step:,}",
            f"Choose an earlier step with {keyword('at')}.",
        )
    # Saturated outputs late in a run could hide a difference that the first step shows.
    for evaluation in dict.fromkeys((nearest(probe.steps, step), 0)):
        evaluated = int(probe.steps[evaluation])
        then = layers_at(run, recorded, nearest(run.steps, evaluated))
        _verify(run, then, inputs, probe.outputs[evaluation], evaluated)
    return Chain(step, [layer.title for layer in recorded], layers, probe, inputs)


def probe_advice(run: Run, for_a_recorder: str) -> str:
    """How to get a probe. A script under `netviz run` has no recorder that could be given one."""
    if (run.header.command or "").startswith("netviz run "):
        option = keyword("probe")
        return (
            f"If the model is an nn.Module, use `netviz run` again, and give its option {option} a loader's "
            "name, or X,Y for tensors."
        )
    return for_a_recorder


def check_step(run: Run, at: int | None) -> None:
    if at is not None and not 0 <= at <= run.steps[-1]:
        raise NetvizError(f"{run.path} has steps {run.steps[0]:,} to {run.steps[-1]:,}, not {at:,}.")


def loss_of(run: Run, name: str | None) -> Loss | None:
    """The loss that the user named or the run recorded, if it is a known one. It is never guessed."""
    if name is not None and name not in LOSSES:
        raise NetvizError(f"There is no loss called {name!r}. Choose from {', '.join(LOSSES)}.")
    return LOSSES.get(name or run.header.loss or "")


def check_range(loss: Loss, outputs: Array) -> None:
    if loss is LOSSES["bce"] and not 0 <= outputs.min() <= outputs.max() <= 1:
        raise NetvizError(
            f"The loss bce needs outputs from 0 to 1, and these are not. Try {keyword('loss', 'bce_logits')}."
        )


def _refusal(run: Run, reason: str, remedy: str = "`netviz render` can still draw it.") -> NetvizError:
    return ArithmeticUnknownError(f"Cannot recompute the network in {run.path}: {reason}.\n{remedy}")


def dense_layers(run: Run) -> list[Layer]:
    header = run.header
    if header.untraced or header.omitted_layers:
        cause = header.untraced or "some layers were not recorded"
        raise _refusal(run, f"its connections are not all known ({cause})")
    layers = [layer for layer in run.nodes if layer.node.used and layer.kind != "input"]
    for layer in layers:
        if layer.kind != "dense":
            raise _refusal(run, f"{layer.title!r} ({layer.kind}) is not a dense layer")
        if any(parameter.info.kept for parameter in layer.parameters.values()):
            raise _refusal(
                run,
                f"{layer.title!r} was too large to store whole, and is stored in part",
                f"A run that is recorded with {keyword('every')} holds up to 250,000 parameters whole.",
            )
        if layer.activation not in ACTIVATIONS:
            raise _refusal(run, f"the activation of {layer.title!r}, {layer.activation}, is not supported")
    if not layers or not header.is_chain:
        raise _refusal(run, "it has branches or skip connections, and is not one chain of layers")
    names = [parameter.info.name for layer in layers for parameter in layer.parameters.values()]
    if len(set(names)) < len(names):
        raise _refusal(run, "it uses the same weights in more than one layer")
    return layers


def layers_at(run: Run, recorded: list[Layer], snapshot: int) -> list[Dense]:
    layers = []
    for layer in recorded:
        weight, bias = layer.parameters["weight"], layer.parameters.get("bias")
        W = np.atleast_2d(weight.at(snapshot)).astype(float)
        roles = {"W": weight, "b": bias}
        layers.append(
            Dense(
                W if layer.node.transposed else W.T,
                None if bias is None else bias.at(snapshot).astype(float).ravel(),
                activation(layer.activation, **layer.node.activation_options),
                frozenset(role for role, parameter in roles.items() if parameter and _frozen(run, parameter)),
            )
        )
    return layers


def _frozen(run: Run, parameter: Parameter) -> bool:
    untouched = np.array_equal(parameter.at(0), parameter.at(-1))
    return len(run.steps) > 1 and untouched and bool(np.isnan(parameter.at(-1, GRADIENTS)).all())


def _verify(run: Run, layers: list[Dense], inputs: Array, recorded: Array, step: int) -> None:
    unseen = "The model does something between its layers that the run does not record."
    arriving = [inputs.shape[1:], *(layer.W.shape[1:] for layer in layers)]
    if arriving != [*(layer.W.shape[:1] for layer in layers), recorded.shape[1:]]:
        raise _refusal(run, "its inputs, layers and outputs do not fit end to end", unseen)
    with np.errstate(all="ignore"):
        gap = np.abs(forward(layers, inputs)[-1].a - recorded).max()
    if not np.isfinite(gap):
        raise _refusal(
            run,
            f"its outputs are not numbers at step {step:,}",
            f"Choose an earlier step with {keyword('at')}.",
        )
    if gap > AGREEMENT * np.abs(recorded).max() + 1e-7:
        raise _refusal(
            run,
            f"at step {step:,} the outputs computed from its weights differ from the model's by {gap:.2g}",
            unseen.replace(".", ", or works in half precision."),
        )
