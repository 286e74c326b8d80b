"""Connections that are real but are not drawn unit by unit: arrows to the next column, arcs past it."""

import numpy as np

from netviz.analysis.wiring import Block
from netviz.drawing.canvas import Canvas
from netviz.drawing.network.plan import ARCS, BOX, Place, Plan

_WIDTH = 1.6


def draw_arrows(canvas: Canvas, plan: Plan, places: dict[Block, Place]) -> None:
    blocks, colour = plan.wiring.blocks, canvas.theme.muted
    top = min((place.cell.top for place in places.values()), default=0)
    for edge in plan.wiring.arrows:
        source, target = blocks[edge.source], blocks[edge.target]
        start, end = places[source], places[target]
        columns = plan.column_of[edge.target] - plan.column_of[edge.source]
        if columns == 1 and edge.kind == "feeds":
            tip = (
                places[target.inlet].x - 12
                if target.inlet
                else end.cell.x - (BOX if target.is_box else end.radius) - 8
            )
            canvas.line(
                [start.x + start.radius + 6, tip], [start.cell.y, end.cell.y], colour, _WIDTH, changing=True
            )
            turn = np.degrees(np.arctan2(start.cell.y - end.cell.y, tip - start.x))
            canvas.line([tip], [end.cell.y], colour, marker=(3, 0, turn - 90), ms=10, mew=0, changing=True)
            continue
        # An arc leaves from the right of its source's top and lands on its target's.
        ends = np.array([(start.cell.x + 8, _top(source, start)), (end.cell.x - 2, _top(target, end) - 9)])
        summit = top - ARCS * min(1, 0.55 + 0.15 * columns) + 4
        handles = (
            (8 * summit - ends[:, 1].sum()) / 6 if ends[:, 1].max() < top + 60 else ends[:, 1].min() - ARCS
        )
        points = [ends[0], (ends[0, 0] + 10, handles), (ends[1, 0] - 10, handles), ends[1]]
        t = np.linspace(0, 1, 40)[:, None]
        xs, ys = sum(
            c * (1 - t) ** (3 - n) * t**n * p
            for n, (c, p) in enumerate(zip((1, 3, 3, 1), points, strict=True))
        ).T  # type: ignore[union-attr]
        canvas.line(xs, ys, colour, _WIDTH, changing=True)
        if edge.kind == "skip":
            canvas.marks(xs[-1:], ys[-1:], colour, 14, changing=True)
            canvas.marks(xs[-1:], ys[-1:], canvas.theme.background, 9, "+", markeredgewidth=2, changing=True)
        else:
            canvas.marks(xs[-1:], ys[-1:], colour, 9, "v", changing=True)


def _top(block: Block, place: Place) -> float:
    return place.cell.top if block.is_box or not len(place.ys) else float(place.ys[0]) - place.radius - 2
