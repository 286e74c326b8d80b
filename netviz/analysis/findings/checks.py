"""All the checks, with causes before what they cause."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netviz.analysis.findings import habits, layers, losses, units
from netviz.analysis.findings.evidence import Evidence
from netviz.analysis.findings.symptom import Symptom, UnsupportedError
from netviz.runfile.run import Run

CHECKS: dict[str, Callable[[Evidence], Symptom | None]] = {
    "gradients-not-cleared": habits.gradients_not_cleared,
    "softmax-twice": habits.softmax_twice,
    "not-updated": layers.not_updated,
    "identical-units": layers.identical_units,
    "no-gradient": layers.no_gradient,
    "unscaled-inputs": habits.unscaled_inputs,
    "left-in-eval-mode": habits.left_in_eval_mode,
    "diverging": losses.diverging,
    "non-finite": losses.non_finite,
    "saturated-units": units.saturated_units,
    "dead-units": units.dead_units,
    "vanishing-gradients": layers.vanishing_gradients,
    "stalled": losses.stalled,
    "overfitting": losses.overfitting,
}
STOP_GRADIENTS = {"identical-units", "dead-units", "saturated-units", "vanishing-gradients", "non-finite"}


@dataclass(frozen=True)
class Diagnosis:
    """What was found, the likely cause first, and why each check that could not be made was not."""

    symptoms: list[Symptom]
    skipped: dict[str, str]


def diagnosis(run: Run) -> Diagnosis:
    symptoms, skipped = [], {}
    with np.errstate(all="ignore"):  # a diverged run has infinite values
        evidence = Evidence(run)
        for kind, check in CHECKS.items():
            try:
                if symptom := check(evidence):
                    symptoms.append(symptom)
            except UnsupportedError as error:
                skipped[kind] = error.args[0]
    if any(symptom.kind in STOP_GRADIENTS for symptom in symptoms):  # they explain a gradient of zero
        symptoms = [
            symptom for symptom in symptoms if (symptom.kind, symptom.case) != ("no-gradient", "zero")
        ]
    return Diagnosis(symptoms, skipped)
