"""Answers that are sequences: a language model's tokens, and forecasts."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from netviz.analysis.outputs import is_horizon
from netviz.basics.arrays import Array, spread
from netviz.basics.messages import tr
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.artists.shapes import tiles
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.heading import draw_scale, key_beneath
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot
from netviz.drawing.theme import mix, rgba
from netviz.maths.encoding import unscaled
from netviz.maths.scoring import IGNORED
from netviz.wording.tokens import token_text

SHADES, STRONGEST = 32, 0.66
MOST_EXAMPLES = 4


class Tokens(AnswersPanel):
    """A few lines of the probe, each token on a colour that shows the probability it got."""

    share, least, tall = 1.25, (240, 150), True

    def title(self) -> str:
        return tr("How likely it finds each token")

    def draw(self, rect: Rect) -> None:
        assert self.probe.chances
        canvas, theme = self.canvas, self.canvas.theme
        self._ramp = canvas.ramps["chances"] = mix(
            theme.background, theme.accuracy, np.linspace(0.04, STRONGEST, SHADES)
        )
        draw_scale(
            canvas, Rect(rect.left, rect.bottom - 20, rect.left + 150, rect.bottom), self._ramp, "0", "100%"
        )
        rect = rect.inset(bottom=22)
        size = 17 if rect.height > 150 else 15
        if rect.width * rect.height > 200_000:
            size = 22
        placed = list(self._flow(rect, size))
        self._places = tuple(np.array([place for place, _, _ in placed], int).reshape(-1, 2).T)
        boxes = [box.inset(right=0.8) for _, _, box in placed]
        self._boxes = canvas.add(tiles(boxes, theme.background, corner=2), changing=True)
        lines: dict[float, str] = {}
        for _, text, box in placed:
            lines[box.y] = lines.get(box.y, "") + text
        texts = [canvas.text(rect.left, y, text, size, theme.text, mono=True) for y, text in lines.items()]
        canvas.add(Sprite(texts, rect), changing=True)

    def _flow(self, rect: Rect, size: int) -> Iterator[tuple[tuple[int, int], str, Rect]]:
        """Each token's line and place in it, its text and its box. An example takes up to three rows."""
        assert self.probe.chances
        advance, pitch, y = cache(partial(self.canvas.advance, size=size, mono=True)), 1.45 * size, rect.top
        most = max(2, int(rect.height / pitch / len(self.info.lines) + 0.4))
        for line, row in enumerate(self.info.lines):
            x, rows, tokens = rect.left, 1, self.targets[row]
            counted = tokens[tokens != IGNORED][: self.probe.chances.row_shape[1]]
            for place, token in enumerate(counted.tolist()):
                text = token_text(self.run.header.vocabulary, token)
                width = sum(map(advance, text))
                if x + width > rect.right:
                    if rows == most or width > rect.width:
                        break
                    x, y, rows = rect.left, y + pitch, rows + 1
                if y + pitch > rect.bottom:
                    return
                yield (line, place), text, Rect(x, y, x + width, y + pitch - 2)
                x += width
            y += 1.35 * pitch

    def paint(self, evaluation: int, outputs: Array) -> None:
        assert self.probe.chances
        chances = self.probe.chances[evaluation][self._places]
        colours = self._ramp[np.rint(np.nan_to_num(chances).clip(0, 1) * (SHADES - 1)).astype(int)]
        self._boxes.colours = np.where(np.isnan(chances)[:, None], rgba(self.canvas.theme.faint), colours)


class Forecast(AnswersPanel):
    """Predictions over the true series: along the examples, or along each of a few examples' outputs."""

    share, least = 1.6, (240, 150)

    def title(self) -> str:
        return tr("Predicted over true")

    def draw(self, rect: Rect) -> None:
        canvas, theme = self.canvas, self.canvas.theme
        rect = key_beneath(canvas, rect, [(tr("— true"), None), (tr("— predicted"), theme.accuracy)])
        rows, width = self.shown_rows(), self.targets.shape[1]
        truth = unscaled(self.targets, self.info.target_scaling)
        if is_horizon(self.probe):
            length = (self.info.output_shape or (width,))[0]
            chosen = rows[spread(len(rows), int(np.clip(rect.height // 110, 1, MOST_EXAMPLES)))]
            self._picks = [(np.full(length, row), np.arange(length) * (width // length)) for row in chosen]
            xs = np.arange(length)
        else:
            self._picks = [(rows, np.zeros(len(rows), int))]
            xs = rows if self.probe.rows is None else self.probe.rows[rows]
        up = Axis.around(np.concatenate([truth[pick] for pick in self._picks]), 0.12)
        across = Axis(float(xs[0]), float(max(xs[-1], xs[0] + 1)), whole=True)
        self._lines = []
        for pick, cell in zip(self._picks, rect.rows([1] * len(self._picks), 6), strict=True):
            plot = Plot(cell.inset(GUTTER - 10, 4, 8, FOOT), across, up)
            plot.draw(canvas)
            canvas.line(plot.x(xs), plot.y(truth[pick]), theme.muted, 2)
            self._lines.append(
                (plot, canvas.line(plot.x(xs), plot.x(xs), canvas.ink(theme.accuracy), 2.8, changing=True))
            )

    def paint(self, evaluation: int, outputs: Array) -> None:
        values = unscaled(outputs, self.info.target_scaling)
        for pick, (plot, line) in zip(self._picks, self._lines, strict=True):
            line.set_ydata(plot.y(plot.up.within(values[pick])))
