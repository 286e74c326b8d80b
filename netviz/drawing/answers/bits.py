"""Answers that are bits: a bar for each bit, a grid of every sum, a truth table."""

import numpy as np

from netviz.basics.arrays import Array, spread
from netviz.basics.messages import tr, translated
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import NORMAL, SMALL, TITLE
from netviz.drawing.geometry import Rect
from netviz.drawing.spots.examples import example_spots, grid_spots
from netviz.drawing.spots.spot import Spot
from netviz.drawing.theme import mix, rgba
from netviz.maths.scoring import parts_right


class BitBars(AnswersPanel):
    """A bar for each output bit, of how often it is right."""

    def title(self) -> str:
        return self.which(translated(self.info.noun))

    def draw(self, rect: Rect) -> None:
        canvas, names = self.canvas, self.output_names()
        rect = rect.inset(bottom=20)
        self._bits = spread(len(names), int(rect.height // 16))
        rect = rect.inset(bottom=max(0, rect.height - max(44, rect.height / 5) * len(names)))
        margin = min(max(canvas.measure(names[bit]) for bit in self._bits), rect.width / 3)
        rect = rect.inset(left=margin + 8, right=16)
        self._length = max(2, int(rect.width))
        gap = rect.height / len(self._bits) * 0.4
        area, shape = rect.inset(0, gap / 2, 0, gap / 2), (len(self._bits), self._length)
        bars = Cells(area, shape, canvas.theme.background, gap, (1, self._length))
        self._bars = canvas.add(bars, changing=True)
        self._fills = np.stack([rgba(canvas.theme.faint), rgba(canvas.theme.muted)])
        for bit, y in zip(self._bits, bars.rows.mean(axis=1), strict=True):
            canvas.text(rect.left - 7, y, names[bit], align="right", width=margin + 1)
        if rect.width > 44:
            canvas.text(rect.left, rect.bottom + 13, "0", align="center")
        canvas.text(rect.right + 16, rect.bottom + 13, "100%", align="right")
        if len(self._bits) < len(names):
            note = tr("{shown} of {total:,}", shown=len(self._bits), total=len(names))
            canvas.text(rect.x - 8, rect.bottom + 13, note, align="center")

    def paint(self, evaluation: int, outputs: Array) -> None:
        shares = parts_right("bits", outputs, self.targets, self.info.threshold).mean(axis=0)[self._bits]
        # Rounded down, so that only a bit that is always right has a full bar.
        filled = np.arange(1, self._length + 1) <= shares[:, None] * self._length
        self._bars.colours = self._fills.take(filled, axis=0)


class AnswerGrid(BitBars):
    """A cell for each pair of operands, lit where the answer is right."""

    def title(self) -> str:
        first, second = self.info.operands
        return tr("Every {sum}", sum=f"{first.name} {self.info.operator} {second.name}")

    def draw(self, rect: Rect) -> None:
        assert self.probe.inputs
        canvas, theme, (first, second) = self.canvas, self.canvas.theme, self.info.operands
        bits = np.split(self.probe.inputs.read() > 0.5, [first.bits], axis=1)
        a, b = (part @ (1 << np.arange(part.shape[1])) for part in bits)
        shape = (1 << first.bits, 1 << second.bits)
        self._cells = (shape[0] - 1 - a, b)

        side = min(rect.height - 20, rect.width * (0.5 if rect.width < 500 else 0.72))
        if (cell := side * canvas.zoom // max(shape)) >= 2:  # whole pixels, or the cells look uneven
            side = cell * max(shape) / canvas.zoom
        gap = max(1, round(canvas.zoom)) / canvas.zoom if cell >= 4 else 0
        left, top = (round(edge * canvas.zoom) / canvas.zoom for edge in (rect.left + 26, rect.top))
        area = Rect(left, top, left + side - gap, top + side - gap)
        self._grid = canvas.add(Cells(area, shape, theme.background, gap), changing=True)
        inks = np.stack([rgba(ink) for ink in self.inks])[self.probe.held_out.astype(int)]
        marked = self.probe.held_out[:, None] & self.split
        self._right, self._wrong = inks, np.where(marked, mix(theme.background, inks, 0.3), rgba(theme.faint))

        for y, text in ((area.bottom - 6, "0"), (area.y, first.name), (area.top + 6, str(shape[0] - 1))):
            canvas.text(area.left - 6, y, text, align="right", width=24)
        for x, text in ((area.left + 4, "0"), (area.x, second.name), (area.right - 8, str(shape[1] - 1))):
            canvas.text(x, area.bottom + 13, text, align="center", width=side / 2)
        super().draw(Rect(area.right + 26, area.top, rect.right, area.bottom + 20))

    def paint(self, evaluation: int, outputs: Array) -> None:
        super().paint(evaluation, outputs)
        self._grid.colours[self._cells] = np.where(self.right(outputs)[:, None], self._right, self._wrong)

    def spots(self) -> list[Spot]:
        return grid_spots(self.run, self._grid, self._cells)


class TruthTable(AnswersPanel):
    """Each of a few examples with its target and its output."""

    def title(self) -> str:
        return tr("Truth table")

    def draw(self, rect: Rect) -> None:
        assert self.probe.inputs
        canvas, inputs = self.canvas, self.probe.inputs.read()
        outputs = self.targets.shape[1]
        rows = rect.rows([1] * (len(inputs) + 1))
        size = NORMAL if rows[0].height > 21 else SMALL
        if rect.width > 700 and rows[0].height > 50:
            size = TITLE
        *columns, wanted, found, verdict = rect.columns(
            [*[1] * inputs.shape[1], 1.4 + outputs / 2, 2 * outputs, 1]
        )
        output = tr("output") if self.info.threshold else tr("logit")
        names = [*self.input_names(len(columns)), tr("target"), output]
        for column, name in zip([*columns, wanted, found], names, strict=True):
            canvas.text(column.x, rows[0].y - 3, name, align="center", width=column.width)
        canvas.line([rect.left, rect.right], [rows[0].bottom - 2] * 2)
        self._rows, self._rects = [], rows[1:]
        for row, bits, target in zip(rows[1:], inputs, self.targets, strict=True):
            given = [*(f"{bit:.0f}" for bit in bits), " ".join(f"{bit:.0f}" for bit in target)]
            for column, text in zip([*columns, wanted], given, strict=True):
                canvas.text(column.x, row.y, text, size, canvas.theme.text, "center")
            self._rows.append(
                [canvas.text(c.x, row.y, "", size, align="center", changing=True) for c in (found, verdict)]
            )

    def paint(self, evaluation: int, outputs: Array) -> None:
        for row, (values, right) in enumerate(zip(outputs, self.right(outputs), strict=True)):
            colour = self.inks[int(self.probe.held_out[row])] if right else self.canvas.theme.muted
            number, verdict = self._rows[row]
            text = "  ".join(f"{value:.3f}" if abs(value) < 10 else f"{value:.3g}" for value in values)
            number.set(text=text.replace("nan", "NaN").replace("-", "−"), color=colour)
            verdict.set(text="✓" if right else "✗", color=colour)

    def spots(self) -> list[Spot]:
        return example_spots(self.run, np.arange(len(self._rects)), self._rects)
