"""How an explanation's picture is shared between the diagram and the arithmetic."""

from dataclasses import dataclass

from netviz.analysis.explanation import Explanation
from netviz.basics.messages import keyword
from netviz.drawing.canvas import Canvas
from netviz.drawing.explain.network import CAPTIONS
from netviz.drawing.explain.page import GUTTER, NARROWEST_CELL, ROOMY, most_slots
from netviz.drawing.explain.storyboard import slots_for
from netviz.drawing.geometry import Rect
from netviz.drawing.header import header_lines
from netviz.drawing.network.legend import BAR
from netviz.errors import NetvizError
from netviz.options import Options

MOST_UNITS, NARROWEST_PAGE, NARROWEST_DIAGRAM, GAP = 10, 580, 200, 44
HEADING_HEIGHT, FLATTEST_DOT, KEY_LINE = 30, 24, 20


@dataclass(frozen=True)
class Rooms:
    """Where the parts of an explanation go, and how many units of a layer each has room for."""

    page: Rect
    network: Rect
    """For the diagram, with its legend at the bottom."""
    written: int
    drawn: int
    legend: float = BAR
    """Its height."""


def margins(canvas: Canvas) -> tuple[Rect, Rect]:
    """What lies within the margins, and the part of it under the header."""
    whole = canvas.page if canvas.compact else canvas.rect.inset(45, 22, 45, 20)
    return whole, whole.inset(top=header_lines(canvas).height + (2 if canvas.compact else 14))


def needs_split(story: Explanation, options: Options) -> bool:
    """Whether large text or a template leaves too little room for the network beside its arithmetic."""
    is_small = max(_widths(story)) <= MOST_UNITS  # no page of its own would show a wider one whole
    if not (options.text == "large" or (options.framed and is_small)):
        return False
    shared = share_out(Canvas(options), story, is_split=False)
    return shared.drawn < max(_widths(story)) or shared.network.width < NARROWEST_DIAGRAM


def share_out(canvas: Canvas, story: Explanation, *, is_split: bool) -> Rooms:
    """Put the page beside the network, under it where the picture is not wide, or else after it."""
    if not canvas.framed and not 0.55 <= canvas.size[0] / canvas.size[1] <= 2:
        raise NetvizError(
            f"An explanation needs a {keyword('size')} between portrait (9:16) and twice as wide as high."
        )
    _, body = margins(canvas)
    if is_split:
        return _split(canvas, body)
    return _compact(body) if canvas.compact else _spacious(body, story)


def _widths(story: Explanation) -> list[int]:
    return [width for layer in story.chain.layers for width in layer.W.shape]


def _spacious(rect: Rect, story: Explanation) -> Rooms:
    beside = rect.width > 980
    widest = 0.58 * rect.width if beside else rect.width
    rows = (rect.height - 340) / 24 if beside else (rect.height - 480) / 48
    most = int(min(MOST_UNITS, (widest - GUTTER) / NARROWEST_CELL, rows))
    slots = max(slots_for(width, most) for width in _widths(story))
    if beside:
        width = max(NARROWEST_PAGE, GUTTER + slots * NARROWEST_CELL)
        network, page = rect.columns([rect.width - GAP - width, width], GAP)
    else:
        height = max(490, 340 + 24 * slots)
        network, page = rect.rows([rect.height - 20 - height, height], 20)
    return Rooms(page, network, most, most)


def _compact(rect: Rect) -> Rooms:
    """The rooms on a compact page, for fewer units. A nearly square picture's diagram shows only three."""
    if rect.width > 1.2 * rect.height:
        width = max(400, 0.55 * rect.width)
        network, page = rect.columns([rect.width - 20 - width, width], 20)
    else:
        height = min(400, 0.58 * rect.height)
        network, page = rect.rows([rect.height - 10 - height, height], 10)
    rows = (page.height - (290 if page.height >= ROOMY else 205)) / 20
    most = max(3, int(min((page.width - GUTTER) / NARROWEST_CELL, rows, (network.height - 90) / 34, 8)))
    return Rooms(page, network, most, most)


def _split(canvas: Canvas, rect: Rect) -> Rooms:
    """The rooms where the diagram and the arithmetic each have the whole picture."""
    network = rect if canvas.framed else rect.inset(top=HEADING_HEIGHT)
    legend = BAR if rect.height >= ROOMY else KEY_LINE
    drawn = max(3, min(MOST_UNITS, int((network.height - legend - CAPTIONS) / FLATTEST_DOT)))
    return Rooms(rect, network, max(3, min(drawn, most_slots(canvas, rect))), drawn, legend)
