"""The neurons and lines of the network panel."""

from itertools import islice

import numpy as np

from netviz.analysis.model.weights import WeightReader
from netviz.analysis.model.wiring import DrawnLayer
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.geometry import Rect
from netviz.drawing.network.places import Place
from netviz.drawing.network.plan import NetworkPlan
from netviz.drawing.spots.spot import Outline, Spot, SpotHistory
from netviz.runfile.run import Layer


def network_spots(plan: NetworkPlan, places: dict[DrawnLayer, Place], segments: Array) -> list[Spot]:
    """The spots of the units and the lines. `segments` are the lines' ends, in the order of the wiring."""
    run, groups, edges = plan.run, plan.wiring.lines, plan.options.edges
    biases = {block: index for block in places if (index := block.biases) is not None}
    # All in one pass, as each snapshot is read from disk.
    reader = WeightReader(run)
    index = np.concatenate([np.zeros(0, int), *(group.index for group in groups), *biases.values()])
    columns = iter(np.transpose([reader.at(step, index, edges) for step in run.steps]))
    weight, bias = {
        "change": (tr("change of weight"), tr("change of bias")),
        "gradients": (tr("gradient of weight"), tr("gradient of bias")),
    }.get(edges, (tr("weight"), tr("bias")))
    names = {block: _unit_names(plan, block) for block in places}

    lines, ends = [], iter(segments.reshape(-1, 4).tolist())
    touching: dict[tuple[DrawnLayer, int], list[Array]] = {}
    for group in groups:
        for start, end, position in zip(group.starts, group.ends, group.index, strict=True):
            name, values = f"{names[group.source][start]} → {names[group.target][end]}", next(columns)
            note = _element(group.target.layer, position)
            if group.pooled:
                note = tr("{weight}, which changed most of those between the two", weight=note)
            history = SpotHistory(run, name, weight, run.steps, values, note)
            lines.append(Spot("line", Rect(*next(ends)), history))
            for unit in ((group.source, start), (group.target, end)):
                touching.setdefault(unit, []).append(values)

    units = []
    for block, place in places.items():
        own = list(islice(columns, len(biases.get(block, ()))))
        for n, (name, circle) in enumerate(zip(names[block], place.circles.tolist(), strict=False)):
            if own:
                note = _element(block.layer, biases[block][n])
                history = SpotHistory(run, name, bias, run.steps, own[n], note)
            elif values_of_lines := touching.get((block, n)):  # it has no number of its own
                with np.errstate(all="ignore"):
                    norms = np.linalg.norm(np.array(values_of_lines, float), axis=0)
                quantity = tr("norm of its {n:,} lines", n=len(values_of_lines))
                history = SpotHistory(run, name, quantity, run.steps, norms)
            else:
                continue
            shape: Outline = "dot" if block.matrix and not plan.tiled else "box"
            units.append(Spot(shape, Rect.around(*circle), history))
    return units + lines


def unit_name(layer: Layer, unit: int) -> str:
    """A unit's name with its layer's. It is counted from 1, as in the formulas."""
    if layer.kind == "input":
        return f"{layer.title} {unit + 1}"
    if layer.kind == "conv":
        return tr("{layer}, channel {n}", layer=layer.title, n=unit + 1)
    return tr("{layer}, neuron {n}", layer=layer.title, n=unit + 1)


def _unit_names(plan: NetworkPlan, block: DrawnLayer) -> list[str]:
    if block.layer is None:
        return [tr("its input {n}", n=unit + 1) for unit in block.units.tolist()]
    named = [f"{block.layer.title} ({name})" for name in plan.names(block)]
    return named or [unit_name(block.layer, unit) for unit in block.units.tolist()]


def _element(layer: Layer | None, position: int) -> str:
    """A position in a snapshot as the model's code would index it, such as `fc1.weight[2, 0]`."""
    assert layer
    parameter = next(p for p in layer.parameters.values() if 0 <= position - p.start < p.info.stored_size)
    stored = np.unravel_index(position - parameter.start, parameter.info.stored_shape)
    indices = [int(parameter.indices(axis)[n]) for axis, n in enumerate(stored)]
    return f"{parameter.info.name}{indices}" if indices else parameter.info.name
