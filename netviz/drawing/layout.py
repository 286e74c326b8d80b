"""How a picture's area is shared between its networks and its panels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil

import numpy as np

from netviz.basics.messages import counted, keyword
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import header_lines
from netviz.drawing.scene import Panel
from netviz.errors import NetvizError

SIDE, COLUMN, BAND, ROW = 420, 290, 270, 190
"""The widths of panels beside the main one and beneath it, and the heights of a band and of a row."""


class NoRoomError(NetvizError):
    """The panels do not fit the picture's shape."""


@dataclass(frozen=True)
class Layout:
    """The rectangles of a training scene."""

    header: Rect
    panels: list[Rect]
    """The main one first."""


def lay_out(
    canvas: Canvas, page: Rect, panels: Sequence[Panel], *, beneath: bool = False, top: float | None = None
) -> Layout:
    """Place the first panel as the main one, and the others to its right on a wide page or else beneath.

    One that is too wide for a column there gets a band across the bottom. `top` is the header's height, if
    that is not the usual one.
    """
    gap = 26 if canvas.compact else 44
    if top is None:
        is_narrow = page.width < 900 and not canvas.compact  # such a page gives captions a line of their own
        top = header_lines(canvas).height + (24 if is_narrow else 0)
    header, body = page.inset(bottom=page.height - top), page.inset(top=top)
    landscape, side = page.width > 1.2 * page.height, min(SIDE, 0.38 * body.width)
    if canvas.compact:
        side = max(min(side, body.width - gap - panels[0].least[0]), 0.3 * body.width)
    column_width = side if landscape and not beneath else COLUMN
    wide = [panel for panel in panels[1:] if panel.least[0] > column_width]
    small = [panel for panel in panels[1:] if panel not in wide]
    beside = landscape and bool(wide or not beneath)
    main, rects = body, {}
    is_poster = not panels[0].tall and (panels[0].height or any(panel.tall for panel in small))
    may_be_poster = bool(small) and not wide and not beneath
    if may_be_poster and landscape and is_poster:
        with suppress(NoRoomError):
            return _checked(Layout(header, _poster(body, panels)), panels)
    if may_be_poster and page.height > 1.2 * page.width and panels[0].height:
        return _checked(Layout(header, _upright_poster(body, panels)), panels)

    def cut_bands(area: Rect, bands: Sequence[Panel]) -> Rect:
        for panel in reversed(bands):
            height = max(panel.least[1], min(BAND, 0.4 * body.height))
            area, rects[panel] = area.inset(bottom=height + 16), area.inset(top=area.height - height)
        return area

    main_width = body.width - side - gap if beside and small else body.width
    main = cut_bands(main, [panel for panel in wide if panel.least[0] > main_width])
    if small:
        shares = [panel.share for panel in small]
        main, cells = _beside(main, small, side, gap) if beside else _beneath(main, shares)
        rects.update(zip(small, cells, strict=True))
    rects[panels[0]] = cut_bands(main, [panel for panel in wide if panel not in rects])
    return _checked(Layout(header, [rects[panel] for panel in panels]), panels)


def _checked(layout: Layout, panels: Sequence[Panel]) -> Layout:
    if any(r.width < p.least[0] or r.height < p.least[1] for p, r in zip(panels, layout.panels, strict=True)):
        raise NoRoomError(
            f"{counted(len(panels), 'panel')} will not fit this shape. Choose fewer with {keyword('panels')} "
            f"or {keyword('metrics')}, or another {keyword('size')}."
        )
    return layout


def _poster(body: Rect, panels: Sequence[Panel]) -> list[Rect]:
    """The main panel over a row of charts, and to their right the pictures."""
    main, body = panels[0], body.inset(top=4)
    rects: dict[Panel, Rect] = {}
    pictures = [panel for panel in panels[1:] if panel.tall]
    row = [panel for panel in panels[1:] if not panel.tall]
    if pictures:
        share = min(max(main.width / body.width, 0.6), 0.68)
        body, right = body.columns([share, 1 - share], 40)
        rects.update(zip(pictures, right.rows([panel.share for panel in pictures], 16), strict=True))
    if row:
        least = max(ROW, *(panel.least[1] for panel in row))
        height = min(max(main.height or body.height, main.least[1]), body.height - least - 18)
        widths = [panel.least[0] for panel in row]
        rects.update(zip(row, body.inset(top=height + 18).columns(widths, 40), strict=True))
        body = body.inset(bottom=body.height - height)
    return [body, *(rects[panel] for panel in panels[1:])]


def _upright_poster(body: Rect, panels: Sequence[Panel]) -> list[Rect]:
    """The main panel over a row of pictures, and rows of two charts."""
    main, pictures = panels[0], [panel for panel in panels[1:] if panel.tall]
    others = [panel for panel in panels[1:] if not panel.tall]
    charts = [others[n : n + 2] for n in range(0, len(others), 2)]
    rows, heights = [[main]], [min(max(main.height, 220), 520)]
    if pictures:
        rows.append(pictures)
        heights.append(480)
    rows += charts
    heights += [240] * len(charts)
    rects: dict[Panel, Rect] = {}
    for row, rect in zip(rows, body.inset(top=4).rows(heights, 18), strict=True):
        rects.update(zip(row, rect.columns([1] * len(row), 40), strict=True))
    return [rects[panel] for panel in panels]


def _beside(body: Rect, panels: Sequence[Panel], width: float, gap: float) -> tuple[Rect, list[Rect]]:
    side = body.inset(left=body.width - width, top=4)
    shares, least = np.array([(panel.share, panel.least[1] + 1e-6) for panel in panels]).T
    room = side.height - 14 * (len(panels) - 1)
    heights = room * shares / shares.sum()
    if (heights < least).any():  # each gets what it needs, and then its share
        heights = least + max(0, room - least.sum()) * shares / shares.sum()
    return body.inset(right=width + gap), side.rows(heights.tolist(), 14)


def _beneath(body: Rect, shares: Sequence[float]) -> tuple[Rect, list[Rect]]:
    across = min(len(shares), max(1, int(body.width // COLUMN)))
    # The last panel has a column of its own, and the others share the rest.
    down = ceil((len(shares) - 1) / (across - 1)) if across > 1 else len(shares)
    height = min(0.48 * body.height, max(170 * down, 150 * max(shares) + 30))
    columns = body.inset(top=body.height - height).columns([1] * across, 40)
    stacks = [len(shares)] if across == 1 else [*_shared(len(shares) - 1, across - 1), 1]
    cells = [cell for column, n in zip(columns, stacks, strict=True) for cell in column.rows([1] * n, 12)]
    return body.inset(bottom=height + 16), cells


def grid(rect: Rect, count: int, *, in_a_row: bool = False) -> list[Rect]:
    """Cells for `count` pictures, as near to a network's shape as they can be."""

    def size(across: int) -> float:
        return min(rect.width / across / (1 if in_a_row else 1.25), rect.height / ceil(count / across))

    across = max(range(1, count + 1), key=size)
    return rect.cells(count, across, 24, 10)


def _shared(count: int, parts: int) -> list[int]:
    return [(count + part) // parts for part in reversed(range(parts))]
