"""A GIF's 256 colours, built from the theme so that the legend has no bands and nothing flickers."""

import numpy as np

from netviz.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.theme import mix, rgba

LEGEND_STEPS = 65
# Thinned-out line colours: (share of the positive colour, steps toward the background).
LINE_TINTS = ((0, 14), (1, 14), (0.12, 7), (0.88, 7), (0.25, 6), (0.75, 6), (0.37, 5), (0.63, 5))


class Palette:
    CLEAR, BACKGROUND = 0, 1

    def __init__(self, canvas: Canvas) -> None:
        theme = canvas.theme

        def tints(colour: str | Array, steps: int) -> Array:
            return mix(theme.background, colour, np.arange(1, steps + 1) / steps)

        parts = [
            np.array([[0, 0, 0, 0], rgba(theme.background), rgba(theme.faint)], np.uint8),
            theme.signed(np.linspace(0, 1, LEGEND_STEPS)),
            *(tints(theme.signed(share), steps + 1)[:-1] for share, steps in LINE_TINTS),
        ]
        steps = max(1, (256 - sum(map(len, parts))) // len(canvas.inks))
        parts += [tints(ink, steps) for ink in sorted(canvas.inks)]
        used = np.concatenate(parts)[:256]
        self.colours = np.pad(used, ((0, 256 - len(used)), (0, 0)), mode="edge")
        # Filled as colours turn up; untouched pages cost no memory.
        self._known = np.zeros(1 << 24, np.uint8)

    def nearest(self, words: Array) -> Array:
        """The index of the closest colour to each RGBA word."""
        keys = words & 0xFFFFFF
        found: Array = self._known.take(keys)
        missing = np.flatnonzero(found == self.CLEAR)
        if len(missing):
            new = np.unique(keys[missing]).astype("<u4")
            choices = self.colours[1:, :3].astype(np.float32)
            wanted = new[:, None].view(np.uint8)[:, :3].astype(np.float32)
            distances = (choices**2).sum(axis=1) - 2 * np.einsum("nc,kc->nk", wanted, choices)
            self._known[new] = 1 + distances.argmin(axis=1)
            found[missing] = self._known.take(keys[missing])
        return found
