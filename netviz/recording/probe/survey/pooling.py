"""How the loss of a whole probe follows from those of its parts."""

from contextlib import suppress
from functools import partial
from math import isclose
from typing import Any

import numpy as np
import torch

from netviz.maths.scoring import IGNORED
from netviz.recording.model.copying import Copier
from netviz.recording.probe.calling import Answer
from netviz.recording.probe.examples import size_of
from netviz.recording.probe.losses import Pooling, ProbeLoss, joined, pooled
from netviz.recording.probe.survey.first_pass import FirstPass
from netviz.recording.probe.survey.reading import OutputReading
from netviz.recording.probe.survey.splitting import Split, Trials
from netviz.recording.tensors import fetch, tensors_in

JOINED_BYTES = 64e6


def find_pooling(
    split: Split, loss: ProbeLoss, first_pass: FirstPass, reading: OutputReading, trials: Trials, rows: int
) -> Pooling:
    """Whichever way gives the loss of a few rows from those of their two halves."""
    if not split.halves:
        return "sum" if first_pass.sums() else "labels"

    def losses(batches: list[Any], copier: Copier) -> tuple[list[Answer], list[float], float]:
        answers, values = [], []
        for batch in batches:
            answers.append(split.caller(batch, copier))
            values.append(float(torch.as_tensor(loss(answers[-1], copier))))
        together = np.nan
        with suppress(Exception):  # outputs of different lengths, or one that is a single number
            together = float(torch.as_tensor(loss(joined(answers, split.axes), copier)))
        return answers, values, together

    _, [whole], _ = trials.run(partial(losses, [split.few]))
    answers, halves, together = trials.run(partial(losses, split.halves))
    small = size_of(first_pass.outputs) / first_pass.rows * rows <= JOINED_BYTES
    if small and split.independent and loss.is_given and isclose(together, whole, rel_tol=1e-5):
        return "joined"
    labels = [_labels_in(answer, reading) for answer in answers]
    ways: tuple[Pooling, ...] = ("labels", "rows", "sum")

    def error(way: Pooling) -> float:
        return round(abs(pooled(way, halves, [1, 1], labels) / (whole or 1) - 1), 5)

    return min(ways, key=error)


def _labels_in(answer: Answer, reading: OutputReading) -> int:
    """How many of a batch's targets count, by the values that count anywhere in the probe."""
    counted = reading.targets
    if counted is None or reading.kind != "labels":
        return 1
    targets = fetch(list(tensors_in(answer.targets))[reading.layout.target])()
    if reading.shifted:
        targets = targets[..., 1:]
    return int(np.isin(targets, counted[counted != IGNORED]).sum())
