"""How each layer fares: its activations, its dead or saturated units, its gradients and its updates."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod, sqrt

import numpy as np

from netviz.analysis.inside.record import InsideRecord
from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.runfile.layers import is_chosen, no_match
from netviz.runfile.run import Layer
from netviz.runfile.series import DEAD, QUANTILES, SATURATED, UNITS, UPDATES

type History = tuple[Array, Array]
"""Steps and values."""


@dataclass(frozen=True)
class LayerHealth:
    """One layer through a run."""

    layer: Layer
    quantiles: Array
    """(moments, quantiles) of its activations."""
    dead: History
    saturated: History
    gradient: History
    """The root mean square of that of its weights."""
    update: History
    """One step's change of its weights, against their size."""


def watched_layers(record: InsideRecord, patterns: Sequence[str] | None) -> list[Layer]:
    """The layers to show: by default those with an activation or, if there are none, all hidden ones."""
    units = record.table(UNITS)
    layers = [record.layers[name] for name in record.info.layers if name in record.layers]
    if not (layers and units and record.table(QUANTILES)):
        raise NetvizError(f"{record.run.path} holds the activations of none of its layers.")
    if patterns is not None:
        if chosen := [layer for layer in layers if is_chosen(layer.name, layer.title, patterns)]:
            return chosen
        raise no_match(patterns, (layer.name for layer in layers))
    can_fail = dict(zip(record.info.layers, np.isfinite(units.whole).any(axis=(0, 2)), strict=True))
    hidden = [layer for layer in layers if not layer.node.output]
    return [layer for layer in hidden if layer.activation or can_fail[layer.name]] or hidden or layers


def health(record: InsideRecord, layers: Sequence[Layer], most: int) -> list[LayerHealth]:
    """The health of these layers, or of `most` that are evenly spread from the first to the last."""
    run, found = record.run, []
    quantiles, units = (run.tables[series.name].whole for series in (QUANTILES, UNITS))
    updates = record.table(UPDATES)
    for layer in (layers[n] for n in spread(len(layers), most)):
        position = record.info.layers.index(layer.name)
        weight = max(layer.parameters.values(), key=lambda parameter: prod(parameter.info.shape))
        gradient = weight.statistics["gradient_norm"] / sqrt(prod(weight.info.shape))
        update = updates.whole[:, weight.position] if updates else np.full(len(run.steps), np.nan)
        found.append(
            LayerHealth(
                layer,
                quantiles[:, position],
                dead=_known(record.steps, units[:, position, DEAD]),
                saturated=_known(record.steps, units[:, position, SATURATED]),
                gradient=(run.steps[weight.has_gradient], gradient[weight.has_gradient]),
                update=_known(run.steps, update),
            )
        )
    return found


def _known(steps: Array, values: Array) -> History:
    return steps[~np.isnan(values)], values[~np.isnan(values)]


def shares_in_bins(quantiles: Array, edges: Array) -> Array:
    """The share of the values between each two edges. The first and the last bin take all beyond them."""
    finite = quantiles[np.isfinite(quantiles)].astype(float)
    if len(finite) < 2:
        return np.zeros(len(edges) - 1)
    below = np.interp(edges[1:-1], finite, np.arange(len(finite)), left=0)
    return np.diff(below, prepend=0, append=len(finite) - 1) / (len(quantiles) - 1)
