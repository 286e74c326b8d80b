"""Connections that are real but are not drawn unit by unit: arrows to the next column, arcs past it."""

import numpy as np

from netviz.analysis.model.wiring import DrawnLayer
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Point, bezier
from netviz.drawing.network.places import ARCS, Place
from netviz.drawing.network.plan import NetworkPlan

WIDTH = 1.6


def draw_arrows(canvas: Canvas, plan: NetworkPlan, places: dict[DrawnLayer, Place]) -> None:
    for edge in plan.wiring.arrows:
        source, target = plan.wiring.blocks[edge.source], plan.wiring.blocks[edge.target]
        start, end = places[source], places[target]
        if plan.is_arc(edge):
            leaves, lands = (start.cell.x + 8, _top(source, start)), (end.cell.x, _top(target, end) - 8)
            if target.inlet and edge.kind != "skip":  # it is read, and not added to the layer's output
                lands = places[target.inlet].x, _top(target.inlet, places[target.inlet]) - 8
            rise = ARCS * min(1.1, 0.6 + 0.15 * plan.length(edge))
            _arc(canvas, leaves, lands, min(start.cell.top, end.cell.top) - rise, edge.kind == "skip")
        else:
            first = places[target.inlet or target]
            tip = (end.box.left if target.is_box else first.x - first.radius) - 8
            tail = min(start.x + start.radius + 6, tip - 1)  # or in a narrow gap it would point back
            _arrow(canvas, (tail, start.cell.y), (tip, end.cell.y))


def _arrow(canvas: Canvas, start: Point, end: Point) -> None:
    colour, turn = canvas.theme.muted, np.degrees(np.arctan2(start[1] - end[1], end[0] - start[0]))
    canvas.line([start[0], end[0]], [start[1], end[1]], colour, WIDTH, changing=True)
    canvas.line([end[0]], [end[1]], colour, marker=(3, 0, turn - 90), ms=10, mew=0, changing=True)


def _arc(canvas: Canvas, start: Point, end: Point, height: float, added: bool) -> None:
    theme = canvas.theme
    xs, ys = bezier([start, (start[0] + 10, height), (end[0] - 10, height), end], 40).T
    canvas.line(xs, ys, theme.muted, WIDTH, changing=True)
    canvas.marks(xs[-1:], ys[-1:], None, 14 if added else 9, "o" if added else "v", changing=True)
    if added:
        canvas.marks(xs[-1:], ys[-1:], theme.background, 9, "+", markeredgewidth=2, changing=True)


def _top(block: DrawnLayer, place: Place) -> float:
    return place.cell.top if block.is_box or not len(place.ys) else float(place.ys[0]) - place.radius - 2
