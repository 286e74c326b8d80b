"""The third act: every weight takes one step against its gradient."""

from functools import partial

import numpy as np

from netviz.analysis.explanation import Backpropagation
from netviz.basics.messages import tr
from netviz.drawing.canvas import NORMAL
from netviz.drawing.explain.chain_rule import chosen_weight
from netviz.drawing.explain.network import ARRIVAL, SETTLED, NetworkState
from netviz.drawing.explain.page import Page, among
from netviz.drawing.explain.storyboard import Shot, Storyboard
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import limit_for
from netviz.wording.explanation import illustration_note
from netviz.wording.numbers import digits_apart, factor, number


def update_act(learning: Backpropagation) -> Shot:
    caption = (
        tr("How far each weight moves"),
        tr("The lines show the changes of the weights, and the dots show the values after the step."),
    )
    return Shot("update", partial(_page, learning), partial(_view, learning), caption)


def _page(learning: Backpropagation, board: Storyboard) -> Page:
    layers, theme = board.story.chain.layers, board.canvas.theme
    page = board.page(tr("All weights move together"))
    page.gap(10)
    page.formula(f"w ← w − η·∂E/∂w        η = {number(learning.lr)}", size=26)
    page.gap(6)
    frozen = tr("Frozen parameters stay put.") if any(layer.frozen for layer in layers) else ""
    rule = tr(
        "One step of plain gradient descent on this one example, "
        "with every gradient taken before anything moves."
    )
    page.aside(f"{rule} {frozen}")
    if learning.caveat:
        page.gap(6)
        page.note(illustration_note(learning.caveat), theme.loss)
    page.gap(32)
    page.reveal()

    layer, i, j = chosen_weight(board, learning)
    old, new = layers[layer - 1].W[i, j], learning.layers[layer - 1].W[i, j]
    if "W" not in layers[layer - 1].frozen:
        digits, gradient = digits_apart(old, new), learning.gradients[layer - 1].W[i, j]
        step = f"{number(old, digits)} − {number(learning.lr)} × {factor(gradient)} = {number(new, digits)}"
        page.formula(f"{board.weight_name(layer, i, j)} ← {step}", size=26)
        page.gap(36)
    page.reveal(ARRIVAL / 2)
    page.heading(tr("The loss on this example"))
    page.gap(6)
    _bar(page, learning, tr("before"), learning.before, theme.muted)
    page.reveal(ARRIVAL / 2)
    _bar(page, learning, tr("after"), learning.after, theme.loss)
    page.reveal(ARRIVAL, SETTLED)
    if not learning.after < learning.before:
        page.note(
            tr("The loss does not change.")
            if learning.after == learning.before
            else tr("The step was too long, and overshot.")
        )
        page.reveal(SETTLED)
    return page


def _view(learning: Backpropagation, board: Storyboard) -> NetworkState:
    layer, _, _ = chosen_weight(board, learning)
    changes = [new.W - old.W for old, new in zip(board.story.chain.layers, learning.layers, strict=True)]
    units = [column.units for column in board.drawn]
    in_sight = [among(change, units[c], units[c + 1]) for c, change in enumerate(changes)]
    limit = limit_for(0.7 * max(np.abs(change).max() for change in in_sight))
    fills = board.activations(), board.activations(learning.values)
    lines = [change / limit for change in changes]
    return NetworkState(layer, *fills, lines, range(1, board.depth + 1), growing=True, change_limit=limit)


def _bar(page: Page, learning: Backpropagation, name: str, value: float, colour: str) -> None:
    y = page.y + 18
    longest = np.nanmax(np.abs([learning.before, learning.after, 1e-300]))
    length = (page.rect.width - 240) * (abs(value) / longest if np.isfinite(longest * value) else 0)
    page.text(page.rect.left, y, name, NORMAL)
    page.canvas.box(Rect(page.rect.left + 70, y - 13, page.rect.left + 71 + length, y + 13), colour)
    text = number(value, digits_apart(learning.before, learning.after))
    page.text(page.rect.left + 83 + length, y, text, 20, colour)
    page.y += 32 + 10 * page.ease
