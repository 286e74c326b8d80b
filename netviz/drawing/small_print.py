"""The one line of small print at the foot of a picture, which gathers the notes of all its panels."""

from collections.abc import Sequence

from netviz.basics.messages import tr
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.scene import Panel

LINE = 18
JOINT = " · "


def above_small_print(canvas: Canvas, lines: int = 1) -> Rect:
    """The page, less the room for that many lines."""
    if not lines:
        return canvas.page
    return canvas.page.inset(bottom=LINE * lines + 3 - (canvas.rect.bottom - canvas.page.bottom) / 3)


class SmallPrint:
    """The notes that the panels have left on the canvas, and the steps of pictures that lag the counter."""

    def __init__(
        self,
        canvas: Canvas,
        panels: Sequence[Panel] = (),
        ticks: Sequence[int] = (0,),
        *,
        one_line: bool = False,
    ) -> None:
        """Fit the notes. `ticks` are the counter's steps, and `one_line` says that there is no more room."""
        self._canvas = canvas
        self._lagging = [panel for panel in panels if panel.lags]
        self._last = self._lags_from = last = ticks[-1]
        if self._lagging:
            self._lags_from = next((tick for tick in ticks if self._steps_shown(tick) - {tick}), last)
        self._widest_date = _date([last - 1, last] if len(self._lagging) > 1 else [last])
        date_width = canvas.measure(self._widest_date) + 24 if self._lagging else 0
        notes = _each_once(canvas.notes)
        self.lines = _fitted(canvas, notes, canvas.page.width, date_width) if notes or self._lagging else []
        if one_line:
            self.lines = [JOINT.join(filter(None, self.lines))]

    def draw(self) -> None:
        canvas = self._canvas
        area = above_small_print(canvas, len(self.lines))
        y = area.bottom
        for number, line in enumerate(self.lines):
            y = area.bottom + (number + 0.75) * LINE
            canvas.text(area.left, y, line, width=area.width)
        self._date = canvas.text(area.right, y, self._widest_date, align="right", changing=True)
        self._date.set_text("")

    def show(self, step: int) -> None:
        self._date.set_text(self.date(step))

    def date(self, step: int) -> str:
        """When the pictures are from. Once they have lagged it stays up to the end, as it would flicker."""
        steps = self._steps_shown(step)
        is_plain = step < self._lags_from or steps <= {self._last}
        return "" if is_plain else _date(sorted(steps))

    def _steps_shown(self, step: int) -> set[int]:
        return {shown for panel in self._lagging for shown in panel.steps_shown(step)}


def draw_alone(canvas: Canvas, panel: Panel, step: int) -> None:
    """Make a still of one panel, with its small print."""
    panel.build(canvas, above_small_print(canvas).inset(top=8))
    panel.show(step)
    small_print = SmallPrint(canvas, [panel], [step], one_line=True)
    small_print.draw()
    small_print.show(step)


def _each_once(notes: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The notes without those that only repeat a part of another."""
    texts = {wordings[0]: wordings for wordings in notes}
    return [own for text, own in texts.items() if not any(text != other and text in other for other in texts)]


def _date(steps: Sequence[int]) -> str:
    if len(steps) == 1:
        return tr("pictured at step {step:,}", step=steps[0])
    return tr("pictured at steps {first:,}–{last:,}", first=steps[0], last=steps[-1])


def _fitted(canvas: Canvas, notes: list[tuple[str, ...]], width: float, date_width: float) -> list[str]:
    """The notes as one line, the later ones shortened first. What must be said may take more lines."""
    texts = [wordings[0] for wordings in notes]
    for level in range(1, max(map(len, notes), default=0)):
        for number in reversed(range(len(notes))):
            if canvas.measure(JOINT.join(filter(None, texts))) <= width - date_width:
                break
            briefest = len(notes[number]) - 1
            texts[number] = notes[number][min(level, briefest)]
    lines = [""]
    for text in dict.fromkeys(filter(None, texts)):
        joined = JOINT.join(filter(None, [lines[-1], text]))
        if lines[-1] and canvas.measure(joined) > width:
            lines.append(text)
        else:
            lines[-1] = joined
    return lines if canvas.measure(lines[-1]) <= width - date_width else [*lines, ""]
