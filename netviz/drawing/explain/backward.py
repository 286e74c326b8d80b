"""The second act: the error travels back as δ, and gives each weight its gradient."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from netviz.analysis.explanation import Backpropagation
from netviz.drawing.canvas import NORMAL
from netviz.drawing.explain.formula import Formula, Piece, fraction
from netviz.drawing.explain.network import ARRIVAL, SETTLED, Fill, NetworkState
from netviz.drawing.explain.page import Page, among
from netviz.drawing.explain.storyboard import Shot, ShotMaker, Storyboard, source_unit, weight_name
from netviz.wording.numbers import factor, number
from netviz.words import tr, translated


def backward_act(board: Storyboard, learning: Backpropagation) -> Iterator[ShotMaker]:
    yield partial(_loss, board, learning)
    for layer in range(board.depth - 1, 0, -1):
        yield partial(_hidden, board, learning, layer)
    yield partial(_chain_rule, board, learning)


def chosen_weight(board: Storyboard, learning: Backpropagation) -> tuple[int, int, int]:
    """(layer, input, neuron) of the steepest weight in sight, in the first layer that learns anything."""
    found = []
    for layer, dense in enumerate(board.story.chain.layers, 1):
        rows, columns = board.units(layer - 1), board.units(layer)
        sizes = np.abs(among(learning.gradients[layer - 1].W, rows, columns))
        i, j = np.unravel_index(sizes.argmax(), sizes.shape)
        found.append(("W" in dense.frozen, not sizes.any(), layer, int(rows.shown[i]), int(columns.shown[j])))
    return min(found)[2:]


def _fills(board: Storyboard, learning: Backpropagation, reached: int) -> list[Fill]:
    """Activations, replaced by δ from layer `reached` on."""
    deltas: list[Fill] = [(gradients.delta, board.canvas.theme.loss) for gradients in learning.gradients]
    return board.activations()[:reached] + deltas[reached - 1 :]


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


def _loss(board: Storyboard, learning: Backpropagation) -> Shot:
    layer, story, theme, loss = board.depth, board.story, board.canvas.theme, learning.loss
    units = board.units(layer)
    assert story.example.target is not None
    page = board.page(tr("The loss: {name}", name=translated(loss.title)), units)
    page.formula(loss.formula, " = ", (number(learning.before), theme.loss))
    count = tr("The number of outputs is n = {n:,}.", n=units.total) if loss.averages_outputs else ""
    page.note(f"{tr('o is an output and t its target.')} {count}")
    page.y += 12
    page.row("o =", story.values[-1].a, units, theme.accuracy)
    page.row("t =", story.example.target, units)
    page.reveal()
    page.y += 18
    page.heading(tr("The error term δ = ∂E/∂z"))
    page.formula(f"∂E/∂o = {loss.derivative}")
    if story.chain.layers[-1].activation.slope:
        page.formula((f"δ^{{{layer}}}", theme.loss), f" = ∂E/∂o × {_slope_name(board, layer)}")
    page.note(_slope_rule(board, layer))
    page.y += 12
    page.reveal(ARRIVAL / 2)
    page.row("∂E/∂o =", learning.gradients[-1].a, units)
    _through_activation(page, board, learning, layer)
    page.reveal(ARRIVAL - 0.03, SETTLED)
    return Shot(
        page,
        NetworkState(layer, board.activations(), _fills(board, learning, layer), board.weights),
        deltas=True,
    )


def _hidden(board: Storyboard, learning: Backpropagation, layer: int) -> Shot:
    after, amber, total = layer + 1, board.canvas.theme.loss, tr("sum")
    here, there = learning.gradients[layer - 1 : after]
    dense, units, downstream = board.story.chain.layers[layer], board.units(layer), board.units(after)
    page = board.page(
        tr("{layer}: δ travels back and sums", layer=board.columns[layer].caption), units, downstream
    )
    slope = f" × {_slope_name(board, layer)}" if board.story.chain.layers[layer - 1].activation.slope else ""
    own: list[Piece] = [(f"        δ^{{{layer}}}", amber), f" = {total}{slope}"] if slope else []
    page.formula(f"{total} = ", (f"δ^{{{after}}}", amber), f"·(W^{{{after}}})^{{T}}", *own)
    page.note(_slope_rule(board, layer))
    page.y += 10
    page.row(f"δ^{{{after}}} =", there.delta, downstream, amber)
    page.matrix("W^{T} =", dense.W.T, downstream, units, board.limit, "ji")
    page.reveal()
    page.row(f"{total} =", here.a, units)
    _through_activation(page, board, learning, layer)
    page.reveal(ARRIVAL - 0.03, SETTLED)

    i = int(units.shown[np.abs(here.delta[0, units.shown]).argmax()])
    terms = [
        (f"δ^{{{after}}}_{{{j + 1}}}·{weight_name(after, i, j)}", there.delta[0, j], dense.W[i, j])
        for j in downstream.shown
    ]
    page.worked_sum(f"{total}_{{{i + 1}}}", terms, downstream.total, here.a[0, i])
    page.reveal(SETTLED + 0.05)
    fills = _fills(board, learning, after), _fills(board, learning, layer)
    view = NetworkState(
        after, *fills, board.weights, [after], pulses=(dense.W * there.delta, amber), backward=True
    )
    return Shot(page, view, deltas=True)


def _chain_rule(board: Storyboard, learning: Backpropagation) -> Shot:
    layer, i, j = chosen_weight(board, learning)
    theme, values = board.canvas.theme, board.story.values[layer - 1]
    gradients = learning.gradients[layer - 1]
    slope = board.story.chain.layers[layer - 1].activation.slope
    index, w, x = f"^{{{layer}}}_{{{j + 1}}}", weight_name(layer, i, j), source_unit(layer, i)
    links = [("∂E", f"∂z{index}", gradients.delta[0, j], theme.loss, tr("the neuron's δ"))]
    if slope:
        origin = (
            tr("from the loss's formula") if layer == board.depth else tr("the weighted sum of the next δs")
        )
        links = [
            ("∂E", f"∂a{index}", gradients.a[0, j], theme.loss, origin),
            (
                f"∂a{index}",
                f"∂z{index}",
                slope(values.z)[0, j],
                theme.text,
                tr("the slope of the activation"),
            ),
        ]
    links.append(
        (f"∂z{index}", f"∂{w}", values.X[0, i], theme.accuracy, tr("the value that the weight carries"))
    )

    page = board.page(tr("The chain rule for one weight"))
    canvas, left, y = board.canvas, page.rect.left, page.y + 58
    end = fraction(canvas, left, y, "∂E", f"∂{w}", theme.text)
    for place, (over, under, _, colour, _) in enumerate(links):
        end = Formula(canvas, ["  ×  " if place else "  =  "], 24).write(end, y)
        end = fraction(canvas, end, y, over, under, colour)
    page.y += 134
    page.reveal()
    lines = [
        Formula(canvas, [(f"{over}/{under} = {number(value)}", colour)])
        for over, under, value, colour, _ in links
    ]
    beside = left + max(line.width for line in lines) + 22
    for place, (line, link) in enumerate(zip(lines, links, strict=True)):
        line.write(left, page.y + 18)
        page.text(beside, page.y + 18, link[-1], NORMAL, width=page.rect.right - beside)
        page.y += 46
        page.reveal(0.2 * (place + 1))
    page.y += 16
    product = [piece for *_, value, colour, _ in links for piece in (" × ", (factor(value), colour))][1:]
    page.formula(f"∂E/∂{w} = ", *product, f" = {number(gradients.W[i, j])}", size=26)
    page.y += 16
    page.reveal(SETTLED - 0.08)
    page.note(tr("So a weight's gradient is its source's activation times its target's δ:"))
    page.y += 4
    x_piece, delta_piece = (x, theme.accuracy), (f"δ{index}", theme.loss)
    numbers = (factor(values.X[0, i]), theme.accuracy), " × ", (factor(gradients.delta[0, j]), theme.loss)
    page.formula(x_piece, " × ", delta_piece, " = ", *numbers, f" = {number(gradients.W[i, j])}")
    page.reveal(SETTLED + 0.05)

    onward = [(layer + 1, j, k) for k in board.units(layer + 1).shown] if layer < board.depth else []
    fills = _fills(board, learning, layer)
    return Shot(
        page, NetworkState(layer, fills, fills, board.weights, traced=[(layer, i, j), *onward]), deltas=True
    )
