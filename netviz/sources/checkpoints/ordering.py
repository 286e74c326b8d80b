"""Which number of a series of checkpoints counts its training: read from all of them together, or asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from netviz.basics.messages import first_few, keyword
from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import TRAININGS, UNITS, Unit
from netviz.sources.checkpoints.finding import FileName
from netviz.sources.checkpoints.formats import Checkpoint

SCORE = re.compile(r"acc|loss|val|score|err|psnr|ssim|map|iou|dice|reward|bleu|ppl|wer|auc|top|lr$")
BY_AGE = "age"
COPYING = 1.0
"""Files that are fewer seconds apart may have been copied, so their ages say nothing."""

type Saved = tuple[Checkpoint, FileName]


@dataclass(frozen=True)
class CheckpointCount:
    """A number that a checkpoint holds, or that stands in its name."""

    unit: Unit | None
    field: int | None = None
    """Which number of the name it is, from 0."""

    def of(self, saved: Saved) -> int | None:
        checkpoint, name = saved
        if self.field is None:
            return checkpoint.counters.get(self.unit) if self.unit else None
        fields = name.fields[self.field : self.field + 1]
        return fields[0].count if fields else None


@dataclass(frozen=True)
class Order:
    """Where each checkpoint of a series stands."""

    places: list[int]
    unit: Unit | None
    """None where nothing says whether they are steps or epochs."""
    count: CheckpointCount | None = None
    """What gave the places, if one number did."""
    epochs: list[int] | None = None
    """Beside steps, where the checkpoints give both."""


def training_order(
    series: Sequence[Saved], chosen: str | None, steps_per_epoch: int | None, logged: set[float]
) -> Order:
    """Find where each checkpoint of a series stands.

    `chosen` is the user's answer, and `logged` are the steps and epochs of their log.
    """
    if chosen == BY_AGE:
        return Order((np.argsort(np.argsort(_ages(series))) + 1).tolist(), None)
    counts = _counts(series, chosen)
    epochs = next((values for count, values in counts.items() if count.unit == "epoch"), None)
    steps = next((values for count, values in counts.items() if count.unit == "step"), None)
    fitting = {
        count: values
        for count, values in counts.items()
        if len(set(values)) == len(series) and (epochs is None or _never_falls(epochs, values))
    }
    if labelled := [count for unit in ("step", "epoch") for count in fitting if count.unit == unit]:
        first = labelled[0]
        return Order(fitting[first], first.unit, first, epochs if first.unit == "step" else None)
    if fitting:
        count = next(iter(fitting)) if chosen else _unlabelled(series, fitting, logged)
        return Order(fitting[count], "step" if epochs else None, count, epochs)
    if epochs and steps and len(set(zip(epochs, steps, strict=True))) == len(series):
        return _within_epochs(epochs, steps, steps_per_epoch)
    if len(series) == 1:
        return Order([0], None)
    raise _no_count(series, counts)


def _counts(series: Sequence[Saved], chosen: str | None) -> dict[CheckpointCount, list[int]]:
    """The values of each number that all have and that could count. Their own entries come first."""
    fields = series[0][1].fields
    counts = [CheckpointCount("step"), CheckpointCount("epoch")]
    for n, field in enumerate(fields):
        varies = len({name.fields[n] for _, name in series}) > 1
        if varies and field.word in TRAININGS and not chosen:
            raise NetvizError(
                f"{_names(series)} differ in their {field.word}. Name the checkpoints of one training, or if "
                f"that was resumed, give {keyword('count', 'step')} or {keyword('count', 'epoch')}."
            )
        is_constant = not varies and len(series) > 1
        if not is_constant and (field.word in UNITS or not SCORE.match(field.word)):
            counts.append(CheckpointCount(UNITS.get(field.word), n))
    if chosen and chosen.isdecimal():
        unit = next((count.unit for count in counts if count.field == int(chosen) - 1), None)
        counts = [CheckpointCount(unit, int(chosen) - 1)]
    elif chosen:
        unit = UNITS[chosen]
        said = [replace(count, unit=unit) for count in counts if count.field is not None]
        counts = [count for count in counts if count.unit == unit] + (said if len(said) == 1 else [])
    values = {count: [count.of(saved) for saved in series] for count in counts}
    return {count: [n or 0 for n in own] for count, own in values.items() if None not in own}


def _never_falls(values: Sequence[float], by: Sequence[float]) -> bool:
    return all(before <= after for (_, before), (_, after) in pairwise(sorted(zip(by, values, strict=True))))


def _ages(series: Sequence[Saved]) -> list[float]:
    return [checkpoint.path.stat().st_mtime for checkpoint, _ in series]


def _unlabelled(
    series: Sequence[Saved], counts: dict[CheckpointCount, list[int]], logged: set[float]
) -> CheckpointCount:
    """Choose the counter among numbers that have no telling name.

    A counter is evenly spaced, or is found in the log, or rises with the files' age. A score does not.
    """
    if len(series) == 1:
        return list(counts)[-1]
    ages = _ages(series)
    knows_ages = min(np.diff(sorted(ages))) >= COPYING
    evidence = {
        count: (
            len(values) > 2 and len(set(np.diff(sorted(values)))) == 1,
            set(values) <= logged,
            knows_ages and _never_falls(ages, values),
        )
        for count, values in counts.items()
    }
    best = [count for count in counts if evidence[count] == max(evidence.values())]
    is_contradicted = knows_ages and not any(evidence[best[0]])
    if is_contradicted or not all(_never_falls(counts[count], counts[best[0]]) for count in best):
        choices = (
            f"{keyword('count', str(1 + (count.field or 0)))} for {first_few(counts[count], 4)}"
            for count in best
        )
        raise NetvizError(
            f"Cannot tell the order of {_names(series)}. Say which number of their names counts: "
            f"{', '.join(choices)}. {_by_age()}"
        )
    return best[0]


def _within_epochs(epochs: list[int], steps: list[int], steps_per_epoch: int | None) -> Order:
    if not steps_per_epoch or steps_per_epoch < max(steps):
        raise NetvizError(
            "These checkpoints' steps start again with each epoch. Give the length of one, which is "
            f"{max(steps):,} or more, as {keyword('steps_per_epoch')}."
        )
    first = min(*epochs, 1)
    places = [(epoch - first) * steps_per_epoch + step for epoch, step in zip(epochs, steps, strict=True)]
    return Order(places, "step")


def _no_count(series: Sequence[Saved], counts: dict[CheckpointCount, list[int]]) -> NetvizError:
    for count, values in counts.items():
        if len(set(values)) > 1 and (twins := [v for v in values if values.count(v) > 1]):
            one, other, *_ = (saved[0].path for saved, v in zip(series, values, strict=True) if v == twins[0])
            return NetvizError(
                f"{one} and {other} are both of {count.unit or 'step'} {twins[0]:,}. Leave one out. "
                + _by_age()
            )
    return NetvizError(
        f"Cannot tell the order of {_names(series)}: no step or epoch counts them. {_by_age()}"
    )


def _by_age() -> str:
    return f"For the order in which they were written, give {keyword('count', BY_AGE)}."


def _names(series: Sequence[Saved]) -> str:
    return first_few([checkpoint.path for checkpoint, _ in series], 3)
