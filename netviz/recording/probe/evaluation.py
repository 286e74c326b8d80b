"""Evaluating the probe."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths.scoring import IGNORED
from netviz.recording.inside.inspector import Inspection, Inspector
from netviz.recording.listening.calls import note_error
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation
from netviz.recording.probe.calling import Answer, Prepared, UsualCall
from netviz.recording.probe.losses import joined, pooled
from netviz.recording.probe.sampling import Part
from netviz.recording.probe.survey.survey import PREFIXES, survey_of
from netviz.recording.probe.text import chances
from netviz.recording.tensors import fetch, map_tensors, tensors_in
from netviz.runfile.header import MOST_POINTS, FeatureInfo
from netviz.runfile.inside import InsideInfo
from netviz.runfile.series import (
    CHANCES,
    FEATURES,
    OUTPUTS,
    PLANE,
    PROBE_STEPS,
)
from netviz.runfile.writing.records import Entry, Record, Rows

EXACT_FEATURES = 1 << 14
"""More values than this at each evaluation are stored in half precision."""


@dataclass
class Measured:
    """What one side pass over the probe gives, part by part."""

    tables: list[Tensor] = field(default_factory=list)
    losses: list[tuple[str, Array, Tensor]] = field(default_factory=list)
    """Each with its prefix and the rows that it covers."""
    features: list[Tensor | None] = field(default_factory=list)
    chances: dict[int, Tensor] = field(default_factory=dict)


class Evaluator:
    """The side passes that measure a surveyed probe."""

    def __init__(
        self,
        given: Any,
        model: nn.Module,
        isolation: Isolation,
        features: str | None,
        *,
        is_scored: bool = True,
        looks_inside: bool = True,
    ) -> None:
        """Examples that nobody chose are there for pictures, and give no curves."""
        self.given, self.is_scored = given, is_scored
        self.survey = survey_of(given, model, isolation, features)
        self.survey.scorer.info = replace(self.survey.scorer.info, is_scored=is_scored)
        self._tap = self.survey.tap
        self._side_pass = isolation.read if isinstance(self.survey.split.caller, UsualCall) else isolation.run
        self._inspector: Inspector | None = None
        try:
            self._inspector = Inspector(self.survey, self._side_pass) if looks_inside else None
        except Exception:  # nobody has asked for it
            note_error()

    @property
    def inside_info(self) -> InsideInfo | None:
        return self._inspector.plan.info if self._inspector else None

    def has_looked_inside(self, step: int) -> bool:
        """Or cannot look."""
        return self._inspector is None or self._inspector.latest_step == step

    @property
    def feature_info(self) -> FeatureInfo | None:
        """Known after the first evaluation."""
        return self._tap.info if self._tap else None

    def evaluate(self, step: int, weights: list[Tensor] | None = None, *, is_last: bool = False) -> Entry:
        """Do the model's part now. The result finishes the record once the device has delivered.

        `weights` are earlier values of the model's parameters and buffers.
        """
        inspector = self._inspector
        inspection = inspector.look(step, is_last=is_last) if inspector else None
        if weights is None:
            measured = self._side_pass(partial(self._outputs, inspection))
        else:
            measured = self.survey.isolation.run(partial(self._outputs_with, weights, inspection))
        inside = inspector.finisher(step, inspection) if inspector and inspection else dict
        tables, losses, features = measured.tables, measured.losses, self._fetch_features(measured.features)
        lines = (
            fetch(torch.stack([measured.chances[row] for row in self.survey.lines]))
            if self.survey.lines
            else None
        )
        table = fetch(torch.cat(tables) if len(tables) > 1 else tables[0])
        values = fetch(torch.stack([value for _, _, value in losses])) if losses else None
        counted = [(prefix, rows) for prefix, rows, _ in losses]

        def finish() -> Record:
            outputs = table().astype(self.survey.dtype, copy=False)
            rows: Rows = {PROBE_STEPS: np.array(step, np.int64), OUTPUTS: outputs[self.survey.order]}
            if self.survey.plane:
                rows[PLANE] = outputs[len(self.survey.order) :].reshape(*self.survey.plane.sides, -1)
            if features:
                rows[FEATURES] = _stored_features(features()[self.survey.order])
            if lines:
                rows[CHANCES] = lines()
            rows |= inside()
            means = self._pooled(counted, values()) if values else {}
            record = self.survey.scorer.record(step, rows[OUTPUTS], means) if self.is_scored else Record()
            return replace(record, tables={series: row[None] for series, row in rows.items()})

        return finish

    def _fetch_features(self, parts: list[Tensor | None]) -> Callable[[], Array] | None:
        found = [part for part in parts if part is not None]
        if found and len(found) == len(parts) and len({part.shape[1] for part in found}) == 1:
            return fetch(torch.cat(found) if len(found) > 1 else found[0])
        if self._tap and self.survey.features is not None:
            raise NetvizError(
                f"features={self.survey.features!r} gives no row of numbers for each example of the probe."
            )
        self._tap = None
        return None

    def _outputs_with(self, weights: list[Tensor], inspection: Inspection | None, copier: Copier) -> Measured:
        model = self.survey.model
        for lent, earlier in zip([*model.parameters(), *model.buffers()], weights, strict=True):
            lent.data = earlier
        return self._outputs(inspection, copier)

    def _outputs(self, inspection: Inspection | None, copier: Copier) -> Measured:
        if inspection and self._inspector and self._inspector.needs_own_pass:
            for watched in self._inspector.plan.parts:
                with inspection.watching(watched.part):
                    self.survey.answer(watched.part.batch, watched.size, copier)
            inspection = None
        measured = Measured()
        tables, losses = measured.tables, measured.losses
        waiting: dict[str, list[tuple[Part, Answer]]] = {}
        for part in self.survey.parts:
            with self._tap.listening() if self._tap else nullcontext():
                with inspection.watching(part) if inspection else nullcontext():
                    answer = self.survey.answer(part.batch, len(part.rows), copier)
                measured.features += [self._tap.take(len(part.rows))] if self._tap else []
            tables.append(self._table(answer, len(part.rows)))
            measured.chances |= self._chances(answer, part) if self.survey.lines else {}
            if not self.is_scored:
                continue
            if self.survey.pooling == "joined":
                waiting.setdefault(PREFIXES[self.survey.held_out[part.rows[0]]], []).append((part, answer))
            else:
                losses += self._losses(part.rows, answer, copier)
        for pairs in waiting.values():
            answer = joined([answer for _, answer in pairs], self.survey.split.axes)
            losses += self._losses(np.concatenate([part.rows for part, _ in pairs]), answer, copier)
        for points in torch.split(self.survey.plane.points, self.survey.chunk) if self.survey.plane else ():
            tables.append(
                self._table(self.survey.answer(Prepared(points, None), len(points), copier), len(points))
            )
        return measured

    def _chances(self, answer: Answer, part: Part) -> dict[int, Tensor]:
        layout, targets = self.survey.reading.layout, self.survey.reading.targets
        output, softmax = (
            list(tensors_in(answer.outputs))[layout.output],
            self.survey.look.activation != "softmax",
        )
        assert targets is not None
        return {
            row: chances(output, layout, len(part.rows), place, targets[row], softmax=softmax)
            for place, row in enumerate(part.rows.tolist())
            if row in self.survey.lines
        }

    def _table(self, answer: Answer, rows: int) -> Tensor:
        table = self.survey.reading.table(
            list(tensors_in(answer.outputs))[self.survey.reading.layout.output], rows
        )
        if table.shape[1] > self.survey.width:
            raise NetvizError(f"an example has {table.shape[1]:,} outputs, and had {self.survey.width:,}")
        missing = self.survey.width - table.shape[1]
        # A copy, as the model may write its next outputs over these.
        return nn.functional.pad(table, (0, missing)) if missing else table.clone()

    def _losses(self, rows: Array, answer: Answer, copier: Copier) -> list[tuple[str, Array, Tensor]]:
        held_out, found = self.survey.held_out[rows], []
        for flag, prefix in PREFIXES.items():
            side, own = held_out == flag, answer
            if not side.any() or not (side.all() or self.survey.loss.is_given):
                continue
            if not side.all():  # a graph's nodes go through the model together, held out or not
                index = torch.from_numpy(np.flatnonzero(side))
                own = map_tensors(lambda t, index=index: t[index] if t.shape[:1] == rows.shape else t, answer)
            if (loss := self.survey.loss(own, copier)) is not None:
                found.append((prefix, rows[side], loss.detach()))
        return found

    def _pooled(self, counted: list[tuple[str, Array]], values: Array) -> dict[str, float]:
        targets, means = self.survey.reading.targets, {}
        for prefix in dict.fromkeys(prefix for prefix, _ in counted):
            own = [
                (rows, float(value))
                for (name, rows), value in zip(counted, values, strict=True)
                if name == prefix
            ]
            sizes = [len(rows) for rows, _ in own]
            labels = sizes if targets is None else [int((targets[rows] != IGNORED).sum()) for rows, _ in own]
            means[prefix] = pooled(self.survey.pooling, [value for _, value in own], sizes, labels)
        return means


def _stored_features(features: Array) -> Array:
    features = features[spread(len(features), MOST_POINTS)]
    with np.errstate(over="ignore"):
        return features.astype(np.float16) if features.size > EXACT_FEATURES else features
