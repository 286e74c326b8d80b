"""The one colour scale of the map and of depth, fixed for the whole film."""

from collections.abc import Sequence
from math import ceil, floor, log10

import numpy as np

from netviz.analysis.model.movement import Movement
from netviz.basics.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.heading import draw_scale
from netviz.drawing.plot import Axis
from netviz.drawing.shades import glow
from netviz.drawing.theme import Theme, rgba
from netviz.wording.numbers import format_tick, format_value, round_up, tidy

SHADES = 48
FROZEN, BROKEN = SHADES, SHADES + 1
UNEVEN, BLOW_UP = 5, 1e3
"""The scale is logarithmic if one layer moves so many times the usual one, and ignores a blow-up."""


class MovementScale:
    """From a layer's movement or gradient to a shade."""

    def __init__(self, movements: Sequence[Movement], *, gradients: bool, shares: bool = False) -> None:
        """Fit the scale to these runs. `shares` lie between 0 and 1, and need no logarithm."""
        self._gradients, self._shares = gradients, shares
        sane = [np.where(m.values < BLOW_UP, m.values, 0) for m in movements]
        peaks = np.concatenate([values.max(axis=0) for values in sane])
        peaks = peaks[peaks > 1e-30] if (peaks > 1e-30).any() else np.ones(1)
        self.axis = Axis(0, round_up(peaks.max()))
        if gradients or (peaks.max() > UNEVEN * np.median(peaks) and not shares):
            positive = np.concatenate([values[values > 1e-30] for values in sane] + [peaks])
            low = np.quantile(positive, 0.02) if gradients else np.quantile(peaks, 0.1) / 3
            high = 10.0 ** ceil(log10(peaks.max())) if gradients else round_up(peaks.max())
            low = max(low, high / (1e8 if gradients else 1e3))
            self.axis = Axis(min(10.0 ** floor(log10(low)), high / 10), high, log=True)

    def shades(self, values: Array, frozen: Array) -> Array:
        shades: Array = np.rint(self.axis.share(np.nan_to_num(values)) * (SHADES - 1)).astype(int)
        return np.where(np.isfinite(values), np.where(frozen, FROZEN, shades), BROKEN)

    def text(self, value: float) -> str:
        if not np.isfinite(value):
            return format_value(value)
        if value == 0:
            return "0"
        if self._gradients or value >= 999.5:
            return tidy(f"{value:.0e}")
        if value >= 0.995 and not self._shares:
            return f"{value:.1f}×" if value < 9.95 else f"{value:.0f}×"
        if value >= 0.00095:
            return f"{value:.0%}" if value >= 0.0995 else f"{value:.1%}"
        return f"{value:.2%}"[1:] if value >= 0.00005 else "≈0"

    def draw(self, canvas: Canvas, rect: Rect) -> None:
        canvas.ramps["movement"] = colours = shade_colours(canvas.theme)[:SHADES]
        draw_scale(canvas, rect, colours, self._end(self.axis.low), self._end(self.axis.high))

    def _end(self, value: float) -> str:
        if self._gradients or not value:
            return format_tick(value)
        return f"{format_tick(value)}×" if value >= 1 and not self._shares else f"{format_tick(100 * value)}%"


def shade_colours(theme: Theme) -> Array:
    """(shades, 4) bytes, away from the background as the value grows, then those of FROZEN and BROKEN."""
    ramp = glow(theme, theme.accuracy, SHADES)
    return np.concatenate([ramp, [rgba(theme.faint), rgba(theme.broken)]])
