"""The page that writes one weight's gradient as a product of derivatives."""

from functools import partial
from typing import NamedTuple

import numpy as np

from netviz.analysis.explanation import Backpropagation
from netviz.basics.messages import tr
from netviz.drawing.canvas import NORMAL, SMALL
from netviz.drawing.explain.formula import Formula, fraction, fraction_rise, plain
from netviz.drawing.explain.network import SETTLED, NetworkState
from netviz.drawing.explain.page import Page, among
from netviz.drawing.explain.storyboard import Shot, Storyboard, source_unit
from netviz.wording.numbers import factor, number


class Derivative(NamedTuple):
    """One derivative in the chain."""

    over: str
    under: str
    value: float
    colour: str
    meaning: str


def chosen_weight(board: Storyboard, learning: Backpropagation) -> tuple[int, int, int]:
    """(layer, input, neuron) of the steepest weight in sight, in the first layer that learns anything."""
    found = []
    for layer, dense in enumerate(board.story.chain.layers, 1):
        rows, columns = board.units(layer - 1), board.units(layer)
        sizes = np.abs(among(learning.gradients[layer - 1].W, rows, columns))
        i, j = np.unravel_index(sizes.argmax(), sizes.shape)
        found.append(("W" in dense.frozen, not sizes.any(), layer, int(rows.shown[i]), int(columns.shown[j])))
    return min(found)[2:]


def chain_rule_shot(learning: Backpropagation) -> Shot:
    caption = (
        tr("From one weight to the loss"),
        tr("The marked weight changes the loss only through the marked lines that follow it."),
    )
    return Shot("backward", partial(_page, learning), partial(_view, learning), caption, "chain-rule")


def _page(learning: Backpropagation, board: Storyboard) -> Page:
    layer, i, j = chosen_weight(board, learning)
    theme, gradients = board.canvas.theme, learning.gradients[layer - 1]
    w, x = board.weight_name(layer, i, j), source_unit(layer, i)
    carried, result = board.story.values[layer - 1].X[0, i], f" = {number(gradients.W[i, j])}"
    page = board.page(tr("The chain rule for one weight"))
    links = _from_the_loss(board, learning, layer, j)
    most_links = 4 if page.roomy and not board.canvas.compact else 2
    if not links or len(links) > most_links:
        links = _from_the_neuron(board, learning, layer, j)
    meaning = tr("the value that the weight carries")
    links.append(Derivative(links[-1].under, f"∂{w}", carried, theme.accuracy, meaning))

    _write_links(page, w, links)
    product = [piece for link in links for piece in (" × ", (factor(link.value), link.colour))][1:]
    page.formula(f"∂E/∂{w} = ", *product, result, size=26)
    page.gap(16)
    page.reveal(SETTLED - 0.08)

    page.aside(tr("So a weight's gradient is its source's activation times its target's δ:"))
    page.gap(4)
    symbols = (x, theme.accuracy), " × ", (f"δ^{{{layer}}}_{{{j + 1}}}", theme.loss)
    numbers = (factor(carried), theme.accuracy), " × ", (factor(gradients.delta[0, j]), theme.loss)
    page.formula(*symbols, " = ", *numbers, result, aside=True)
    page.reveal(SETTLED + 0.05)
    return page


def _view(learning: Backpropagation, board: Storyboard) -> NetworkState:
    layer, i, j = chosen_weight(board, learning)
    fills, traced = board.deltas(learning, layer), [(layer, i, j)]
    for later in range(layer + 1, board.depth + 1):
        traced += [(later, traced[-1][2], int(k)) for k in board.drawn[later].units.shown]
        if board.units(later).total > 1:
            break
    return NetworkState(layer, fills, fills, board.weights, traced=traced, deltas=True)


def _from_the_loss(board: Storyboard, learning: Backpropagation, layer: int, j: int) -> list[Derivative]:
    """Every derivative from the loss back to the neuron's sum, if only one path leads there."""
    story, theme = board.story, board.canvas.theme
    onward = range(board.depth, layer - 1, -1)
    is_one_path = all(board.units(later).total == 1 for later in onward[:-1])
    if layer == board.depth or not is_one_path or not all(d.activation.slope for d in story.chain.layers):
        return []
    links = [
        Derivative("∂E", "∂o", learning.gradients[-1].a[0, 0], theme.loss, tr("from the loss's formula"))
    ]
    for later in onward:
        unit = j if later == layer else 0
        activation, index = story.chain.layers[later - 1].activation, f"^{{{later}}}_{{{unit + 1}}}"
        if later < board.depth:
            weight = story.chain.layers[later].W[unit, 0]
            links.append(
                Derivative(links[-1].under, f"∂a{index}", weight, theme.text, tr("the weight on the way"))
            )
        if activation.symbol and activation.slope:  # a linear neuron's sum is its activation
            slope = activation.slope(story.values[later - 1].z)[0, unit]
            links.append(
                Derivative(
                    links[-1].under, f"∂z{index}", slope, theme.text, tr("the slope of the activation")
                )
            )
    return links


def _from_the_neuron(board: Storyboard, learning: Backpropagation, layer: int, j: int) -> list[Derivative]:
    """The derivatives back to the neuron's sum, with all the paths beyond it summed up in one."""
    theme, gradients, index = board.canvas.theme, learning.gradients[layer - 1], f"^{{{layer}}}_{{{j + 1}}}"
    slope = board.story.chain.layers[layer - 1].activation.slope
    if not slope:
        return [Derivative("∂E", f"∂z{index}", gradients.delta[0, j], theme.loss, tr("the neuron's δ"))]
    origin = tr("from the loss's formula") if layer == board.depth else tr("the weighted sum of the next δs")
    steepness = slope(board.story.values[layer - 1].z)[0, j]
    return [
        Derivative("∂E", f"∂a{index}", gradients.a[0, j], theme.loss, origin),
        Derivative(f"∂a{index}", f"∂z{index}", steepness, theme.text, tr("the slope of the activation")),
    ]


def _write_links(page: Page, w: str, links: list[Derivative]) -> None:
    """Write the derivatives as a row of fractions, and then one by one with their values."""
    canvas, left = page.canvas, page.rect.left
    half = fraction_rise(canvas) + 14
    y, space = page.y + half + 20 * page.ease, " " if len(links) > 3 else "  "
    end = fraction(canvas, left, y, "∂E", f"∂{w}", page.theme.text)
    for place, link in enumerate(links):
        end = Formula(canvas, [f"{space}{'×' if place else '='}{space}"], 24).write(end, y)
        end = fraction(canvas, end, y, link.over, link.under, link.colour)
    page.y = y + half + 38 * page.ease
    page.reveal()

    texts = [f"{link.over}/{link.under} = {number(link.value)}" for link in links]
    lines = [Formula(canvas, [(text, link.colour)]) for text, link in zip(texts, links, strict=True)]
    beside, size = left + max(line.width for line in lines) + 18, SMALL if canvas.compact else NORMAL
    has_room = all(beside + canvas.measure(link.meaning, size) <= page.rect.right for link in links)
    for place, (text, line, link) in enumerate(zip(texts, lines, links, strict=True)):
        line.write(left, page.y + 18)
        if has_room:
            page.text(beside, page.y + 18, link.meaning, size)
        page.script.append(f"{plain([text])}: {link.meaning}")
        page.y += 31 + (45 * page.ease) / len(links)
        page.reveal(0.6 * (place + 1) / len(links))
    page.gap(16)
