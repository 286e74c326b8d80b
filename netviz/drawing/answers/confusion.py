"""Which classes are taken for which."""

import numpy as np

from netviz.basics.arrays import Array, largest
from netviz.basics.messages import comma_list, tr
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import SMALL
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import mix
from netviz.maths.scoring import answers
from netviz.wording.mistakes import class_names

MOST = 30


class Confusion(AnswersPanel):
    """A confusion matrix, of the held-out rows where there are some."""

    share = 1.9

    def title(self) -> str:
        return tr("Held-out classes") if self.split else self.which(tr("classes"))

    def draw(self, rect: Rect) -> None:
        canvas, theme, names = self.canvas, self.canvas.theme, class_names(self.probe)
        self._rows = self.shown_rows()
        self._truth = self.targets[self._rows].astype(int).ravel()
        totals = np.bincount(self._truth, minlength=len(names))
        shown = largest(totals, MOST)
        count = len(shown)
        # Classes that are not shown, and NaN, go to a last row and column that is dropped.
        self._slot = np.full(len(totals) + 1, count)
        self._slot[shown] = np.arange(count)
        self._totals = totals[shown].clip(1)[:, None]

        margin = min(max(canvas.measure(names[n]) for n in shown), rect.width / 3) + 8
        area = rect.inset(left=max(margin, 40), bottom=38)
        area = area.inset(right=max(0, area.width - 2.2 * area.height))
        self._cells = canvas.add(Cells(area, (count, count), theme.background, 1), changing=True)
        xs, ys = self._cells.columns.mean(axis=1), self._cells.rows.mean(axis=1)
        width, height = area.width / count, area.height / count
        for n in range(0, count, int(np.ceil(13 / height))):
            canvas.text(area.left - 7, ys[n], names[shown[n]], align="right", width=margin - 6)
        skip = int(np.ceil(min(margin - 2, 50) / width))
        for n in range(0, count, skip):
            canvas.text(xs[n], area.bottom + 12, names[shown[n]], align="center", width=width * skip - 4)
        part = [tr("{shown} of {n:,} classes", shown=count, n=len(names))] if count < len(names) else []
        wordings = [
            comma_list([key, *part])
            for key in (tr("rows: true, columns: predicted"), tr("true ↓  predicted →"))
        ]
        canvas.text(rect.right, area.bottom + 31, canvas.fit(wordings, rect.width), align="right")
        roomy = height > 20 and width > canvas.measure(str(totals.max())) + 8 and (count <= 6 or height > 30)
        self._numbers = [
            canvas.text(x, y, "", SMALL, align="center", changing=True) for y in ys for x in xs if roomy
        ]

    def paint(self, evaluation: int, outputs: Array) -> None:
        theme, count = self.canvas.theme, len(self._totals)
        counts = np.zeros((count + 1, count + 1), int)
        chosen = answers(self.info.kind, outputs[self._rows], self.info.threshold).ravel()
        np.add.at(counts, (self._slot[self._truth], self._slot[chosen]), 1)
        counts = counts[:-1, :-1]
        shares = np.sqrt(counts / self._totals)  # the root keeps a few mistakes visible
        self._cells.colours = mix(theme.tint(theme.faint, 0.7), self.inks[1], shares)
        for number, found, share in zip(self._numbers, counts.flat, shares.flat, strict=False):
            number.set(text=str(found or ""), color=theme.background if share > 0.65 else theme.text)
