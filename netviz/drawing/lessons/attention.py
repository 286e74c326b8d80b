"""The pages of attention: one query against the keys, the softmax, and the mix of the values."""

from math import sqrt

import numpy as np

from netviz.analysis.inside.lessons import MOST_KEYS, AttentionLesson
from netviz.basics.arrays import Array, largest
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import NORMAL, SMALL
from netviz.drawing.explain.page import Page
from netviz.drawing.geometry import Rect
from netviz.drawing.shades import weight_tint
from netviz.drawing.theme import mix
from netviz.wording.numbers import cells, factor, number
from netviz.wording.tokens import attended_texts

LABELS, CELL, FIGURE, MOST_UNITS = 130, 68, 110, 12
GAP = 0.7
"""Between a table and the formula under it, in rows."""
SECOND, THIRD = 0.15, 0.35
"""When the later parts of a page appear."""


class KeyTable:
    """A row for each key, to which a page adds columns. Of many keys it has those that weigh most."""

    def __init__(self, story: AttentionLesson, page: Page, figures: int) -> None:
        """Begin the table, with room for so many columns of single figures and a row above and below."""
        self._page, vocabulary = page, story.run.header.vocabulary
        page.gap(12)
        room = page.rect.bottom - page.y - (64 if page.roomy else 34)
        most = int(np.clip(room // 20 - 3, 2, MOST_KEYS))
        self.rows = largest(story.result.weights, most if len(story.seen) <= most else most - 1)
        self._is_partial = len(self.rows) < len(story.seen)
        others = 2.4 if page.roomy else 2.4 + GAP  # a roomy page has set the gap aside already
        extra_rows = 1 if self._is_partial else 0
        self.pitch = min(42, room / (len(self.rows) + extra_rows + others))
        self.size = NORMAL if self.pitch > 24 else SMALL
        self._units = int(np.clip((page.rect.width - LABELS - FIGURE * figures) // CELL - 1, 1, MOST_UNITS))
        self.top, self.x = page.y, page.rect.left + LABELS
        self.ys = self.top + (2.2 + np.arange(len(self.rows))) * self.pitch
        self.bottom = self.ys[-1] + (1.2 + extra_rows) * self.pitch
        self.best = int(story.result.weights.argmax())
        texts = attended_texts(vocabulary, story.info.asked, story.example, story.seen[self.rows])
        for row, text, y in zip(self.rows, texts, self.ys, strict=True):
            self.label(
                y, f"{story.seen[row] + 1}: {text}" if story.info.asked else text, bold=row == self.best
            )
        if self._is_partial:
            self.label(self.ys[-1] + self.pitch, tr("{n} others", n=len(story.seen) - len(self.rows)))
        page.y = self.bottom + GAP * self.pitch

    def label(self, y: float, text: str, colour: str | None = None, *, bold: bool = False) -> None:
        page = self._page
        page.text(
            page.rect.left, y, text, self.size, colour or page.theme.text, bold=bool(bold), width=LABELS - 8
        )

    def vectors(self, title: str, values: Array, extra: tuple[float, Array], colour: str) -> None:
        """A column of vectors, and one more at the height that `extra` gives."""
        page, count = self._page, min(self._units, values.shape[1])
        ellipsis = ["⋯"] if count < values.shape[1] else []
        page.text(self.x + 10, self.top + 0.3 * self.pitch, title, self.size)
        shown = np.vstack([values[self.rows], extra[1]])[:, :count]
        texts, theme = np.reshape(cells(shown), shown.shape).tolist(), page.theme
        tints = mix(theme.background, weight_tint(page.canvas, np.abs(shown).max())(shown), 0.45)
        for y, colours in zip([*self.ys, extra[0]], tints, strict=True):
            area = Rect(self.x + 4, y - 0.46 * self.pitch, self.x + count * CELL, y + 0.46 * self.pitch)
            page.canvas.add(Cells(area, (1, count), theme.background, gap=2)).colours = colours[None]
        lines = zip([*self.ys, extra[0]], texts, [page.theme.text] * len(self.ys) + [colour], strict=True)
        for y, line, ink in lines:
            for place, text in enumerate(line + ellipsis):
                page.text(self.x + (place + 1) * CELL - 8, y, text, self.size, ink, "right")
        self.x += (count + len(ellipsis)) * CELL

    def figures(self, title: str, texts: list[str], colour: str, beneath: str = "") -> None:
        page = self._page
        self.x += FIGURE
        page.text(self.x - 14, self.top + 0.3 * self.pitch, title, self.size, align="right")
        for row, y in zip(self.rows, self.ys, strict=True):
            page.text(self.x - 14, y, texts[row], self.size, colour, "right", bold=bool(row == self.best))
        page.text(self.x - 14, self.bottom, beneath, self.size, colour, "right")

    def bars(self, weights: Array) -> None:
        canvas, length = self._page.canvas, min(420, self._page.rect.right - self.x)
        for weight, y in zip(weights[self.rows], self.ys, strict=True):
            bar = Rect(self.x, y - 0.3 * self.pitch, self.x + length, y + 0.3 * self.pitch)
            canvas.box(bar, canvas.theme.faint)
            canvas.box(bar.inset(right=(1 - weight) * length), canvas.ink(canvas.theme.accuracy))


def _percentages(weights: Array) -> list[str]:
    return [f"{weight:.1%}" for weight in weights]


def _shortened(terms: list[str], count: int) -> str:
    return " + ".join([*terms, "⋯"] if len(terms) < count else terms)


def scores(story: AttentionLesson, page: Page) -> None:
    theme, units, position = page.theme, len(story.query), np.array([story.position])
    page.begin(tr("One query against the keys"))
    page.aside(
        tr(
            "Each token makes a query, a key and a value. A key scores highly if it points the way of "
            "the query."
        )
    )
    table = KeyTable(story, page, figures=1)
    [token] = attended_texts(story.run.header.vocabulary, story.info.asking, story.example, position)
    name = f"{story.position + 1}: {token}" if story.info.asking else token
    query_y = table.top + 1.2 * table.pitch
    table.label(query_y, tr("query {name}", name=name), theme.accuracy)
    table.vectors(tr("keys"), story.keys, (query_y, story.query), theme.accuracy)
    table.figures(tr("score"), [number(score) for score in story.result.scores], theme.loss)
    page.y = table.bottom - 0.4 * table.pitch
    page.reveal(0, SECOND)
    scaling = ""
    if story.scale == 1 / sqrt(units):
        scaling = f" / √{units}"
    elif story.scale != 1:
        scaling = f" × {number(story.scale)}"
    key, most = story.keys[table.best], 2 if page.rect.width > 700 else 1
    terms = [f"{factor(q)} × {factor(k)}" for q, k in zip(story.query[:most], key, strict=False)]
    result = number(story.result.scores[table.best])
    page.formula(
        f"s_{{{story.seen[table.best] + 1}}} = q·k{scaling} = ({_shortened(terms, units)}){scaling} = ",
        (result, theme.loss),
        size=20,
    )
    page.reveal(THIRD)


def softmax(story: AttentionLesson, page: Page) -> None:
    theme, result = page.theme, story.result
    page.begin(tr("The softmax turns scores into weights"))
    page.aside(tr("Take exp of each score, and divide by the sum of those. The weights then add up to 1."))
    table = KeyTable(story, page, figures=3)
    with np.errstate(over="ignore"):
        powers = np.exp(result.scores)
    table.figures(tr("score"), [number(score) for score in result.scores], theme.loss)
    table.figures("exp", [number(power) for power in powers], theme.text, number(powers.sum()))
    table.figures(tr("weight"), _percentages(result.weights), theme.accuracy, "100%")
    table.label(table.bottom, tr("sum"), theme.muted)
    table.bars(result.weights)
    page.reveal(0, THIRD)
    fraction = f"{number(powers[table.best])} / {number(powers.sum())}"
    weight = _percentages(result.weights)[table.best]
    page.formula(f"w_{{{story.seen[table.best] + 1}}} = {fraction} = ", (weight, theme.accuracy), size=20)
    page.reveal(THIRD + SECOND)


def mixing(story: AttentionLesson, page: Page) -> None:
    theme, result = page.theme, story.result
    page.begin(tr("The weights mix the values"))
    page.aside(
        tr("The result is the sum of the values, each times its weight. That is what the token has fetched.")
    )
    table = KeyTable(story, page, figures=1)
    table.figures(tr("weight"), _percentages(result.weights), theme.accuracy)
    table.vectors(tr("values"), story.values, (table.bottom, result.mix), theme.series[2])
    table.label(table.bottom, tr("their mix"), theme.series[2])
    page.reveal(0, THIRD)
    heaviest = largest(result.weights, 2 if page.rect.width > 700 else 1)
    terms = [f"{factor(result.weights[n])} × {factor(story.values[n, 0])}" for n in heaviest]
    page.formula(
        f"y_{{1}} = {_shortened(terms, len(story.seen))} = ",
        (number(result.mix[0]), theme.series[2]),
        size=20,
    )
    page.reveal(THIRD + SECOND)
