"""The acts as one scene. Page k, counted from 0, is written between the times k and k + 1."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from netviz.analysis.explanation import Explanation, Missing
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.explain.formula import Formula
from netviz.drawing.explain.layout import Rooms, margins, share_out
from netviz.drawing.explain.network import DOT, ExampleNetwork, NetworkState, column_pitch
from netviz.drawing.explain.page import Page, among
from netviz.drawing.explain.script import CODA, script
from netviz.drawing.explain.storyboard import Storyboard, choose_columns, passed_back, passed_on
from netviz.drawing.geometry import Rect
from netviz.drawing.header import draw_header, header_lines
from netviz.drawing.images import draw_picture
from netviz.drawing.inside.panel import example_picture
from netviz.drawing.network.legend import BAR, colour_bar
from netviz.drawing.network.limits import automatic_limit
from netviz.options import Options
from netviz.wording.explanation import at_step, example_name, story_title

TABS, ONE_TAB, DIGIT = 480, 140, 96
WRITING = 0.35
"""About this share of a page's time is movement. Then it stands still, to be read."""


class ExplanationScene:
    """An explanation's pages beside its network."""

    stops: Sequence[int] = ()

    def __init__(
        self,
        story: Explanation,
        options: Options,
        pages: Sequence[int],
        *,
        on_slides: bool = False,
        is_split: bool = False,
    ) -> None:
        """Draw these pages, counted from 0 through all acts. If it `is_split`, diagrams have their own."""
        self.canvas = canvas = Canvas(options)
        (whole, body), rooms = margins(canvas), share_out(canvas, story, is_split=is_split)
        onward, back = _boards(canvas, rooms, story, options, headed=not on_slides)
        tabs = _header(canvas, whole, story, options, all_acts=whole.width > 1000 and not on_slides)
        legend = rooms.network.inset(top=rooms.network.height - rooms.legend)
        beside = min(DIGIT, rooms.network.width / 6) if _has_image(story) else 0
        digit = rooms.network.inset(right=rooms.network.width - beside, bottom=rooms.legend)
        diagram = rooms.network.inset(left=beside, bottom=rooms.legend + (2 if canvas.compact else 16))
        # A deep network is shown a few layers at a time.
        across = int(np.clip((diagram.width - DOT - 60) // column_pitch(canvas), 1, onward.depth))

        shots = script(story, is_split=is_split)
        acts = [shot.act for shot in shots]
        self.written: list[Page] = []
        self._margins: list[list[Page]] = []
        self._views: list[tuple[ExampleNetwork, NetworkState] | None] = []
        self._diagrams: dict[tuple[bool, int], ExampleNetwork] = {}
        for number in pages:
            shot = shots[number]
            board = back if shot.act in ("backward", "update") else onward
            self.written.append(shot.write(board if shot.view else replace(board, rect=body)))
            self._margins.append([_tabs(canvas, tabs, acts, number)])
            if shot.view is None:
                self._views.append(None)
                continue
            view = shot.view(board)
            self._margins[-1].append(_legend(canvas, legend, view, board.limit))
            if beside:
                self._margins[-1].append(_digit(canvas, digit, story))
            first = min((view.layer - 1) // across * across, board.depth - across)
            if (key := (board is onward, first)) not in self._diagrams:
                self._diagrams[key] = ExampleNetwork(canvas, diagram, board.drawn, first, first + across)
            self._views.append((self._diagrams[key], view))
        self.pages: Sequence[float] = range(1, len(pages) + 1)
        ends_in_coda = len(pages) > 1 and acts[pages[-1]] == CODA
        self.end = float(len(pages) - 1 if ends_in_coda else len(pages))

    def timeline(self) -> tuple[Array, Array]:
        numbers = np.arange(len(self.written))[:, None]
        return np.append(0, numbers + np.ones(2)), np.append(0, numbers + np.array([WRITING, 1]))

    def show(self, t: float) -> None:
        now = int(np.clip(ceil(t) - 1, 0, len(self.written) - 1))
        for number, (written, around) in enumerate(zip(self.written, self._margins, strict=True)):
            for page in (written, *around):
                page.show(t - now if number == now else None)
        shown, view = self._views[now] or (None, None)
        for diagram in self._diagrams.values():
            diagram.show(view if diagram is shown else None, t - now)


def _boards(
    canvas: Canvas, rooms: Rooms, story: Explanation, options: Options, headed: bool
) -> tuple[Storyboard, Storyboard]:
    """The storyboards for the way forward and back. Where room is short, each shows its own units."""
    written, drawn = (choose_columns(story, passed_on(story), most) for most in (rooms.written, rooms.drawn))
    in_sight = [
        among(layer.W, before.units, after.units).ravel()
        for layer, before, after in zip(story.chain.layers, drawn, drawn[1:], strict=False)
    ]
    largest = float(np.quantile(np.abs(np.concatenate(in_sight)), 0.95))
    limit = automatic_limit(largest) if options.color_limit == "auto" else options.color_limit
    onward = Storyboard(canvas, rooms.page, story, written, drawn, limit, headed)
    if isinstance(story.learning, Missing) or not canvas.compact:
        return onward, onward
    deltas = passed_back(story, story.learning)
    written, drawn = (choose_columns(story, deltas, most) for most in (rooms.written, rooms.drawn))
    return onward, replace(onward, columns=written, drawn=drawn)


def _header(canvas: Canvas, rect: Rect, story: Explanation, options: Options, all_acts: bool) -> Rect:
    """Draw the header. Returns the room for the names of the acts."""
    step = story.chain.step
    room = rect.width - (260 if canvas.framed else 130) - canvas.measure(at_step("", step), HEADING)
    example = canvas.fit([example_name(story)], room, HEADING)
    tabs = TABS if all_acts else ONE_TAB
    draw_header(canvas, rect, story_title(story.run, options.title), [at_step(example, step)], (tabs, 0))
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
        y = rect.top + lines.first
        page.text(x - width / 2, y, name, HEADING, theme.text if now else None, "center", bold=now)
        if now:
            under = y + (12 if canvas.compact else 16)
            canvas.line([x - width, x], [under, under], theme.accuracy if act == "forward" else theme.loss, 3)
        x -= width + 26
    if not canvas.framed:
        page.text(
            rect.right, rect.top + lines.second + (2 if canvas.compact else 0), count, NORMAL, align="right"
        )
    page.y = rect.bottom
    page.reveal()
    return page


def _has_image(story: Explanation) -> bool:
    return story.chain.probe.images is not None and isinstance(story.example.origin, int)


def _digit(canvas: Canvas, rect: Rect, story: Explanation) -> Page:
    """The example itself, of which the diagram shows only a few pixels."""
    page, row = Page(canvas, rect), story.example.origin
    assert isinstance(row, int)
    draw_picture(canvas, example_picture(canvas, story.chain.probe, row), rect.inset(right=6))
    page.y = rect.bottom
    page.reveal()
    return page


def _legend(canvas: Canvas, rect: Rect, view: NetworkState, limit: float) -> Page:
    """Two lines and a colour bar, or one line where `rect` is too low for those."""
    page, theme = Page(canvas, rect), canvas.theme
    lines = tr("line = change of weight") if view.change_limit else tr("line = weight")
    page.text(rect.left, rect.top + 10, lines, NORMAL)
    dots = [
        (tr("dot = "), theme.muted),
        (tr("activation"), theme.accuracy),
        (tr(" or "), theme.muted),
        ("δ", theme.loss),
    ]
    key = Formula(canvas, dots if view.deltas else dots[:2], NORMAL)
    if round(rect.height) < BAR:
        key.write(rect.right - key.width, rect.top + 10)
    else:
        key.write(rect.left, rect.top + 33)
        bar = Rect(max(rect.left + 250, rect.right - 330), rect.top + 4, rect.right - 30, rect.top + 17)
        if bar.width > 130:
            colour_bar(canvas, bar, view.change_limit or limit)
    page.y = rect.bottom
    page.reveal()
    return page
