"""Which of several runs did best, in a sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netviz.analysis.curves import Chart, Curve, charts
from netviz.basics.arrays import Array
from netviz.basics.messages import listed, sentences, tr
from netviz.runfile.run import Run
from netviz.wording.curves import reading, split_measure
from netviz.wording.runs import labels


@dataclass(frozen=True)
class Contest:
    """One measure that every run has, with a curve for each."""

    chart: Chart
    higher_is_better: bool

    @property
    def figures(self) -> list[str]:
        return [reading(self.chart, curve.line[-1]) for curve in self.chart.curves]

    @property
    def ranking(self) -> list[int]:
        """The runs' numbers, the best first. One that ends in NaN comes last."""
        ends = np.array([curve.line[-1] for curve in self.chart.curves], float)
        return [int(n) for n in np.argsort(-ends if self.higher_is_better else ends, kind="stable")]


def comparison(runs: Sequence[Run]) -> str:
    """Say which run did best, by the first measure on which one is ahead.

    Runs that were set different tasks get no sentence.
    """
    tasks = {str([run.header.config.get(key) for key in ("task", "data", "target", "bits")]) for run in runs}
    if len(runs) < 2 or len(tasks) > 1:
        return ""
    contests = list(_contests(runs))
    for contest in contests:
        best, second, *_ = contest.ranking
        if contest.figures[best] != contest.figures[second]:
            return sentences([_result(contest, labels(runs)), *_doubts(contest, runs)])
    return tr("No run did better than the others: their last figures are level.") if contests else ""


def _contests(runs: Sequence[Run]) -> Iterator[Contest]:
    """The measures to judge by: held-out results before the training's, and accuracy before loss."""
    shown = charts(runs)
    same_loss = len({run.header.loss for run in runs}) == 1
    judged = [chart for chart in shown if chart.is_reward or chart.subject == "accuracy"]
    judged += [chart for chart in shown if chart.name == "loss" and same_loss]
    for held_out in (True, False):
        for chart in judged:
            own = [_main_curve(chart, number, held_out) for number in range(len(runs))]
            curves = tuple(curve for curve in own if curve)
            if len(curves) == len(runs):
                yield Contest(replace(chart, curves=curves), chart.subject != "loss")


def _main_curve(chart: Chart, run: int, held_out: bool) -> Curve | None:
    return next((c for c in chart.curves if (c.run, c.held_out, c.minor) == (run, held_out, False)), None)


def _result(contest: Contest, names: list[str]) -> str:
    best, *rest = contest.ranking
    others = listed(tr("{figure} for “{run}”", figure=contest.figures[n], run=names[n]) for n in rest)
    facts = {"run": names[best], "figure": contest.figures[best], "others": others}
    facts["measure"] = split_measure(contest.chart)
    if len(rest) == 1:
        return tr("“{run}” did better: its {measure} ends at {figure}, against {others}.", **facts)
    return tr("“{run}” did best: its {measure} ends at {figure}, against {others}.", **facts)


def _doubts(contest: Contest, runs: Sequence[Run]) -> Iterator[str]:
    first, second = (contest.chart.curves[n].band for n in contest.ranking[:2])
    if not (first and second):
        yield tr("Another seed may change that.")
    elif _end_overlapping(first, second):
        yield tr("The ranges of their seeds overlap.")
    if len({int(run.steps[-1]) for run in runs}) > 1:
        yield tr("The runs differ in length.")


def _end_overlapping(first: tuple[Array, Array], second: tuple[Array, Array]) -> bool:
    """Whether two bands, each from its lowest seed to its highest, overlap at their last step."""
    (low, high), (other_low, other_high) = first, second
    return bool(low[-1] <= other_high[-1] and other_low[-1] <= high[-1])
