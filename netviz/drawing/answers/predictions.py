"""Real values: each prediction against its true value."""

from netviz.basics.arrays import Array, spread
from netviz.basics.messages import tr
from netviz.drawing.answers.panel import POINTS, AnswersPanel
from netviz.drawing.geometry import Rect
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot, dot_size
from netviz.maths.encoding import unscaled


class Predictions(AnswersPanel):
    """A dot for each prediction, against its true value."""

    share = 1.7

    def title(self) -> str:
        return tr("Predicted against true")

    def draw(self, rect: Rect) -> None:
        canvas = self.canvas
        truth = unscaled(self.targets, self.info.target_scaling)
        self._picked = spread(truth.size, POINTS)
        axis = Axis.around(truth, 0.12)
        self._plot = plot = Plot(rect.inset(GUTTER, 14, 0, FOOT), axis, axis)
        plot.draw(canvas)
        area = plot.rect
        canvas.line([area.left, area.right], [area.bottom, area.top], canvas.theme.muted, dashes=(4, 4))
        canvas.text(rect.left, plot.rect.bottom + 15, tr("true"))
        if truth.size > POINTS:
            canvas.text(rect.left, rect.top + 2, tr("{shown} of {n:,} values", shown=POINTS, n=truth.size))
        self._xs = plot.x(truth.ravel()[self._picked])
        held_out = self.probe.held_out[self._picked // truth.shape[1]]
        self._marks = []
        right = rect.right
        sides = [(held_out, self.inks[1], tr("● held-out")), (~held_out, self.inks[0], tr("● train"))]
        for rows, ink, name in sides:
            if rows.any():
                canvas.text(right, rect.top + 2, name, colour=ink, align="right")
                right -= canvas.measure(name) + 14
                size = 10 if len(rows) < 20 else dot_size(plot.rect, 4.5)
                inside = canvas.marks([], [], ink, size, changing=True)
                outside = canvas.marks([], [], ink, size, "|", markeredgewidth=1, changing=True)
                self._marks.append((rows, inside, outside))

    def paint(self, evaluation: int, outputs: Array) -> None:
        values = unscaled(outputs, self.info.target_scaling).ravel()[self._picked]
        ys, axis = self._plot.y(values), self._plot.up
        clipped = (values < axis.low) | (values > axis.high)
        for rows, inside, outside in self._marks:
            inside.set_data(self._xs[rows & ~clipped], ys[rows & ~clipped])
            outside.set_data(self._xs[rows & clipped], ys[rows & clipped])
