"""Each layer's weights and gradients over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import comma_list, tr, translated
from netviz.drawing.plot import Axis
from netviz.drawing.theme import Theme
from netviz.reports.plots import Readout, Trace, WebPlot, band, line, notes
from netviz.runfile.layers import is_chosen
from netviz.runfile.run import Layer, Parameter, Run
from netviz.wording.numbers import format_value
from netviz.wording.runs import parameter_count

BLOW_UP = 1e3
"""Weights this many times the first ones, or than 1, are off the scale."""
COLUMNS = 120


@dataclass(frozen=True)
class LayerPlots:
    """One layer's charts on the page."""

    name: str
    about: str
    weights: WebPlot
    gradients: WebPlot | None


def layer_plots(run: Run, across: Axis, theme: Theme, patterns: Sequence[str] | None) -> list[LayerPlots]:
    """The charts of each chosen layer. A layer that is used twice appears once."""
    layers = {(layer.name, *layer.node.parameters.values()): layer for layer in run.layers}
    with np.errstate(all="ignore"):  # a diverged run has infinite weights
        return [
            LayerPlots(
                layer.title,
                _about(layer),
                _weights(run, layer, across, theme),
                _gradients(run, layer, across, theme),
            )
            for layer in layers.values()
            if patterns is None or is_chosen(layer.name, layer.title, patterns)
        ]


def pooled(parameters: Sequence[Parameter]) -> tuple[Array, Array, Array, Array]:
    """Mean, standard deviation, least and greatest of several whole tensors taken as one."""
    sizes = [prod(parameter.info.shape) for parameter in parameters]
    means, spreads, lows, highs = (
        np.array([parameter.statistics[name] for parameter in parameters])
        for name in ("mean", "std", "min", "max")
    )
    mean = np.average(means, axis=0, weights=sizes)
    variance = np.average(spreads**2 + (means - mean) ** 2, axis=0, weights=sizes)
    return mean, np.sqrt(variance), lows.min(axis=0), highs.max(axis=0)


def gradient_norm(parameters: Sequence[Parameter]) -> tuple[Array, Array]:
    """Which snapshots have a gradient, and its length at each of those."""
    present = np.array([parameter.has_gradient for parameter in parameters])
    norms = np.array([parameter.statistics["gradient_norm"] for parameter in parameters])
    some = present.max(axis=0)
    return some, np.linalg.norm(np.where(present, norms, 0), axis=0)[some]


def _about(layer: Layer) -> str:
    infos = [parameter.info for parameter in layer.parameters.values()]
    count = sum(prod(info.shape) for info in infos)
    facts = [translated(layer.kind), parameter_count(count)]
    if not layer.node.used:
        facts.append(tr("never used"))
    if any(info.kept for info in infos):
        facts.append(tr("stored in part, measured whole"))
    return comma_list(facts)


def _weights(run: Run, layer: Layer, across: Axis, theme: Theme) -> WebPlot:
    weights = [parameter for role, parameter in layer.parameters.items() if "bias" not in role]
    mean, std, low, high = pooled(weights or list(layer.parameters.values()))
    extremes = np.concatenate([low, high])
    up = Axis.around(extremes[np.abs(extremes) <= BLOW_UP * np.nanmax([1, -low[0], high[0]])])
    colour = theme.series[2]
    traces = [
        Trace(band(across, up, run.steps, low, high, COLUMNS), colour, "band"),
        Trace(band(across, up, run.steps, mean - std, mean + std, COLUMNS), colour, "band"),
        Trace(line(across, up, run.steps, mean, COLUMNS), colour),
    ]
    readouts = [Readout(tr("s.d. {change}", change=_change(std)), colour, "band")]
    return WebPlot(
        tr("Weights") if weights else tr("Biases"), across, up, traces, readouts, notes([], up, [low, high])
    )


def _gradients(run: Run, layer: Layer, across: Axis, theme: Theme) -> WebPlot | None:
    some, norms = gradient_norm(list(layer.parameters.values()))
    if not some.any():
        return None
    up = Axis.logarithmic(norms[np.isfinite(norms) & (norms > 0)]) or Axis.around(norms)
    colour = theme.series[4]
    trace = Trace(line(across, up, run.steps[some], norms, COLUMNS), colour)
    floor = tr("zero is drawn at the bottom") if up.log and (norms == 0).any() else ""
    return WebPlot(
        tr("Gradient norm"),
        across,
        up,
        [trace],
        [Readout(_change(norms), colour)],
        notes([floor], up, [norms]),
    )


def _change(values: Array) -> str:
    ends = values[[0, -1]] if len(values) > 1 else values
    return " → ".join(format_value(float(value)) for value in ends)
