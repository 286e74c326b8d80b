"""A panel that the user's own function draws, on a real matplotlib Axes."""

from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import SubFigure
from matplotlib.gridspec import GridSpec
from matplotlib.transforms import Bbox

from netviz.analysis.timeline import Clock
from netviz.drawing.canvas import HEADING, SMALL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.plot import CURVE_WIDTH, FOOT, GUTTER
from netviz.drawing.scene import Panel, SceneSpec
from netviz.options import Draw

NOTCH = 12
"""Margins grow by this much at a time, so that they seldom move."""


class CustomPanel(Panel):
    """Calls `draw(ax, run, step)` with a fresh Axes for each step that is shown."""

    share, least = 1.4, (200, 140)

    def __init__(self, draw: Draw, spec: SceneSpec) -> None:
        self._draw, self._run, self._clock = draw, spec.runs[0], Clock(spec.runs)
        self._step: int | None = None

    def build(self, canvas: Canvas, rect: Rect) -> None:
        page, self._rect, self._settings = canvas.rect, rect, _settings(canvas)
        self._zoom = canvas.zoom
        across = [rect.left, rect.width, page.right - rect.right]
        down = [rect.top, rect.height, page.bottom - rect.bottom]
        cell = GridSpec(3, 3, canvas.figure, width_ratios=across, height_ratios=down)[1, 1]
        # A figure of its own takes in the twin axes and colour bars that the function may add.
        self._figure: SubFigure = canvas.figure.add_subfigure(cell, facecolor="none")
        canvas.changing.append(self._figure)
        canvas.free_areas.append(rect)

    def show(self, t: float) -> None:
        step = self._clock.step(t)
        if step != self._step:
            with matplotlib.rc_context(self._settings):
                self._figure.clear()
                self._draw(self._figure.add_subplot(), self._run, step)
                self._fit_margins()
            self._step = step

    def _fit_margins(self) -> None:
        """Keep labels and titles inside the panel."""
        figure, rect = self._figure, self._rect
        margins: list[float] = [GUTTER, FOOT, NOTCH, NOTCH]
        grids = {
            spec.get_topmost_subplotspec().get_gridspec()
            for ax in figure.axes
            if (spec := ax.get_subplotspec())
        }

        def place() -> None:
            left, bottom, right, top = (
                m / side for m, side in zip(margins, 2 * (rect.width, rect.height), strict=True)
            )
            for grid in grids:
                vars(grid).update(left=left, bottom=bottom, right=1 - right, top=1 - top)
            for ax in figure.axes:
                if spec := ax.get_subplotspec():
                    ax.set_subplotspec(spec)

        place()
        boxes = [box for ax in figure.axes if (box := ax.get_tightbbox(for_layout_only=True))]
        if boxes:
            spill = np.subtract(Bbox.union(boxes).extents, figure.bbox.extents) * [-1, -1, 1, 1] / self._zoom
            most = 2 * (0.4 * rect.width, 0.4 * rect.height)
            margins = [
                min(m + NOTCH * ceil(max(0, s) / NOTCH), limit)
                for m, s, limit in zip(margins, spill, most, strict=True)
            ]
            place()


def _settings(canvas: Canvas) -> dict[Any, Any]:
    theme = canvas.theme
    muted = ("axes.labelcolor", "xtick.color", "ytick.color")
    faint = ("axes.edgecolor", "grid.color", "legend.edgecolor")
    return {
        **dict.fromkeys(muted, theme.muted),
        **dict.fromkeys(faint, theme.faint),
        **dict.fromkeys(("axes.facecolor", "legend.facecolor"), theme.background),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right"), False),
        "text.color": theme.text,
        "axes.prop_cycle": f"cycler(color={theme.series})",
        "font.family": canvas.font("", SMALL).get_family(),
        "font.size": SMALL * canvas.points,
        "lines.linewidth": CURVE_WIDTH,
        "axes.titlesize": canvas.sized(HEADING) * canvas.points,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
    }
