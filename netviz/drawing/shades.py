"""The colours of activations: blue above zero, amber below it, and dark at zero. And those of kernels."""

from collections.abc import Callable

import numpy as np

from netviz.basics.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.scale import heat, levels, weight_ramp
from netviz.drawing.theme import Theme, mix, rgba

STEPS = 24


def glow(theme: Theme, colour: str, steps: int) -> Array:
    """(steps, 4) bytes from next to the background, through `colour`, toward that of text."""
    shares = np.linspace(0, 1, steps)
    middle = mix(theme.background, colour, 0.72)
    low = mix(theme.tint(theme.accuracy, 0.14), middle, np.minimum(shares / 0.6, 1))
    return mix(low, mix(colour, theme.text, 0.62), np.maximum(shares - 0.6, 0) / 0.4)


class Shades:
    """From shares of a limit, between −1 and 1, to colours."""

    def __init__(self, canvas: Canvas, *, signed: bool, power: float = 1) -> None:
        """Make the table of colours. A `power` below 1 brightens small values."""
        theme, self._power = canvas.theme, power
        below, above = (glow(theme, colour, STEPS + 1) for colour in (theme.loss, theme.accuracy))
        self._table = np.concatenate([below[:0:-1], above, [rgba(canvas.ink(theme.broken))]])
        canvas.ramps["above zero"] = above
        if signed:
            canvas.ramps["below zero"] = below

    def __call__(self, shares: Array) -> Array:
        steps = np.rint(np.sign(shares) * np.minimum(np.abs(shares), 1) ** self._power * STEPS) + STEPS
        colours: Array = self._table.take(np.nan_to_num(steps, nan=-1).astype(np.intp), axis=0)
        return colours

    @property
    def ramp(self) -> Array:
        """The colours from 0 to the limit."""
        return self(np.linspace(0, 1, STEPS + 1))


def weight_tint(canvas: Canvas, limit: float) -> Callable[[Array], Array]:
    """From small matrices of weights, of sizes up to `limit`, to the colours of their cells."""
    canvas.ramps["weights"], colours = weight_ramp(canvas.theme), heat(canvas.theme)
    return lambda values: colours.take(levels(values, 1.4 * limit or 1), axis=0)
