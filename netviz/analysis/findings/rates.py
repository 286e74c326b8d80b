"""The checks of the learning rate, from the size of the updates and what came of them."""

import numpy as np

from netviz.analysis.findings import units
from netviz.analysis.findings.evidence import Evidence, UnsupportedError
from netviz.analysis.findings.kind import Symptom, finds
from netviz.analysis.findings.losses import (
    SHORT,
    falling_loss,
    first_loss,
    has_stalled,
    last_value,
    stretches,
)
from netviz.basics.arrays import latest, nearest
from netviz.basics.messages import translatable

LARGE, HUGE, TINY = 0.4, 1.0, 0.1
"""Shares of the weights' own size: of one update, and for TINY of the whole training."""
OPENING = 10
SPENT = 1.001e-3
"""A rate that has fallen to a thousandth."""


@finds(
    "rate-too-high",
    caption=translatable("the learning rate is too high"),
    evidence={
        "nan": translatable(
            "Updates grew to {update:.2g} times the weights' size, and then the training ended in NaN."
        ),
        "leap": translatable(
            "The loss leapt from {start:.3g} to {peak:.3g}, and then the training ended in NaN."
        ),
        "units": translatable(
            "After updates of up to {update:.2g} times the weights' size, {share:.0%} of {layer} is dead "
            "or saturated."
        ),
        "loss": translatable(
            "One update was {update:.2g} times the weights' size, and the loss has not come down."
        ),
    },
    advice=translatable("Divide the learning rate by 10."),
    is_effect=True,
)
def rate_too_high(evidence: Evidence) -> Symptom | None:
    """Find large updates that have done harm.

    Large updates alone are no fault: Adam begins with them, and a rate finder ends with them.
    """
    if evidence.facts("data").get("not_finite") or _is_rate_finder(evidence):
        return None
    opening = evidence.largest_update(range(OPENING))
    if evidence.has_broken:
        return _ends_in_nan(evidence, opening)
    for kind in (units.dead_units, units.saturated_units):
        if found := kind.found_in(evidence):
            since = latest(evidence.run.steps, found.step)
            update = max(opening, evidence.largest_update(range(since - OPENING, since + 1)))
            if update > (HUGE if found.case == "from the start" else LARGE):
                return Symptom(found.step, found.layers, "units", found.facts | {"update": update})
    if opening > HUGE and has_stalled(evidence):
        return Symptom(evidence.first + 1, (), "loss", {"update": opening})
    return None


def _ends_in_nan(evidence: Evidence, opening: float) -> Symptom | None:
    sound, loss, finite = evidence.sound, evidence.training_loss, evidence.finite_losses
    step = int(evidence.run.steps[evidence.last_sound])
    if loss and len(finite):
        step = min(step, int(loss.steps[len(finite) - 1]))
    update = max(evidence.largest_update(range(sound - 4, sound)), opening if opening > 2 * HUGE else 0)
    if update > HUGE:
        return Symptom(step, (), "nan", {"update": update})
    if len(finite) < 2:
        return None
    peak, usual = finite[-OPENING:].max(), max(abs(finite[0]), np.median(abs(finite)))
    return Symptom(step, (), "leap", {"start": finite[0], "peak": peak}) if peak > 10 * usual else None


def _is_rate_finder(evidence: Evidence) -> bool:
    """Whether the rate rises at every step, to over a thousand times its start."""
    rate = evidence.run.metrics.get("lr")
    if rate is None:
        return False
    first, last = rate.values[0], rate.values[-1]
    return bool(first > 0 and last > 1e3 * first and (np.diff(rate.values) > 0).all())


@finds(
    "rate-too-low",
    caption=translatable("the learning rate is too low"),
    evidence={
        "schedule": translatable(
            "The rate falls from {peak:.3g} to about 0 here, and the weights stand still for the last "
            "{share:.0%} of the run."
        ),
        "slow": translatable(
            "In {steps:,} steps the weights have gone steadily one way, but in the median layer only by "
            "{moved:.2%} of their size. The loss went from {start:.3g} to {late:.3g}."
        ),
    },
    advice={
        "schedule": translatable(
            "Make the schedule as long as the training, and step it once for each step or epoch that it "
            "counts."
        ),
        "slow": translatable("Multiply the learning rate by 10."),
    },
    picture="lr",
)
def rate_too_low(evidence: Evidence) -> Symptom | None:
    if evidence.length < SHORT:
        raise UnsupportedError("short")
    return None if evidence.has_broken else _ended_schedule(evidence) or _slow(evidence)


def _ended_schedule(evidence: Evidence) -> Symptom | None:
    """Find a schedule that reaches 0 long before the training ends.

    A schedule may well decay once the loss has levelled off. One group of weights may be frozen.
    """
    rate = evidence.run.metrics.get("lr")
    if rate is None:
        return None
    peak = rate.values.max()
    if rate.values[-1] > SPENT * peak:
        return None
    ends = np.flatnonzero(rate.values > SPENT * peak).max(initial=0)
    step, steps = int(rate.steps[ends]), evidence.run.steps
    share = (evidence.last - step) / evidence.length
    next_snapshot = min(latest(steps, step) + 1, len(steps) - 1)
    is_still = evidence.update(next_snapshot, -1) < 0.05 * evidence.update(0, -1) + 1e-12
    is_zero = (rate.values == 0).mean() > 0.3
    loss = evidence.training_loss
    is_unfinished = loss is not None and stretches(loss)[1][-3:].mean() > 0.15 * first_loss(loss)
    if is_still and (is_zero or (share > 0.6 and is_unfinished)):
        return Symptom(step, (), "schedule", {"peak": peak, "share": share})
    return None


def _slow(evidence: Evidence) -> Symptom | None:
    """Find weights that creep steadily one way.

    A pretrained model moves little too, but does not begin by guessing. Noise moves weights to and fro.
    """
    curve, first, rate = falling_loss(evidence), evidence.facts("first loss"), evidence.run.metrics.get("lr")
    is_fresh = first["value"] > 0.7 * first["guessing"] if first else evidence.skill is not None
    is_warming_up = rate is not None and rate.values[-1] > 1.5 * np.median(rate.values)
    start, late, moved = first_loss(curve), stretches(curve)[1][-3:].mean(), evidence.update(0, -1)
    has_barely_moved, has_fallen = 0 < moved < TINY, late < 0.7 * start
    if not (is_fresh and has_barely_moved) or is_warming_up or has_fallen or evidence.has_learnt:
        return None
    values, middle = evidence.run.values, nearest(evidence.run.steps, (evidence.first + evidence.last) // 2)
    one, other = values[middle].astype(float) - values[0], values[-1].astype(float) - values[middle]
    goes_on_as_it_began = one @ other > 0.6 * max(one @ one, np.linalg.norm(one) * np.linalg.norm(other))
    if goes_on_as_it_began:
        facts = {
            "steps": evidence.length,
            "moved": moved,
            "start": start,
            "late": last_value(curve),
        }
        return Symptom(evidence.last, (), "slow", facts, standing="last resort")
    return None
