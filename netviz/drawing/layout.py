"""How a picture's area is shared between its networks and its panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from netviz.drawing.geometry import Rect
from netviz.drawing.header import HEIGHT
from netviz.errors import NetvizError

SIDE = 420
LEAST_PANEL = 116


@dataclass(frozen=True)
class Layout:
    header: Rect
    networks: Rect
    """With their legend."""
    panels: list[Rect]


def lay_out(page: Rect, shares: Sequence[float], *, beneath: bool = False) -> Layout:
    """Panels of these relative heights go to the right on a wide page, and otherwise beneath."""
    page = page.inset(44, 20, 44, 14)
    top = HEIGHT + 24 * (page.width < 900)  # a narrow page gives captions a line of their own
    header, body = page.inset(bottom=page.height - top), page.inset(top=top)
    if not shares:
        return Layout(header, body, [])
    if page.width > 1.2 * page.height and not beneath:
        width = min(SIDE, 0.38 * body.width)
        side = body.inset(left=body.width - width, top=4)
        side = side.inset(bottom=max(0, side.height - 440 * sum(shares)))
        networks, panels = body.inset(right=width + 44), side.rows(shares, 14)
    else:
        across = min(len(shares), max(1, int(body.width // 290)))
        # The last panel has a column of its own, and the others share the rest.
        down = ceil((len(shares) - 1) / (across - 1)) if across > 1 else len(shares)
        height = min(0.48 * body.height, max(170 * down, 150 * max(shares) + 30))
        columns = body.inset(top=body.height - height).columns([1] * across, 40)
        stacks = [len(shares)] if across == 1 else [*_shared(len(shares) - 1, across - 1), 1]
        networks = body.inset(bottom=height + 16)
        panels = [
            cell for column, n in zip(columns, stacks, strict=True) for cell in column.rows([1] * n, 12)
        ]
    if min(panel.height for panel in panels) < LEAST_PANEL:
        raise NetvizError(f"{len(shares)} panels do not fit this shape. Choose fewer with --metrics.")
    return Layout(header, networks, panels)


def grid(rect: Rect, count: int, *, in_a_row: bool = False) -> list[Rect]:
    """Cells for `count` networks, as near to a network's own shape as they can be."""

    def size(across: int) -> float:
        return min(rect.width / across / (1 if in_a_row else 1.25), rect.height / ceil(count / across))

    across = max(range(1, count + 1), key=size)
    rows = rect.rows([1] * ceil(count / across), 10)
    return [cell for row in rows for cell in row.columns([1] * across, 24)][:count]


def _shared(count: int, parts: int) -> list[int]:
    return [(count + part) // parts for part in reversed(range(parts))]
