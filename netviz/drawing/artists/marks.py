"""Markers that move."""

from typing import Any

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from netviz.drawing.artists.pixels import filming


class Marks(Line2D):
    """A Line2D of markers alone. A film works out their style once, which is most of the cost of a few."""

    _style: tuple[Any, ...] | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not filming(renderer, self):
            return super().draw(renderer)
        points = np.array(self.get_data(), float).T
        if self.get_visible() and len(points):
            context, outline, size, place, face = self._style = self._style or self._styled(renderer)
            renderer.draw_markers(context, outline, size, Path(points), place, face)
        return None

    def _styled(self, renderer: RendererAgg) -> tuple[Any, ...]:
        marker = MarkerStyle(self.get_marker())
        pixels = renderer.points_to_pixels(self.get_markersize())
        least = marker.get_snap_threshold()
        context = renderer.new_gc()
        context.set_foreground(self.get_markeredgecolor())
        context.set_linewidth(self.get_markeredgewidth())
        context.set_joinstyle(marker.get_joinstyle())
        context.set_capstyle(marker.get_capstyle())
        context.set_snap(least if least is None else bool(pixels >= least))
        if box := self.get_clip_box():
            context.set_clip_rectangle(box.frozen())
        face = to_rgba(self.get_markerfacecolor())
        size = marker.get_transform() + Affine2D().scale(pixels)
        return (
            context,
            marker.get_path(),
            size.frozen(),
            self.get_transform().frozen(),
            face if face[3] else None,
        )
