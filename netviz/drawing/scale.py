"""From a value to its look: one of 256 levels, and each level's colour, opacity and width."""

from dataclasses import dataclass, replace

import numpy as np

from netviz.basics.arrays import Array
from netviz.drawing.theme import Theme, mix, rgba
from netviz.maths.activations import sigmoid

PLAIN_LIMIT = 6.0
"""The colour limit at which colour is plain sigmoid(value)."""
REACH = 4.0
"""Levels run on to this many limits, because width keeps growing after colour saturates."""
NAN = 254
LEGEND_STEPS = 65
# Thinned-out line colours: (share of the positive colour, steps toward the background).
LINE_TINTS = ((0, 14), (1, 14), (0.12, 7), (0.88, 7), (0.25, 6), (0.75, 6), (0.37, 5), (0.63, 5))

# A level is twice a magnitude plus a sign bit, so the larger value always has the larger level.
# Magnitudes are spaced by their square root: finest near zero, where colour changes fastest.
_TOP = 126
_SIZES = np.append(REACH * (np.arange(NAN) // 2 / _TOP) ** 2, [0, 0])
_SIGNED = np.where(np.arange(256) % 2, -_SIZES, _SIZES)
_SIGMOID = sigmoid(PLAIN_LIMIT * _SIGNED)


def levels(values: Array, limit: float | Array) -> Array:
    """The level of each value, where `limit` is the value at the legend's ends."""
    with np.errstate(over="ignore", invalid="ignore"):
        magnitude = np.rint(np.sqrt(np.minimum(np.abs(values) / (limit * REACH), 1)) * _TOP)
    return np.asarray(np.where(np.isfinite(values), 2 * magnitude + (values < 0), NAN), np.uint8)


def logarithmic(values: Array, limit: float, decades: int) -> Array:
    """Values for a limit of 1, on a scale that runs from `limit` down through so many powers of ten."""
    with np.errstate(divide="ignore", invalid="ignore"):
        place = np.maximum(0, 1 + np.log10(np.abs(values) / limit) / decades)
        # Squared, as the sigmoid spends its colours on the smallest values.
        return np.asarray(np.sign(values) * place**2)


def colours(theme: Theme) -> Array:
    """(256, 4) bytes by level: the negative colour mixed toward the positive one through the sigmoid."""
    table = theme.signed(_SIGMOID)
    table[NAN:] = rgba(theme.broken)
    return table


def weight_ramp(theme: Theme) -> Array:
    """The colours that a GIF needs for the legend, and for weak lines."""
    tints = (theme.tints(theme.signed(share), steps + 1)[:-1] for share, steps in LINE_TINTS)
    return np.concatenate([theme.signed(np.linspace(0, 1, LEGEND_STEPS)), *tints])


def heat(theme: Theme) -> Array:
    """(256, 4) bytes by level for maps and tiles, in which zero fades out as a weak line does."""
    sign_colours = mix(theme.negative, theme.positive, _SIGNED > 0)
    table = mix(theme.faint, sign_colours, np.abs(2 * _SIGMOID - 1) ** 2)
    table[NAN:] = rgba(theme.broken)
    return table


@dataclass(frozen=True)
class Pen:
    """How a line of each level is drawn."""

    colours: Array
    opacities: Array
    widths: Array

    @classmethod
    def make(cls, theme: Theme, widest: float, *, reach: float = 1, lines: int = 1, points: float = 1) -> Pen:
        """A pen whose width peaks at `reach` limits. The more `lines` share a space, the more weak ones fade.

        `points` is the canvas's, for one unit of width.
        """
        crowd = float(np.clip(np.log10(lines) - 1, 0, 2))
        faintest = 0.55 / (1 + 1.3 * crowd**1.7)
        thinnest = min(widest / 2, 1.4 - 0.3 * crowd)
        strength = np.minimum(_SIZES / min(reach, 1) * (2.2 - 0.55 * crowd), 1)
        opacities = faintest + (1 - faintest) * strength ** (1 + crowd / 3)
        widths = thinnest + (widest - thinnest) * np.minimum(_SIZES / reach, 1)
        opacities[NAN:], widths[NAN:] = 1, min(widest, 2)
        return cls(colours(theme), opacities, widths * points)

    def in_one_colour(self, colour: str) -> Pen:
        return replace(self, colours=np.tile(rgba(colour), (256, 1)))
