"""The first act: values travel through the layers, down to the answer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from netviz.drawing.explain.answer import answer
from netviz.drawing.explain.diagram import ARRIVAL, SETTLED, View
from netviz.drawing.explain.stage import Beat, Script, Stage, source, source_unit, weight_name


def forward_act(stage: Stage) -> Iterator[Script]:
    for layer in range(1, stage.depth + 1):
        yield partial(_layer, stage, layer)
    yield partial(answer, stage)


def _layer(stage: Stage, layer: int) -> Beat:
    dense, values = stage.story.chain.layers[layer - 1], stage.story.values[layer - 1]
    inputs, neurons, blue = stage.units(layer - 1), stage.units(layer), stage.canvas.theme.accuracy
    X, (W, b, z, a) = source(layer), (f"{letter}^{{{layer}}}" for letter in "Wbza")
    symbol = dense.activation.symbol
    scaled = layer == 1 and stage.story.chain.probe.info.input_scaling

    page = stage.page(f"{stage.columns[layer].caption}: one matrix product", inputs, neurons)
    bias = "" if dense.b is None else f" + {b}"
    page.formula(
        f"{z} = ", (X, blue), f"·{W}{bias}        ", (a, blue), f" = {symbol}({z})" if symbol else f" = {z}"
    )
    key = f"w^{{{layer}}}_{{i,j}} joins input i to neuron j.{' The inputs are scaled.' if scaled else ''}"
    page.formula((key, page.theme.muted), size=16)
    page.y += 10
    page.row(f"{X} =", values.X, inputs, blue)
    page.matrix(f"{W} =", dense.W, inputs, neurons, stage.limit, "ij")
    if dense.b is not None:
        page.row(f"{b} =", dense.b, neurons)
    page.reveal()
    page.row(f"{z} =", values.z, neurons)
    page.row(f"{a} =", values.a, neurons, blue)
    page.reveal(ARRIVAL - 0.03, SETTLED)
    j = int(neurons.shown[np.abs(values.a[0, neurons.shown]).argmax()])
    index = f"^{{{layer}}}_{{{j + 1}}}"
    terms = [
        (f"{source_unit(layer, i)}·{weight_name(layer, i, j)}", values.X[0, i], dense.W[i, j])
        for i in inputs.shown
    ]
    added = None if dense.b is None else (f"b{index}", dense.b[j])
    page.worked_sum(f"z{index}", terms, inputs.total, values.z[0, j], added)
    page.reveal(SETTLED + 0.05)

    fills = stage.activations()
    before, after = ([*fills[:known], *[None] * (len(fills) - known)] for known in (layer, layer + 1))
    return Beat(page, View(layer, before, after, stage.weights, [layer], pulses=(values.X.T * dense.W, blue)))
