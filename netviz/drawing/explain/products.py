"""The page that shows a neuron, a layer and a batch as one and the same product."""

import numpy as np

from netviz.basics.arrays import Array, spread
from netviz.basics.messages import tr
from netviz.drawing.canvas import HEADING, NORMAL, SMALL
from netviz.drawing.explain.page import Page, Units, among, with_ellipses
from netviz.drawing.explain.storyboard import Storyboard
from netviz.drawing.geometry import Rect
from netviz.wording.numbers import cells

SIGN, WORDS, CELL = 34, 300, 56
"""The widths of a sign between matrices, of the words beside them, and of the narrowest cell."""


def products(board: Storyboard) -> Page:
    """Write the page with the first layer's own numbers. What all three have in common is framed."""
    rect = board.rect
    page = board.page(tr("A neuron, a layer, a batch: the same product"))
    W, (X, count) = board.story.chain.layers[0].W, _batch(board)
    n = len(W)
    body = rect.inset(top=page.y - rect.top + 10 * page.ease)
    beside = body.width >= WORDS + 2 * SIGN + 9 * CELL
    width, height = body.width - 2 * SIGN - (WORDS if beside else 0), body.height / 3 - (14 if beside else 32)
    most = int(np.clip(min(width / CELL / 3, height / 19), 2, 4))
    inputs, neurons = (_first(total, most) for total in W.shape)
    most_rows = most - 1 if count > most else most  # the ellipsis takes a row
    rows, one = Units(np.arange(min(len(X), most_rows)), count), Units(np.zeros(1, int), 1)
    is_flipped = board.neurons_first
    stacked, widest = (neurons, rows) if is_flipped else (rows, neurons)
    page.cell = min(80, width / (inputs.slots + 2 * widest.slots))
    page.pitch = min(36, height / max(inputs.slots, stacked.slots))
    page.size = float(np.clip(min(page.cell / 4.2, page.pitch / 1.5), SMALL, 20))

    if is_flipped:
        more, each_neuron = tr("A batch: more columns"), tr("a row for each neuron")
        made_up, each_example = tr("two made-up columns are added"), tr("a column for each example")
    else:
        more, each_neuron = tr("A batch: more rows"), tr("a column for each neuron")
        made_up, each_example = tr("two made-up rows are added"), tr("a row for each example")
    bands = (
        (tr("A neuron: a dot product"), tr("one row × one column"), one, Units(neurons.shown[:1], 1)),
        (tr("A layer: a matrix product"), each_neuron, one, neurons),
        (more, made_up if len(board.story.chain.inputs) == 1 else each_example, rows, neurons),
    )
    factors = [(X, page.theme.accuracy), (W, page.theme.text)]
    if is_flipped:
        factors = [(matrix.T, colour) for matrix, colour in reversed(factors)]
    for place, (band, (title, meaning, examples, units)) in enumerate(
        zip(body.rows([1] * 3), bands, strict=True)
    ):
        down, across = (units, examples) if is_flipped else (examples, units)
        shapes = (
            f"({down.total:,} × {n:,}) · ({n:,} × {across.total:,}) = ({down.total:,} × {across.total:,})"
        )
        page.script.append(f"{title}, {meaning}: {shapes}")
        if beside:
            page.text(band.left, band.y - 24, title, 20, page.theme.text, bold=True, width=WORDS - 10)
            for y, text in ((band.y + 2, meaning), (band.y + 24, shapes)):
                page.text(band.left, y, text, NORMAL, width=WORDS - 10)
        else:
            _words_above(page, band, title, f"{meaning}: {shapes}", meaning)
        area = band.inset(left=WORDS) if beside else band.inset(top=22)
        _product(page, area, factors, (down, inputs, across), widest.slots)
        page.y = band.bottom
        page.reveal(0.3 * place)
    page.script.append(
        tr("Each neuron then adds its bias. A GPU computes all the cells of such a product at once.")
    )
    return page


def _batch(board: Storyboard) -> tuple[Array, int]:
    """The example over a few others, and how many there are in all."""
    x, inputs = board.story.example.x, board.story.chain.inputs
    if len(inputs) == 1:
        return np.vstack([x, 2 * x, 3 * x]), 3
    others = inputs[(inputs != x).any(axis=1)]
    picked = others[spread(len(others), 5)]
    return np.vstack([x, picked[1:] if len(picked) > 3 else picked]), len(others) + 1


def _first(total: int, most: int) -> Units:
    """The first units. These matrices have no numbered rows, so what is shown must be their corner."""
    return Units(np.arange(total if total <= most else most - 1), total)


def _words_above(page: Page, band: Rect, title: str, *remarks: str) -> None:
    canvas = page.canvas
    page.text(band.left, band.top + 11, title, HEADING, page.theme.text, bold=True, width=band.width)
    x = band.left + canvas.measure(title, HEADING, bold=True) + 16
    page.text(x, band.top + 11, canvas.fit([*remarks, ""], band.right - x), SMALL)


def _product(
    page: Page, area: Rect, factors: list[tuple[Array, str]], units: tuple[Units, Units, Units], room: int
) -> None:
    """Write one product. Each matrix has the same place in all three, with `room` for the most columns."""
    (rows, inputs, columns), theme = units, page.theme
    (first, first_colour), (second, second_colour) = factors
    width = (inputs.slots + 2 * room) * page.cell + 2 * SIGN
    left = area.left + min(40, (area.width - width) / 2)
    matrices = (
        (first, rows, inputs, first_colour, (inputs.slots, 1), "·"),
        (second, inputs, columns, second_colour, (1, inputs.slots), "="),
        (first @ second, rows, columns, theme.loss, (1, 1), ""),
    )
    for values, down, across, colour, framed, sign in matrices:
        # Formatted together, so that a number looks the same in each row.
        texts = among(np.reshape(cells(values), values.shape), down, across).tolist()
        top = area.y - down.slots * page.pitch / 2
        frame = Rect(left, top, left + framed[0] * page.cell, top + framed[1] * page.pitch)
        page.canvas.box(frame.inset(2, 0, 2, 0), theme.tint(colour, 0.16))
        whole = Rect(left, top, left + across.slots * page.cell, top + down.slots * page.pitch)
        page.bracketed(whole, with_ellipses(texts, down, across), colour)
        left += (inputs.slots if values is first else room) * page.cell + SIGN
        page.text(left - SIGN / 2, area.y, sign, 26, theme.text, "center", bold=True)
