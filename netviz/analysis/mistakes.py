"""The examples that a model still gets wrong at the end, in words."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.analysis.verdict import HELD_OUT, TRAINING, errors, wrong_parts
from netviz.arrays import Array
from netviz.maths.binary import number_of
from netviz.maths.scaling import unscaled
from netviz.maths.scoring import IGNORED, NO_ANSWER, answers
from netviz.runfile.header import ProbeInfo
from netviz.runfile.run import ProbeRecord

MOST_PARTS = 8
"""Of a longer answer, only its first wrong part is spelt out, or the one furthest off."""


@dataclass(frozen=True)
class Mistake:
    row: int
    name: str
    split: str
    expected: str
    given: str


def mistakes(probe: ProbeRecord, most: int) -> list[Mistake]:
    """The first examples that are wrong at the end; for real values, those furthest off."""
    if probe.targets is None:
        return []
    if probe.info.kind == "values":
        misses = np.nan_to_num(np.abs(errors(probe)), nan=np.inf)
    else:
        misses = wrong_parts(probe, probe.outputs[-1]).astype(float)
    worst = misses.max(axis=1)
    rows = np.argsort(-worst, kind="stable")[: min(most, np.count_nonzero(worst))]
    return [_mistake(probe, row, int(misses[row].argmax())) for row in rows.tolist()]


def _mistake(probe: ProbeRecord, row: int, worst_part: int) -> Mistake:
    assert probe.targets is not None
    info, name = probe.info, _name(probe, row)
    pair = np.array([probe.targets[row], answers(info.kind, probe.outputs[-1][row], info.threshold)])
    if info.kind == "values":
        pair = unscaled(pair, info.target_scaling)
    if pair[0].size > MOST_PARTS and not info.operands:
        names = None if info.kind == "labels" else info.output_names  # which would name the classes
        name += f", {names[worst_part]}" if names else f", output {worst_part}"
        pair = pair[:, [worst_part]]
    split = HELD_OUT if probe.held_out[row] else TRAINING
    return Mistake(row, name, split, _spelt(info, pair[0]), _spelt(info, pair[1]))


def _name(probe: ProbeRecord, row: int) -> str:
    """Its own name, or else its index in the user's data, with its inputs if they are few."""
    info = probe.info
    if info.example_names:
        return info.example_names[row]
    number = f"no. {row} of the sample" if probe.rows is None else f"no. {probe.rows[row]}"
    if probe.inputs is None or prod(probe.inputs.row_shape) > 4:
        return number
    inputs = unscaled(probe.inputs[row].ravel(), info.input_scaling)
    return f"{number} ({', '.join(f'{value:z.3g}' for value in inputs.round(5))})"


def _spelt(info: ProbeInfo, answer: Array) -> str:
    """An answer as a person would give it: a sum, a class's name, or its values."""
    if info.kind == "values":
        return ", ".join(f"{value:z.4g}" for value in answer).replace("nan", "NaN")
    if np.any(answer == NO_ANSWER):
        return "NaN"
    if info.kind == "classes":
        return info.output_names[int(answer)] if info.output_names else str(answer)
    if info.kind == "bits" and info.operands:
        return str(number_of(answer))
    return ", ".join("–" if part == IGNORED else f"{part:.0f}" for part in answer)
