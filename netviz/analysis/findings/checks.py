"""All the checks, with causes before what they cause."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from netviz.analysis.findings import batches, habits, held_out, layers, losses, outputs, rates, units
from netviz.analysis.findings.evidence import Evidence, UnsupportedError
from netviz.analysis.findings.kind import FindingKind, Symptom
from netviz.runfile.run import Run

KINDS = {
    kind.name: kind
    for kind in (
        habits.gradients_not_cleared,
        batches.shapes_broadcast,
        batches.targets_out_of_range,
        habits.softmax_twice,
        outputs.outputs_limited,
        outputs.unbounded_loss,
        outputs.one_class,
        batches.batch_mixing,
        batches.answer_in_input,
        layers.not_updated,
        layers.identical_units,
        layers.no_gradient,
        batches.unshuffled,
        batches.padding_in_loss,
        habits.unscaled_inputs,
        outputs.unscaled_targets,
        layers.weights_decayed,
        habits.left_in_eval_mode,
        held_out.evaluated_in_train_mode,
        held_out.held_out_leak,
        rates.rate_too_high,
        held_out.norm_mismatch,
        held_out.held_out_mismatch,
        losses.diverging,
        losses.non_finite,
        units.saturated_units,
        units.dead_units,
        layers.vanishing_gradients,
        rates.rate_too_low,
        layers.no_activation,
        losses.stalled,
        losses.overfitting,
    )
}
EARLY = [kind for kind in KINDS.values() if kind.is_early]


@dataclass(frozen=True)
class Diagnosis:
    """What was found, the likely cause first, and why each check that could not be made was not."""

    symptoms: list[Symptom]
    skipped: dict[str, str]


def diagnosis(run: Run, kinds: Iterable[FindingKind] = KINDS.values()) -> Diagnosis:
    symptoms, skipped = list[Symptom](), {}
    with np.errstate(all="ignore"):  # a diverged run has infinite values
        evidence = Evidence(run)
        for kind in kinds:
            try:
                symptom = kind.check(evidence)
            except UnsupportedError as error:
                skipped[kind.name] = error.args[0]
                continue
            if symptom and not (symptoms and symptom.standing == "last resort"):
                symptoms.append(replace(symptom, kind=kind.name))
    if any(KINDS[symptom.kind].stops_gradients for symptom in symptoms):  # that explains a gradient of zero
        symptoms = [each for each in symptoms if (each.kind, each.case) != ("no-gradient", "zero")]
    symptoms.sort(key=lambda symptom: symptom.standing != "first")
    later = [replace(symptom, follows=KINDS[symptom.kind].is_effect) for symptom in symptoms[1:]]
    return Diagnosis(symptoms[:1] + later, skipped)
