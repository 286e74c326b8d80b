"""Putting checkpoints and a log's curves on one axis, of steps or of epochs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import LoggedCurve, Unit
from netviz.sources.checkpoints.formats import Checkpoint
from netviz.sources.checkpoints.sequence import CheckpointSequence

FAR_LONGER, FAR_SHORTER = 3, 20
"""A log that ends so many times later or earlier than the checkpoints counts something else."""

type Curves = dict[str, tuple[Array, Array]]
"""Steps and values by name."""


@dataclass(frozen=True)
class Aligned:
    """Checkpoints and curves, all in one unit."""

    checkpoints: dict[int, Checkpoint]
    curves: Curves
    steps_per_epoch: float | None
    remarks: list[str]


def aligned(saved: CheckpointSequence, log: list[LoggedCurve], steps_per_epoch: int | None) -> Aligned:
    """Put checkpoints and curves on one axis.

    That is steps if anything counts them and says how many an epoch has, and else the checkpoints' unit.
    """
    places = np.array(list(saved.by_place))
    last = max(saved.by_place)
    log = [_without_restarting_steps(curve, steps_per_epoch) for curve in log]
    unit = saved.unit or _likely_unit(last, log)
    log = [_with_unit(curve, unit, last) for curve in log]
    remarks = []
    if saved.unit != "step" and (shift := _shift(places, unit, log)):
        log = [_shifted(curve, unit, shift) for curve in log]
        remarks.append("One of the log and the checkpoints counts from 0. The checkpoints' count is used.")
    as_steps = _converter(saved, places if unit == "epoch" else None, log, steps_per_epoch)
    if unit == "epoch" and as_steps and (steps_per_epoch or any(map(_is_finer_than_epochs, log))):
        places, unit = as_steps(places), "step"

    curves: Curves = {}
    for curve in log:
        if unit in curve.counters:
            steps = curve.counters[unit]
        elif as_steps and unit == "step":
            steps = as_steps(curve.counters["epoch"])
        else:
            raise _question(curve, unit, last)
        steps = np.ceil(steps).clip(0).astype(np.int64)
        kept = _current(steps, curve.starts)
        if kept is None:
            remarks.append(f"Passed over the curve {curve.name!r}, whose steps start again and again.")
            continue
        if len(kept) < len(steps):
            remarks.append("Where the log goes back to an earlier step, its later values are used.")
        name = curve.name
        while name in curves:  # a table may repeat a heading
            name += "′"
        curves[name] = steps[kept], curve.values[kept]
    checkpoints = dict(zip(map(round, places.tolist()), saved.by_place.values(), strict=True))
    return Aligned(
        checkpoints, curves, 1 if unit == "epoch" else steps_per_epoch, list(dict.fromkeys(remarks))
    )


def _without_restarting_steps(curve: LoggedCurve, steps_per_epoch: int | None) -> LoggedCurve:
    """The curve with steps that run on, where its column of steps counts only within each epoch."""
    steps, epochs = curve.counters.get("step"), curve.counters.get("epoch")
    if steps is None or epochs is None or not ((np.diff(epochs) > 0) & (np.diff(steps) <= 0)).any():
        return curve
    if not steps_per_epoch:
        return replace(curve, counters={"epoch": epochs})
    return replace(curve, counters={"step": (epochs - min(epochs[0], 1)) * steps_per_epoch + steps})


def _ratio(counter: Array, last: int) -> float:
    return float((counter.max() + 1) / (last + 1))


def _likely_unit(last: int, log: list[LoggedCurve]) -> Unit:
    """The unit of checkpoints that are only numbered: the one in which the log ends where they do."""
    ratios: dict[Unit, float] = {}
    for curve in log:
        for unit, counter in curve.counters.items():
            ratios[unit or "step"] = max(ratios.get(unit or "step", 0), _ratio(counter, last), 1e-9)
    unit = min(ratios, key=lambda unit: abs(np.log(ratios[unit])), default="step")
    if unit == "step" and ratios.get(unit, 1) > FAR_LONGER:
        return "epoch"
    return "step" if unit == "epoch" and ratios[unit] < 1 / FAR_LONGER else unit


def _with_unit(curve: LoggedCurve, unit: Unit, last: int) -> LoggedCurve:
    """Give a unit to TensorBoard's steps. They count as the checkpoints do, unless they clearly cannot."""
    if (counter := curve.counters.get(None)) is None:
        return curve
    if unit == "epoch" and _ratio(counter, last) > FAR_LONGER:
        unit = "step"
    elif len(counter) > 1 and (np.diff(counter) == 1).all() and _ratio(counter, last) < 1 / FAR_SHORTER:
        unit = "epoch"
    return replace(curve, counters={unit: counter})


