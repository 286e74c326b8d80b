"""The checks of the curves. They need thresholds, so each asks for a wide margin."""

import numpy as np

from netviz.analysis.curves import Curve
from netviz.analysis.findings.evidence import Evidence
from netviz.analysis.findings.symptom import Facts, Symptom, UnsupportedError
from netviz.arrays import Array
from netviz.runfile.series import GRADIENTS, VALUES

SHORT = 100
"""In fewer steps, a loss that has not fallen may still be warming up."""
BLOCKS, OPENING, SPIKE = 20, 5, 10
GUESSING, GOOD = 0.08, 0.5
"""Of `Evidence.skill`."""


def non_finite(evidence: Evidence) -> Symptom | None:
    """Within one step, the loss comes before the gradients, and those before the weights."""
    found, steps = [], evidence.run.steps
    if (loss := _loss_curve(evidence)) and not (finite := np.isfinite(loss.values)).all():
        value = str(loss.values[finite.argmin()])
        found.append(Symptom("non-finite", int(loss.steps[finite.argmin()]), (), "loss", {"value": value}))
    if (broken := evidence.sound) < len(steps):
        # A gradient breaks on its way back, so the last layer with a broken one is nearest the cause.
        for case, side, layers in (
            ("gradient", GRADIENTS, evidence.layers[::-1]),
            ("weight", VALUES, evidence.layers),
        ):
            for layer in layers:
                if not all(evidence.is_finite(p, broken, side) for p in layer.parameters.values()):
                    found.append(Symptom("non-finite", int(steps[broken]), (layer.name,), case))
                    break
    return min(found, key=lambda symptom: symptom.step, default=None)


def diverging(evidence: Evidence) -> Symptom | None:
    curve = _judged(evidence)
    steps, values = _blocks(curve)
    if len(values) < 2 or (evidence.skill or 0) >= GOOD:
        return None
    finite = curve.values[np.isfinite(curve.values)]
    blew_up = not np.isfinite(curve.values[-1]) or evidence.sound < len(evidence.run.steps)
    start, late = _start(curve), float(finite[-3:].max() if blew_up else np.median(values[-2:]))
    best, spiked = float(min(start, values.min())), curve.values > SPIKE * start
    if best <= 0 or (evidence.skill is None and not _is_classifier(evidence) and late < 100 * start):
        return None  # an agent's error in its values may well rise
    facts: Facts = {"start": start, "best": best, "peak": finite.max(), "late": late}
    if late > 2 * best and late - best > 0.5 * (start - best):
        rise = steps[np.flatnonzero(values <= (best + late) / 2).max(initial=0) :][:2][-1]
        return Symptom(
            "diverging", int(curve.steps[spiked.argmax()] if late > SPIKE * start else rise), facts=facts
        )
    if spiked.any() and late > 0.7 * start and evidence.last - evidence.first >= SHORT:
        return Symptom("diverging", int(curve.steps[spiked.argmax()]), (), "spike", facts)
    return None


def stalled(evidence: Evidence) -> Symptom | None:
    curve, skill = _judged(evidence), evidence.skill
    values = _blocks(curve)[1]
    if evidence.last - evidence.first < SHORT or len(values) < 3:
        raise UnsupportedError("short")
    start, late = _start(curve), float(np.median(values[-3:]))
    facts: Facts = {"start": start, "late": late}
    if (
        not np.isfinite(curve.values[-1])
        or late > 2 * start
        or values.min() < 0.7 * late
        or (skill or 0) >= GOOD
    ):
        return None
    plateau = np.median(values[len(values) // 4 : len(values) // 2 + 1])
    if skill is not None and skill < GUESSING and late > 0.95 * plateau:
        return Symptom("stalled", evidence.last, (), "guessing", facts)
    # An agent's error in its values wanders, where that of a model that learns nothing lies flat.
    flat = skill is not None or _is_classifier(evidence) or values.max() < 1.3 * values.min()
    if (
        flat
        and min(late, np.quantile(values, 0.25)) > 0.95 * start
        and (skill is not None or evidence.first == 0)
    ):
        return Symptom("stalled", evidence.last, (), "flat", facts)
    return None


def overfitting(evidence: Evidence) -> Symptom | None:
    held_out, training = (evidence.curve("loss", held_out=side) for side in (True, False))
    if held_out is None or training is None:
        raise UnsupportedError("no held-out loss")
    (steps, values), (own_steps, own) = _blocks(held_out), _blocks(training)
    if not np.isfinite(held_out.values[-1]):
        return None
    if len(values) < 4 or len(own) < 4:
        raise UnsupportedError("short")
    at, start = int(values.argmin()), _start(held_out)
    best, late, then = values[at], np.median(values[-3:]), np.interp(steps[at], own_steps, own)
    if best <= 0 or late < 1.15 * best or own[-3:].min() > 0.8 * then:
        return None
    facts = {"best": best, "late": late, "training_then": then, "training_late": np.median(own[-3:])}
    if accuracy := evidence.curve("accuracy", held_out=True):
        # A confident model's loss may double while its answers stay as good.
        shares = _blocks(accuracy)[1]
        top, end = np.sort(shares)[-3:].mean(), np.median(shares[-3:])
        if top - end > max(0.04, 2 * np.diff(shares[-8:]).std() if len(shares) > 3 else 1):
            return Symptom("overfitting", int(steps[at]), (), "accuracy", facts | {"top": top, "end": end})
        worse = late > max(start, 2 * best) and end < 0.9
    else:
        worse = late > 1.3 * best and late - best > 0.1 * (start - best)
    return Symptom("overfitting", int(steps[at]), (), "loss", facts) if worse else None


def _loss_curve(evidence: Evidence) -> Curve | None:
    return evidence.curve("loss", held_out=False) or evidence.curve("loss", held_out=True)


def _judged(evidence: Evidence) -> Curve:
    """The training loss, if it is one that should fall."""
    if (curve := evidence.curve("loss", held_out=False)) is None:
        raise UnsupportedError("no loss")
    facts = evidence.header.loss_facts
    if evidence.is_contest or (evidence.skill is None and not (facts and facts.kind)):
        raise UnsupportedError("need not fall")
    return curve


def _is_classifier(evidence: Evidence) -> bool:
    return evidence.header.loss_facts is not None and evidence.header.loss_facts.kind == "classes"


def _start(curve: Curve) -> float:
    """A noisy loss needs a few batches, and a smooth one may have fallen by then."""
    finite = curve.values[np.isfinite(curve.values)]
    return float(finite[0] if curve.smooth is None else min(np.median(finite[:OPENING]), 1.5 * finite[0]))


def _blocks(curve: Curve) -> tuple[Array, Array]:
    """The middle step and the median of each stretch of its finite values."""
    finite = np.flatnonzero(np.isfinite(curve.values))
    parts = np.array_split(finite, min(BLOCKS, len(finite))) if len(finite) else []
    return np.array([curve.steps[p[len(p) // 2]] for p in parts]), np.array(
        [np.median(curve.values[p]) for p in parts]
    )
