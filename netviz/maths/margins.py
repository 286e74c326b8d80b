"""Each example's history. Its margin is its label's score less the best other: above 0 if it is right."""

import numpy as np

from netviz.basics.arrays import Array

NEVER = -1
EASY, UNCERTAIN, NEVER_LEARNT = range(3)


def margins_and_rivals(scores: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's margin, and its best class other than the label, from (rows, classes) scores."""
    own = np.arange(scores.shape[1]) == labels[:, None]
    others = np.where(own, -np.inf, scores)
    return scores[own] - others.max(axis=1), others.argmax(axis=1)


class Histories:
    """All that is kept of many examples, in 23 bytes for each."""

    def __init__(self, size: int) -> None:
        self.passes = np.zeros(size, np.uint32)
        self.margins = np.zeros(size, np.float32)
        """The mean over the passes."""
        self.labels, self.wrong_answers = np.zeros((2, size), np.int16)
        self.forgotten = np.zeros(size, np.uint16)
        """How often a right answer was followed by a wrong one."""
        self.learnt = np.full(size, NEVER, np.int32)
        """The step of the first right answer."""
        self.missed = np.full(size, NEVER, np.int32)
        """The step of the last wrong answer."""
        self.is_right = np.zeros(size, bool)
        self.step = 0
        """The latest step of any row."""
        self.repeats = self.conflicts = 0
        """Passes of a row that was seen before, and those in which it had another label."""

    def add(self, steps: Array, rows: Array, labels: Array, margins: Array, rivals: Array) -> None:
        """Take in some passes, in the order of time. A row may come many times."""
        usable = np.flatnonzero(
            (rows >= 0) & (rows < len(self.passes)) & (labels >= 0) & np.isfinite(margins)
        )
        if not len(usable):
            return
        order = usable[np.argsort(rows[usable], kind="stable")]
        steps, rows, labels, margins, rivals = (a[order] for a in (steps, rows, labels, margins, rivals))
        is_first = np.diff(rows, prepend=-1) > 0
        starts, own, right = np.flatnonzero(is_first), rows[is_first], margins > 0
        ends = np.append(starts[1:], len(rows)) - 1

        def before(values: Array, kept: Array) -> Array:
            return np.where(is_first, kept[rows], np.roll(values, 1))

        is_repeat = ~is_first | (self.passes[rows] > 0)
        self.repeats += int(is_repeat.sum())
        self.conflicts += int((is_repeat & (before(labels, self.labels) != labels)).sum())
        lapses = self.forgotten[own] + np.add.reduceat(
            before(right, self.is_right) & ~right, starts, dtype=int
        )
        self.forgotten[own] = lapses.clip(max=np.iinfo(np.uint16).max)
        steps = steps.clip(max=np.iinfo(np.int32).max)
        self.step = max(self.step, int(steps.max()))
        # Of several values for one row, an assignment keeps the last.
        news = np.flatnonzero(right & (self.learnt[rows] == NEVER))[::-1]
        self.learnt[rows[news]] = steps[news]
        self.missed[rows[~right]] = steps[~right]
        self.wrong_answers[rows[~right]] = rivals[~right]
        total = self.margins[own] * self.passes[own] + np.add.reduceat(margins, starts, dtype=float)
        self.passes[own] += (ends - starts + 1).astype(np.uint32)
        self.margins[own] = total / self.passes[own]
        self.labels[own], self.is_right[own] = labels[ends], right[ends]

    def groups(self, rows: Array | slice = slice(None)) -> Array:
        """Each row's group: EASY, UNCERTAIN or NEVER_LEARNT, or −1 if it has not come yet."""
        # An untrained network is right and wrong by chance, so old mistakes say nothing of an example.
        is_missed_lately = self.missed[rows] > self.step // 2
        is_shaky = is_missed_lately | ~self.is_right[rows] | (self.margins[rows] < 0)
        groups = np.where(is_shaky, np.int8(UNCERTAIN), np.int8(EASY))
        groups[self.learnt[rows] == NEVER] = NEVER_LEARNT
        groups[self.passes[rows] == 0] = -1
        return groups

    def counts(self) -> Array:
        groups = self.groups()
        return np.array([np.count_nonzero(groups == group) for group in (EASY, UNCERTAIN, NEVER_LEARNT)])

    def columns(self, *, is_trained: bool) -> dict[str, Array]:
        """The histories of the rows that have come, as the columns of a table.

        A network ends by learning even a wrong label by heart, so a trained row's answer is its last wrong
        one if its margin is below 0.
        """
        seen = slice(None) if self.passes.all() else self.passes > 0  # a slice spares the copies
        is_doubted = ~self.is_right | ((self.margins < 0) & is_trained)
        return {
            "rows": np.arange(len(self.passes), dtype=np.int32)[seen],
            "labels": self.labels[seen],
            "answers": np.where(is_doubted, self.wrong_answers, self.labels)[seen],
            "margins": self.margins[seen],
            "forgotten": self.forgotten[seen],
            "learnt": self.learnt[seen],
            "is_wrong": ~self.is_right[seen],
        }