def _shift(epochs: Array, unit: Unit, log: list[LoggedCurve]) -> int:
    """What to add to the log's counter: 1 or −1 if both ends show that just one side counts from 0."""
    logged = [curve.counters[unit] for curve in log if unit in curve.counters]
    if not logged:
        return 0
    first, last = min(own.min() for own in logged), max(own.max() for own in logged)
    if first == 0 < epochs[0] and last == epochs[-1] - 1:
        return 1
    return -1 if (epochs[0], first) == (0, 1) and last == epochs[-1] + 1 else 0


def _shifted(curve: LoggedCurve, unit: Unit, shift: int) -> LoggedCurve:
    counters = {key: own + shift if key == unit else own for key, own in curve.counters.items()}
    return replace(curve, counters=counters)


def _is_finer_than_epochs(curve: LoggedCurve) -> bool:
    epochs = curve.counters.get("epoch")
    return "step" in curve.counters and (epochs is None or len(np.unique(np.ceil(epochs))) < len(epochs))


def _converter(
    saved: CheckpointSequence, epochs: Array | None, log: list[LoggedCurve], steps_per_epoch: int | None
) -> Callable[[Array], Array] | None:
    """A function from epochs to the steps at their ends, if known. `epochs` are the checkpoints' own."""
    if steps_per_epoch:
        counted = [curve.counters["epoch"] for curve in log if "epoch" in curve.counters]
        is_from_zero = any(own.min() == 0 for own in counted) or (epochs is not None and epochs[0] == 0)
        offset = 1 if is_from_zero else 0
        return lambda own: (own + offset) * steps_per_epoch
    ends = {epoch: step for step, epoch in saved.epochs.items()}
    for curve in log:
        if {"step", "epoch"} <= curve.counters.keys():
            whole = np.ceil(curve.counters["epoch"]).astype(int).tolist()
            for epoch, step in zip(whole, curve.counters["step"].tolist(), strict=True):
                ends[epoch] = max(step, ends.get(epoch, 0))
    if len(ends) < 2:
        return None
    known, steps = np.array(sorted(ends.items())).T
    slope = (steps[-1] - steps[0]) / (known[-1] - known[0])

    def as_steps(own: Array) -> Array:
        inside = own.clip(known[0], known[-1])
        return np.asarray(np.interp(inside, known, steps) + slope * (own - inside)).clip(0)

    return as_steps


def _question(curve: LoggedCurve, unit: Unit, last: int) -> NetvizError:
    [(own, counter)] = curve.counters.items()
    return NetvizError(
        f"The checkpoints seem to count {unit}s, up to {last:,}, and the curve {curve.name!r} {own}s, "
        f"up to {counter.max():,.0f}. Give {keyword('steps_per_epoch')} to put them on one "
        f"axis, or {keyword('count', own)} if the checkpoints count {own}s too."
    )


def _current(steps: Array, starts: tuple[int, ...]) -> Array | None:
    """The points in the order of their steps, less those that a resumed training has done again."""
    if len(np.unique(steps)) == len(steps):
        return np.argsort(steps)
    gaps = np.diff(steps, prepend=-1)
    is_start = np.isin(np.arange(len(steps)), starts)
    goes_back = (gaps < 0) | (is_start & (gaps == 0))
    if (goes_back & ~is_start & (steps <= steps[0])).sum() > 1:
        return None
    # A point stays unless the log later goes back to its step or before.
    returns = np.append(np.where(goes_back, steps, np.inf)[1:], np.inf)
    return np.flatnonzero(steps < np.minimum.accumulate(returns[::-1])[::-1])
