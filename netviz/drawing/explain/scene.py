"""The acts as one scene. Page k, counted from 0, is written between the times k and k + 1."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from netviz.analysis.explanation import Explanation, Missing
from netviz.arrays import Array
from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.explain.backward import backward_act
from netviz.drawing.explain.formula import Formula
from netviz.drawing.explain.forward import forward_act
from netviz.drawing.explain.network import DOT, ExampleNetwork, UnitColumn, column_pitch
from netviz.drawing.explain.page import GUTTER, NARROWEST_CELL, ROOMY, Page, among
from netviz.drawing.explain.products import products
from netviz.drawing.explain.storyboard import Shot, ShotMaker, Storyboard, choose_columns
from netviz.drawing.explain.update import update
from netviz.drawing.geometry import Rect
from netviz.drawing.header import draw_header, header_lines
from netviz.drawing.images import draw_picture, image_bytes
from netviz.drawing.network.legend import BAR, colour_bar
from netviz.drawing.network.limits import automatic_limit
from netviz.errors import NetvizError
from netviz.images import value_range
from netviz.options import Options
from netviz.wording.explanation import example_name
from netviz.words import keyword, tr, translatable

MOST_UNITS, NARROWEST_PAGE, GAP, TABS = 10, 580, 44, 480
DIGIT = 96
CODA = "matrices"
"""The last act. A single still shows the page before it, on which the example's story ends."""
WRITING = 0.35
"""About this share of a page's time is movement. Then it stands still, to be read."""


def page_count(story: Explanation) -> dict[str, int]:
    """The number of pages in each act that can be played."""
    pages = len(story.chain.layers) + 1
    learning = {} if isinstance(story.learning, Missing) else {"backward": pages, "update": 1}
    return {"forward": pages, **learning, CODA: 1}


