"""What all the panels of the probe's answers share: the heading, the counts and the moment shown."""

from abc import ABC, abstractmethod

import numpy as np

from netviz.analysis.timeline import Clock
from netviz.arrays import Array, latest
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.heading import heading
from netviz.maths.scoring import rows_right
from netviz.runfile.run import Run

POINTS = 600
"""The most examples that are drawn one by one."""


class AnswersPanel(ABC):
    share = 1.3
    """Its height beside that of a chart."""

    def __init__(self, canvas: Canvas, rect: Rect, run: Run) -> None:
        assert run.probe and run.probe.targets is not None
        self.canvas, self.probe, self.info, self.targets = (
            canvas,
            run.probe,
            run.probe.info,
            run.probe.targets,
        )
        held_out, theme = self.probe.held_out, canvas.theme
        self.split = held_out.any() and not held_out.all()
        self.inks = [
            canvas.ink(theme.accuracy),
            canvas.ink(theme.series[2] if self.split else theme.accuracy),
        ]
        """The colours of training and of held-out rows."""
        self._groups = (
            {"train {}": ~held_out, "held-out {}": held_out} if self.split else {"{} right": held_out | True}
        )
        if self.info.kind == "values":
            self._groups = {}

        widest = self._counts(np.ones(len(held_out), bool))
        self._readouts, body = heading(canvas, rect, self.title(), list(zip(widest, self.inks, strict=False)))
        self._note = None
        if self.info.population or not np.isin(Clock([run]).ticks, self.probe.steps).all():
            self._note = canvas.text(rect.right, rect.bottom - 8, "", align="right", changing=True)
            body = body.inset(bottom=20)
        self._shown = -1
        self.build(body)

    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def build(self, rect: Rect) -> None: ...

    @abstractmethod
    def paint(self, evaluation: int, outputs: Array) -> None: ...

    def show(self, t: float) -> None:
        evaluation = max(0, latest(self.probe.steps, t))
        if evaluation == self._shown:
            return
        self._shown, outputs = evaluation, self.probe.outputs[evaluation]
        self.paint(evaluation, outputs)
        if self._groups:
            for readout, text in zip(self._readouts, self._counts(self.right(outputs)), strict=True):
                readout.set_text(text)
        if self._note:
            when = f"at step {self.probe.steps[evaluation]:,}"
            self._note.set_text(" · ".join(filter(None, [self.probe.sample, when])))

    def right(self, outputs: Array) -> Array:
        return rows_right(self.info.kind, outputs, self.targets, self.info.threshold)

    def which(self, noun: str) -> str:
        """A title that says whether the examples were trained on."""
        if self.split:
            return noun.capitalize()
        return f"{'Held-out' if self.probe.held_out.all() else 'Training'} {noun}"

    def input_names(self, count: int) -> tuple[str, ...]:
        return self.info.input_names or tuple(f"x{n + 1}" for n in range(count))

    def output_names(self) -> tuple[str, ...]:
        return self.info.output_names or tuple(map(str, range(self.probe.outputs.row_shape[-1])))

    def class_names(self) -> tuple[str, ...]:
        """A single bit tells two classes apart."""
        if self.info.kind == "classes":
            return self.output_names()
        names = self.info.output_names
        return (f"not {names[0]}", names[0]) if names else ("0", "1")

    def _counts(self, right: Array) -> list[str]:
        return [
            text.format(f"{right[rows].sum():,} of {rows.sum():,}") for text, rows in self._groups.items()
        ]
