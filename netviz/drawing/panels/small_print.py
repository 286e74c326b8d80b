"""The line under a chart that says which of its figures come from a sample, or from an earlier step."""

from collections.abc import Sequence

import numpy as np

from netviz.analysis.curves import Curve, sample_note
from netviz.arrays import Array, latest
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect

HEIGHT = 18


class SmallPrint:
    """A chart's small print. It takes room only if some figure needs it at some time of the film."""

    def __init__(self, curves: Sequence[Curve], ticks: Array) -> None:
        """`ticks` are all the steps that the film's counter may show."""
        self._curves, self._sample = curves, sample_note(curves)
        self._dated = [c for c in curves if not np.isin(ticks[ticks >= c.steps[0]], c.steps).all()]
        self.height = HEIGHT if self._sample or self._dated else 0

    def build(self, canvas: Canvas, rect: Rect) -> None:
        self._canvas, self._width = canvas, rect.width
        self._label = canvas.text(rect.right, rect.bottom - 8, "", align="right", changing=True)
        self._texts: dict[tuple[str, ...], str] = {}

    def show(self, t: float) -> None:
        when = self._when(t)
        wordings = (
            " · ".join(filter(None, [self._sample, when])),
            " · ".join(filter(None, [self._sample, when.rpartition(": ")[2]])),
            " · ".join(filter(None, ["sampled" if self._sample else "", when.rpartition(": ")[2]])),
        )
        if wordings not in self._texts:
            self._texts[wordings] = self._canvas.fit(wordings, self._width)
        self._label.set_text(self._texts[wordings])

    def _are_held_out(self, chosen: list[bool]) -> bool:
        """Whether these are the held-out curves, beside others."""
        return not all(chosen) and chosen == [curve.held_out for curve in self._curves]

    def _when(self, t: float) -> str:
        def step(curve: Curve) -> str:
            point = latest(curve.steps, t)
            return f"{curve.steps[point]:,}" if point >= 0 else "–"

        steps = set(map(step, self._dated))
        if steps <= {"–"}:
            return ""
        if len(steps) == 1 and self._are_held_out([id(c) in map(id, self._dated) for c in self._curves]):
            named = self._are_held_out([bool(curve.sample) for curve in self._curves])
            return f"{'' if named else 'held-out: '}at step {steps.pop()}"
        if len(set(map(step, self._curves))) == 1:
            return f"at step {steps.pop()}"
        return f"at steps {' | '.join(map(step, self._curves))}"