class ExplanationScene:
    """An explanation's pages beside its network."""

    stops: Sequence[int] = ()

    def __init__(
        self, story: Explanation, options: Options, pages: range, *, on_slides: bool = False
    ) -> None:
        """`pages` are the ones to play, counted from 0 through all the acts."""
        self.canvas = canvas = Canvas(options)
        whole = canvas.page if canvas.compact else canvas.rect.inset(45, 22, 45, 20)
        body = whole.inset(top=header_lines(canvas).height + (2 if canvas.compact else 14))
        board, network = _lay_out(canvas, body, story, options)
        board = replace(board, headed=not on_slides)
        tabs = _header(canvas, whole, story, options, all_acts=whole.width > 1000 and not on_slides)

        scripts: list[ShotMaker] = list(forward_act(board))
        if not isinstance(story.learning, Missing):
            scripts += [*backward_act(board, story.learning), partial(update, board, story.learning)]
        scripts.append(partial(products, board, body))
        acts = [act for act, count in page_count(story).items() for _ in range(count)]
        self.shots = [scripts[number]() for number in pages]
        self.written = [shot.page for shot in self.shots]
        self.pages: Sequence[float] = range(1, len(pages) + 1)
        self.end = float(len(pages) - (len(pages) > 1 and acts[pages[-1]] == CODA))
        legend = network.inset(top=network.height - BAR)
        beside = min(DIGIT, network.width / 6) if _image(story) is not None else 0
        digit, network = network.inset(right=network.width - beside, bottom=BAR), network.inset(left=beside)
        self._margins = [
            [
                _tabs(canvas, tabs, acts, number),
                *([_legend(canvas, legend, shot, board)] if shot.view else []),
                *([_digit(canvas, digit, story)] if shot.view and beside else []),
            ]
            for shot, number in zip(self.shots, pages, strict=True)
        ]

        # A deep network is shown a few layers at a time.
        across = int(np.clip((network.width - DOT - 60) // column_pitch(canvas), 1, board.depth))
        self._firsts = [
            min((shot.view.layer - 1) // across * across, board.depth - across) if shot.view else None
            for shot in self.shots
        ]
        diagram = network.inset(bottom=BAR + (2 if canvas.compact else 16))
        self._diagrams = {
            first: ExampleNetwork(canvas, diagram, board.columns, first, first + across)
            for first in dict.fromkeys(self._firsts)
            if first is not None
        }

    def timeline(self) -> tuple[Array, Array]:
        numbers = np.arange(len(self.shots))[:, None]
        return np.append(0, numbers + np.ones(2)), np.append(0, numbers + np.array([WRITING, 1]))

    def show(self, t: float) -> None:
        now = int(np.clip(ceil(t) - 1, 0, len(self.shots) - 1))
        for number, (shot, margins) in enumerate(zip(self.shots, self._margins, strict=True)):
            for page in (shot.page, *margins):
                page.show(t - now if number == now else None)
        for first, diagram in self._diagrams.items():
            diagram.show(self.shots[now].view if first == self._firsts[now] else None, t - now)


def _lay_out(canvas: Canvas, rect: Rect, story: Explanation, options: Options) -> tuple[Storyboard, Rect]:
    """The page goes beside the network, or under it where the picture is not wide."""
    if not canvas.framed and not 0.55 <= options.size[0] / options.size[1] <= 2:
        raise NetvizError(
            f"An explanation needs a {keyword('size')} between portrait (9:16) and twice as wide as high."
        )
    columns, network, page = (_compact if canvas.compact else _spacious)(rect, story)
    in_sight = [
        among(layer.W, before.units, after.units).ravel()
        for layer, before, after in zip(story.chain.layers, columns, columns[1:], strict=False)
    ]
    largest = float(np.quantile(np.abs(np.concatenate(in_sight)), 0.95))
    limit = automatic_limit(largest) if options.color_limit == "auto" else options.color_limit
    return Storyboard(canvas, page, story, columns, limit), network


def _spacious(rect: Rect, story: Explanation) -> tuple[list[UnitColumn], Rect, Rect]:
    beside = rect.width > 980
    widest = 0.58 * rect.width if beside else rect.width
    rows = (rect.height - 340) / 24 if beside else (rect.height - 480) / 48
    columns = choose_columns(story, int(min(MOST_UNITS, (widest - GUTTER) / NARROWEST_CELL, rows)))
    slots = max(column.units.slots for column in columns)
    if beside:
        width = max(NARROWEST_PAGE, GUTTER + slots * NARROWEST_CELL)
        network, page = rect.columns([rect.width - GAP - width, width], GAP)
    else:
        height = max(490, 340 + 24 * slots)
        network, page = rect.rows([rect.height - 20 - height, height], 20)
    return columns, network, page


def _compact(rect: Rect, story: Explanation) -> tuple[list[UnitColumn], Rect, Rect]:
    """Fewer units. The diagram of a nearly square picture gets so little that it shows only three."""
    if rect.width > 1.2 * rect.height:
        width = max(400, 0.55 * rect.width)
        network, page = rect.columns([rect.width - 20 - width, width], 20)
    else:
        height = min(400, 0.58 * rect.height)
        network, page = rect.rows([rect.height - 10 - height, height], 10)
    rows = (page.height - (290 if page.height >= ROOMY else 205)) / 20
    most = min((page.width - GUTTER) / NARROWEST_CELL, rows, (network.height - 90) / 34, 8)
    return choose_columns(story, max(3, int(most))), network, page


def _header(canvas: Canvas, rect: Rect, story: Explanation, options: Options, all_acts: bool) -> Rect:
    """Returns the room for the names of the acts."""
    title = (
        (story.run.header.title or tr("One example, step by step"))
        if options.title is None
        else options.title
    )
    subtitle = partial(tr, translatable("{example}, at step {step:,}"), step=story.chain.step)
    room = rect.width - (260 if canvas.framed else 130) - canvas.measure(subtitle(example=""), HEADING)
    example = canvas.fit([example_name(story)], room, HEADING)
    tabs = TABS if all_acts else 110
    draw_header(canvas, rect, title, [subtitle(example=example)], (tabs, 0))
    return Rect(rect.right - tabs, rect.top, rect.right, rect.top + header_lines(canvas).height)


def _tabs(canvas: Canvas, rect: Rect, acts: list[str], number: int) -> Page:
    page, theme, x = Page(canvas, rect), canvas.theme, rect.right
    lines, count = header_lines(canvas), tr("page {n} of {total}", n=number + 1, total=len(acts))
    names = {
        "forward": tr("Forward"),
        "backward": tr("Backward"),
        "update": tr("Update"),
        CODA: tr("Matrices"),
    }
    for act in reversed(dict.fromkeys(acts if rect.width >= TABS else [acts[number]])):
        now, name = act == acts[number], names[act]
        width = canvas.measure(name, HEADING, bold=True)
        page.text(
            x - width / 2,
            rect.top + lines.first,
            name,
            HEADING,
            theme.text if now else None,
            "center",
            bold=now,
        )
        if now:
            canvas.line(
                [x - width, x],
                [rect.top + lines.first + (12 if canvas.compact else 16)] * 2,
                theme.accuracy if act == "forward" else theme.loss,
                3,
            )
        x -= width + 26
    if not canvas.framed:
        page.text(
            rect.right, rect.top + lines.second + (2 if canvas.compact else 0), count, NORMAL, align="right"
        )
    page.y = rect.bottom
    page.reveal()
    return page


def _image(story: Explanation) -> Array | None:
    images, row = story.chain.probe.images, story.example.origin
    return images[row] if images is not None and isinstance(row, int) else None


def _digit(canvas: Canvas, rect: Rect, story: Explanation) -> Page:
    """The example itself, of which the diagram shows only a few pixels."""
    page, image, images = Page(canvas, rect), _image(story), story.chain.probe.images
    assert image is not None and images is not None
    draw_picture(canvas, image_bytes(image, value_range(images), canvas.theme), rect.inset(right=6))
    page.y = rect.bottom
    page.reveal()
    return page


def _legend(canvas: Canvas, rect: Rect, shot: Shot, board: Storyboard) -> Page:
    page = Page(canvas, rect)
    theme = canvas.theme
    page.text(
        rect.left,
        rect.top + 10,
        tr("line = change of weight") if shot.change_limit else tr("line = weight"),
        NORMAL,
    )
    dots = [
        (tr("dot = "), theme.muted),
        (tr("activation"), theme.accuracy),
        (tr(" or "), theme.muted),
        ("δ", theme.loss),
    ]
    Formula(canvas, dots if shot.deltas else dots[:2], NORMAL).write(rect.left, rect.top + 33)
    bar = Rect(max(rect.left + 250, rect.right - 330), rect.top + 4, rect.right - 30, rect.top + 17)
    if bar.width > 130:
        colour_bar(canvas, bar, shot.change_limit or board.limit)
    page.y = rect.bottom
    page.reveal()
    return page
