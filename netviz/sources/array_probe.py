"""The probe of a chain of arrays, which netviz evaluates by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netviz.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths.losses import LOSSES
from netviz.maths.network import Dense, forward
from netviz.recording.probe import description
from netviz.recording.probe.probe import Probe, Sample, random_positions
from netviz.recording.probe.scorer import ProbeScorer
from netviz.runfile import series
from netviz.runfile.header import MOST_POINTS, FeatureInfo, Kind
from netviz.runfile.writing.records import Record, Rows
from netviz.sources.array_chain import ArrayChain

MOST_ROWS, CHEAP, MOST_UNITS = 4096, 5e6, 256


def examples(inputs: Any) -> Array:
    """(examples, ...) numbers."""
    try:
        found = np.array(inputs, float)
    except TypeError, ValueError:
        raise NetvizError(
            "For a model of arrays, examples are (x, y), where x is an array of numbers."
        ) from None
    if not found.ndim or not found.size:
        raise NetvizError("There are no examples in x.")
    return found[:, None] if found.ndim == 1 else found


def target_table(targets: Any, rows: int, outputs: int, classes: Sequence[Any] | None) -> Array:
    """(rows,) class numbers, or else (rows, outputs)."""
    given = np.asarray(targets)
    if classes is not None and given.size == rows:
        places = {name: n for n, name in enumerate(classes)}
        if strangers := [name for name in given.ravel().tolist() if name not in places]:
            raise NetvizError(f"The target {strangers[0]!r} is not among the model's classes.")
        given = np.array([places[name] for name in given.ravel().tolist()])
    if given.dtype.kind in "biuf" and given.shape[:1] == (rows,):
        if given.size == rows * outputs:
            return given.reshape(rows, outputs).astype(float)
        if given.size == rows and np.isin(given, range(outputs)).all():
            return given.ravel().astype(np.int64)
    raise NetvizError(
        f"The targets have the shape {given.shape}. Give a row of {outputs} numbers for each of the {rows:,} "
        "examples, or a class number for each."
    )


class ArrayProbe:
    """Examples, their meaning, and the records of their evaluation."""

    def __init__(
        self, probe: Probe, chain: ArrayChain, loss: str | None, classes: Sequence[Any] | None
    ) -> None:
        x, outputs, self._loss = examples(probe.inputs), chain.widths[-1], LOSSES.get(loss or "")
        most = probe.rows or min(MOST_ROWS, int(description.INPUT_BYTES / 4 / x[0].size))
        rows = random_positions(len(x), max(1, most))
        sample, self._x = Sample(rows, rows, len(x), False), x[rows].reshape(len(rows), -1)
        self._targets = (
            None if probe.targets is None else target_table(probe.targets, len(x), outputs, classes)[rows]
        )
        kind = probe.kind or _kind(self._targets, chain.activations[-1], loss)
        held_out = description.held_out_rows(probe, sample)
        self.constants: Rows = {
            series.HELD_OUT: held_out,
            series.ROWS: rows,
            series.INPUTS: x[rows].astype("f"),
        }
        marked = self._targets
        if marked is not None:
            marked = marked.argmax(axis=1) if kind == "classes" and marked.ndim == 2 else marked
            self.constants[series.TARGETS] = marked
        span, self._grid = None, None
        if (
            self._x.shape[1] in description.SIDES
            and outputs <= description.MOST_OUTPUTS
            and np.isfinite(x).all()
        ):
            span, self._grid = description.input_grid(self._x, description.SIDES[self._x.shape[1]])
        info = replace(description.describe(probe, sample, kind), plane=span)
        if classes is not None and kind == "classes" and info.output_names is None:
            info = replace(info, output_names=tuple(map(str, classes)))
        description.check_description(info, len(rows), self._x, outputs)
        sides = {"": ~held_out, "val_": held_out}
        self._groups = {prefix: np.flatnonzero(side) for prefix, side in sides.items() if side.any()}
        threshold = (0.0 if loss == "bce_logits" else 0.5) if probe.threshold is None else probe.threshold
        self.scorer = ProbeScorer(info, marked, self._groups, threshold)
        hidden = chain.widths[1:-1]
        self.features = FeatureInfo(None, hidden[-1]) if hidden and hidden[-1] <= MOST_UNITS else None
        work = len(rows) * sum(a * b for a, b in zip(chain.widths, chain.widths[1:], strict=False))
        self.is_cheap = work <= CHEAP

    def evaluate(self, step: int, layers: list[Dense]) -> Record:
        with np.errstate(all="ignore"):
            values, losses = forward(layers, self._x), {}
            outputs = values[-1].a
            if self._loss and self._targets is not None:
                losses = {
                    key: self._loss.value(outputs[n], self._targets[n]) for key, n in self._groups.items()
                }
            rows: Rows = {series.OUTPUTS: outputs}
            if self._grid is not None:
                plane = forward(layers, self._grid.reshape(-1, self._grid.shape[-1]))[-1].a
                rows[series.PLANE] = plane.reshape(*self._grid.shape[:-1], -1)
            if self.features:
                rows[series.FEATURES] = values[-1].X[spread(len(outputs), MOST_POINTS)]
            tables = {table: row.astype(np.float32)[None] for table, row in rows.items()}
        return replace(
            self.scorer.record(step, outputs, losses), tables={series.PROBE_STEPS: np.array([step]), **tables}
        )


def _kind(targets: Array | None, activation: str | None, loss: str | None) -> Kind:
    if loss in ("cross_entropy", "nll") or activation in ("softmax", "log_softmax"):
        return "classes"
    if targets is None or (targets.ndim == 2 and not np.isin(targets, (0, 1)).all()):
        return "values"
    one_hot = targets.ndim == 1 or (targets.shape[1] > 1 and (targets.sum(axis=1) == 1).all())
    return "classes" if one_hot else "bits"
