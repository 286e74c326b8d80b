"""What one evaluation takes from the model's answers: outputs, features, a text's chances, and the loss."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths.scoring import IGNORED
from netviz.recording.capture.features import FeatureTap
from netviz.recording.inside.measurement import Pending
from netviz.recording.model.copying import Copier
from netviz.recording.probe.calling import Answer, Prepared
from netviz.recording.probe.losses import joined, pooled
from netviz.recording.probe.sampling import Part
from netviz.recording.probe.survey.survey import PREFIXES, Survey
from netviz.recording.probe.text import chances
from netviz.recording.tensors import fetch, map_tensors, tensors_in
from netviz.runfile.header import MOST_POINTS
from netviz.runfile.series import CHANCES, FEATURES, OUTPUTS, PLANE

EXACT_FEATURES = 1 << 14
"""More values than this at each evaluation are stored in half precision."""


class ProbeMeasurement:
    """One thing that an evaluation measures. It notes a little of each part, and makes rows of its series."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def watching(self, part: Part) -> AbstractContextManager[None]:
        """A context around one part's pass through the model."""
        return nullcontext()

    def note(self, part: Part, answer: Answer, copier: Copier) -> None:
        """Take what is wanted of one part's answer."""

    def finish(self, copier: Copier) -> None:
        """Run whatever else is needed of the user's code, before the side pass ends."""

    def rows(self) -> Pending:
        return {}

    def _output(self, answer: Answer) -> Tensor:
        return list(tensors_in(answer.outputs))[self._survey.reading.layout.output]


class Outputs(ProbeMeasurement):
    """The model's outputs for each example, and for each point of the plane."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self._tables: list[Tensor] = []

    def note(self, part: Part, answer: Answer, copier: Copier) -> None:
        self._add(answer, len(part.rows))

    def finish(self, copier: Copier) -> None:
        survey = self._survey
        if survey.plane:
            for points in torch.split(survey.plane.points, survey.chunk):
                self._add(survey.answer(Prepared(points, None), len(points), copier), len(points))

    def _add(self, answer: Answer, rows: int) -> None:
        table, width = self._survey.reading.table(self._output(answer), rows), self._survey.width
        if table.shape[1] > width:
            raise NetvizError(f"an example has {table.shape[1]:,} outputs, and had {width:,}")
        missing = width - table.shape[1]
        # A copy, as the model may write its next outputs over these.
        self._tables.append(nn.functional.pad(table, (0, missing)) if missing else table.clone())

    def rows(self) -> Pending:
        survey, arrived = self._survey, _fetch_joined(self._tables)

        def outputs() -> Array:
            return arrived().astype(survey.dtype, copy=False)

        found: Pending = {OUTPUTS: lambda: outputs()[survey.order]}
        if plane := survey.plane:
            found[PLANE] = lambda: outputs()[len(survey.order) :].reshape(*plane.sides, -1)
        return found


class Features(ProbeMeasurement):
    """One layer's view of each example."""

    def __init__(self, survey: Survey, tap: FeatureTap) -> None:
        super().__init__(survey)
        self._tap = tap
        self._tables: list[Tensor] = []

    @contextmanager
    def watching(self, part: Part) -> Iterator[None]:
        with self._tap.listening():
            yield
            if (table := self._tap.take(len(part.rows))) is not None:
                self._tables.append(table)

    def rows(self) -> Pending:
        survey, widths = self._survey, {table.shape[1] for table in self._tables}
        if len(self._tables) < len(survey.parts) or len(widths) != 1:
            if survey.features is None:  # nobody has asked for them
                return {}
            raise NetvizError(
                f"features={survey.features!r} gives no row of numbers for each example of the probe."
            )
        arrived = _fetch_joined(self._tables)

        def stored() -> Array:
            features = arrived()[survey.order]
            features = features[spread(len(features), MOST_POINTS)]
            with np.errstate(over="ignore"):
                return features.astype(np.float16) if features.size > EXACT_FEATURES else features

        return {FEATURES: stored}


class Chances(ProbeMeasurement):
    """The probability that a language model gives to each token of a few lines."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self._lines: dict[int, Tensor] = {}

    def note(self, part: Part, answer: Answer, copier: Copier) -> None:
        reading, output = self._survey.reading, self._output(answer)
        are_logits = self._survey.first_pass.activation != "softmax"
        assert reading.targets is not None
        for place, row in enumerate(part.rows.tolist()):
            if row in self._survey.lines:
                self._lines[row] = chances(
                    output, reading.layout, len(part.rows), place, reading.targets[row], softmax=are_logits
                )

    def rows(self) -> Pending:
        return {CHANCES: fetch(torch.stack([self._lines[row] for row in self._survey.lines]))}


class MeanLosses(ProbeMeasurement):
    """The loss of the training rows and of the held-out ones. These are points of curves, and no series."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self._to_join: dict[bool, list[tuple[Part, Answer]]] = {}
        self._losses: list[Tensor] = []
        self._covered: list[tuple[str, Array]] = []
        """For each of the losses, its prefix and its rows."""

    def note(self, part: Part, answer: Answer, copier: Copier) -> None:
        if self._survey.pooling == "joined":
            is_held_out = bool(self._survey.held_out[part.rows[0]])
            self._to_join.setdefault(is_held_out, []).append((part, answer))
        else:
            self._add(part.rows, answer, copier)

    def finish(self, copier: Copier) -> None:
        for pairs in self._to_join.values():
            answer = joined([answer for _, answer in pairs], self._survey.split.axes)
            self._add(np.concatenate([part.rows for part, _ in pairs]), answer, copier)

    def _add(self, rows: Array, answer: Answer, copier: Copier) -> None:
        for is_held_out, prefix in PREFIXES.items():
            side = self._survey.held_out[rows] == is_held_out
            if side.all():
                own = answer
            elif side.any() and self._survey.loss.is_given:
                own = _only_rows(answer, side)  # a graph's nodes go through the model together
            else:
                continue
            if (loss := self._survey.loss(own, copier)) is not None:
                self._losses.append(loss.detach())
                self._covered.append((prefix, rows[side]))

    def means(self) -> Callable[[], dict[str, float]]:
        """The loss of each side by its prefix, once the device has delivered."""
        if not self._losses:
            return dict
        survey, covered, arrived = self._survey, self._covered, fetch(torch.stack(self._losses))
        return lambda: _pooled_by_prefix(survey, covered, arrived())


def _fetch_joined(tables: list[Tensor]) -> Callable[[], Array]:
    return fetch(torch.cat(tables) if len(tables) > 1 else tables[0])


def _only_rows(answer: Answer, is_kept: Array) -> Answer:
    index = torch.from_numpy(np.flatnonzero(is_kept))
    own: Answer = map_tensors(lambda t: t[index] if t.shape[:1] == is_kept.shape else t, answer)
    return own


def _pooled_by_prefix(survey: Survey, covered: list[tuple[str, Array]], losses: Array) -> dict[str, float]:
    sides: dict[str, list[tuple[Array, float]]] = {}
    for (prefix, rows), loss in zip(covered, losses.tolist(), strict=True):
        sides.setdefault(prefix, []).append((rows, loss))
    targets, means = survey.reading.targets, {}
    for prefix, parts in sides.items():
        sizes = [len(rows) for rows, _ in parts]
        labels = sizes if targets is None else [int((targets[rows] != IGNORED).sum()) for rows, _ in parts]
        means[prefix] = pooled(survey.pooling, [loss for _, loss in parts], sizes, labels)
    return means
