"""The examples of a probe and their answers, in words."""

from functools import cache
from itertools import repeat
from math import prod

import numpy as np

from netviz.analysis.verdict import Mistake
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.maths.encoding import number_of, unscaled
from netviz.maths.scoring import IGNORED, NO_ANSWER, answers, rows_right
from netviz.runfile.header import ProbeInfo
from netviz.runfile.run import ProbeRecord

MOST_PARTS = 8
"""Of a longer answer, only its first wrong part is spelt out, or the one furthest off."""


def mistake_words(probe: ProbeRecord, mistake: Mistake) -> tuple[str, str, str]:
    """The example's name, the answer that was expected, and the one that was given."""
    info, name, part = probe.info, probe_row_name(probe, mistake.row), mistake.part
    expected, given = mistake.expected, mistake.given
    if expected.size > MOST_PARTS and not info.operands:
        names = None if info.kind == "labels" else info.output_names  # which would name the classes
        name = f"{name}, {names[part]}" if names else tr("{example}, output {n}", example=name, n=part)
        expected, given = expected[[part]], given[[part]]
    return name, _spelt(info, expected), _spelt(info, given)


def answer_words(info: ProbeInfo, outputs: Array, targets: Array) -> list[list[str]]:
    """Each row's answers in (evaluations, rows, outputs), with the target where that differs."""
    given = answers(info.kind, outputs, info.threshold).swapaxes(0, 1)
    is_long = targets[0].size > MOST_PARTS and not info.operands
    if info.kind == "values":
        if is_long:
            return [[] for _ in targets]
        given, targets = unscaled(given, info.target_scaling), unscaled(targets, info.target_scaling)
        right = np.zeros(given.shape[:2], bool)
    else:
        right = rows_right(info.kind, outputs, targets, info.threshold).T
    if is_long:
        return [np.where(marks, tr("right"), tr("wrong")).tolist() for marks in right]

    @cache  # the same few answers come again and again
    def words(answer: bytes, target: bytes, is_right: bool) -> str:
        expected = _spelt(info, np.frombuffer(target, targets.dtype))
        if is_right:
            return tr("{answer}, which is right", answer=expected)
        spelt = _spelt(info, np.frombuffer(answer, given.dtype))
        return tr("{given} instead of {expected}", given=spelt, expected=expected)

    return [
        list(map(words, _as_bytes(own), repeat(target.tobytes()), marks.tolist()))
        for own, target, marks in zip(given, targets, right, strict=True)
    ]


def _as_bytes(rows: Array) -> list[bytes]:
    flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
    found: list[bytes] = flat.view(f"V{flat[0].nbytes}")[:, 0].tolist()
    return found


def probe_row_name(probe: ProbeRecord, row: int) -> str:
    """An example's own name, or else its index in the user's data, with its inputs if they are few."""
    info = probe.info
    if info.example_names:
        return info.example_names[row]
    number = tr("no. {n} of the sample", n=row) if probe.rows is None else tr("no. {n}", n=probe.rows[row])
    if probe.inputs is None or prod(probe.inputs.row_shape) > 4:
        return number
    inputs = unscaled(probe.inputs[row].ravel(), info.input_scaling)
    return f"{number} ({', '.join(f'{value:z.3g}' for value in inputs.round(5))})"


def _spelt(info: ProbeInfo, answer: Array) -> str:
    """An answer as a person would give it: a sum, a class's name, or its values."""
    parts = np.ravel(answer).tolist()
    if info.kind == "values":
        return ", ".join(f"{value:z.4g}" for value in parts).replace("nan", "NaN")
    if NO_ANSWER in parts:
        return "NaN"
    if info.kind == "classes":
        return info.output_names[int(parts[0])] if info.output_names else str(parts[0])
    if info.kind == "bits" and info.operands:
        return str(number_of(parts))
    names = (info.output_names if info.kind == "labels" else None) or ()

    def spelt_part(part: int) -> str:
        if 0 <= part < len(names):
            return names[part]
        return "–" if part == IGNORED else str(part)

    return ", ".join(spelt_part(int(part)) for part in parts)


def class_names(probe: ProbeRecord) -> tuple[str, ...]:
    """The names of the probe's classes.

    A single bit tells two classes apart. Classes that have no names go by their numbers.
    """
    names, count = probe.info.output_names, probe.outputs.row_shape[-1]
    if probe.info.kind == "bits":
        if not names:
            return ("0", "1")
        is_formula = not set(names[0]).isdisjoint("∧∨⊕")
        return tr("not {name}", name=f"({names[0]})" if is_formula else names[0]), names[0]
    if probe.info.kind == "values":
        return ()
    return names or tuple(map(str, range(count)))
