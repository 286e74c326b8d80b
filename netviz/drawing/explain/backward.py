"""The second act: the error travels back as δ, and gives each weight its gradient."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from netviz.analysis.explanation import Backpropagation, Explanation
from netviz.basics.messages import sentences, tr, translated
from netviz.drawing.explain.chain_rule import chain_rule_shot
from netviz.drawing.explain.formula import Piece
from netviz.drawing.explain.network import ARRIVAL, SETTLED, NetworkState
from netviz.drawing.explain.page import Page
from netviz.drawing.explain.storyboard import Shot, Storyboard
from netviz.wording.numbers import number


def backward_act(story: Explanation, learning: Backpropagation) -> Iterator[Shot]:
    yield Shot("backward", partial(_loss, learning), partial(_loss_view, learning), topic="loss")
    for layer in range(len(story.chain.layers) - 1, 0, -1):
        caption = (
            tr("{layer}: the error goes back", layer=story.chain.names[layer - 1]),
            tr("Each δ travels back along the same lines. The larger it is, the stronger its dot's colour."),
        )
        yield Shot(
            "backward", partial(_hidden, learning, layer), partial(_hidden_view, learning, layer), caption
        )
    yield chain_rule_shot(learning)


def _slope_name(board: Storyboard, layer: int) -> str:
    symbol = board.story.chain.layers[layer - 1].activation.symbol
    return f"{symbol if symbol in ('σ', 'tanh') else 'f'}′(z^{{{layer}}})"


def _slope_rule(board: Storyboard, layer: int) -> str:
    symbol = board.story.chain.layers[layer - 1].activation.symbol
    rules = {
        "σ": tr("The sigmoid's slope is σ′(z) = a·(1 − a)."),
        "tanh": tr("The slope is tanh′(z) = 1 − a²."),
        "ReLU": tr("ReLU's slope f′(z) is 1 where z > 0, and otherwise 0."),
        "": tr("A linear neuron's slope f′(z) is 1."),
    }
    if board.story.chain.layers[layer - 1].activation.slope is None:
        return tr("The {f} ties the neurons together, so each δ draws on all of them.", f=symbol)
    return rules.get(symbol, tr("f′(z) is the slope of {f}.", f=symbol))


def _through_activation(page: Page, board: Storyboard, learning: Backpropagation, layer: int) -> None:
    slope, units = board.story.chain.layers[layer - 1].activation.slope, board.units(layer)
    if slope:
        page.row(tr("slope ="), slope(board.story.values[layer - 1].z), units)
    page.row(f"δ^{{{layer}}} =", learning.gradients[layer - 1].delta, units, page.theme.loss)


def _loss(learning: Backpropagation, board: Storyboard) -> Page:
    layer, story, theme, loss = board.depth, board.story, board.canvas.theme, learning.loss
    units = board.units(layer)
    assert story.example.target is not None
    page = board.page(tr("The loss: {name}", name=translated(loss.title)), units)
    page.formula(loss.formula, " = ", (number(learning.before), theme.loss))
    count = tr("The number of outputs is n = {n:,}.", n=units.total) if loss.averages_outputs else ""
    page.aside(sentences([tr("o is an output and t its target."), count]))
    page.gap(12)
    page.row("o =", story.values[-1].a, units, theme.accuracy)
    page.row("t =", story.example.target, units)
    page.reveal()
    page.gap(18)
    if page.roomy:
        page.heading(tr("The error term δ = ∂E/∂z"))
    page.formula(f"∂E/∂o = {loss.derivative}")
    if story.chain.layers[-1].activation.slope:
        page.formula((f"δ^{{{layer}}}", theme.loss), f" = ∂E/∂o × {_slope_name(board, layer)}")
    page.aside(_slope_rule(board, layer))
    page.gap(12)
    page.reveal(ARRIVAL / 2)
    page.row("∂E/∂o =", learning.gradients[-1].a, units)
    _through_activation(page, board, learning, layer)
    page.reveal(ARRIVAL - 0.03, SETTLED)
    return page


def _loss_view(learning: Backpropagation, board: Storyboard) -> NetworkState:
    after = board.deltas(learning, board.depth)
    return NetworkState(board.depth, board.activations(), after, board.weights, deltas=True)


def _hidden(learning: Backpropagation, layer: int, board: Storyboard) -> Page:
    after, amber, total = layer + 1, board.canvas.theme.loss, tr("sum")
    here, there = learning.gradients[layer - 1 : after]
    dense, units, downstream = board.story.chain.layers[layer], board.units(layer), board.units(after)
    page = board.page(
        tr("{layer}: δ travels back and sums", layer=board.columns[layer].caption), units, downstream
    )
    slope = f" × {_slope_name(board, layer)}" if board.story.chain.layers[layer - 1].activation.slope else ""
    own: list[Piece] = [(f"        δ^{{{layer}}}", amber), f" = {total}{slope}"] if slope else []
    page.formula(f"{total} = ", *board.product((f"δ^{{{after}}}", amber), f"(W^{{{after}}})^{{T}}"), *own)
    page.script.insert(
        0,
        tr(
            "Each neuron takes the δs of the next layer, weighted by the same weights that carried its "
            "value forward."
        ),
    )
    page.aside(_slope_rule(board, layer))
    page.gap(10)
    page.row(f"δ^{{{after}}} =", there.delta, downstream, amber)
    board.write_weights(page, "W^{T} =", after, transposed=True)
    page.reveal()
    page.row(f"{total} =", here.a, units)
    _through_activation(page, board, learning, layer)
    page.reveal(ARRIVAL - 0.03, SETTLED)

    i = int(units.shown[np.abs(here.delta[0, units.shown]).argmax()])
    terms = [
        (f"δ^{{{after}}}_{{{j + 1}}}·{board.weight_name(after, i, j)}", there.delta[0, j], dense.W[i, j])
        for j in downstream.shown
    ]
    page.worked_sum(f"{total}_{{{i + 1}}}", terms, downstream.total, here.a[0, i])
    page.reveal(SETTLED + 0.05)
    return page


def _hidden_view(learning: Backpropagation, layer: int, board: Storyboard) -> NetworkState:
    after = layer + 1
    fills = board.deltas(learning, after), board.deltas(learning, layer)
    pulses = board.story.chain.layers[layer].W * learning.gradients[layer].delta, board.canvas.theme.loss
    return NetworkState(after, *fills, board.weights, [after], pulses=pulses, backward=True, deltas=True)
