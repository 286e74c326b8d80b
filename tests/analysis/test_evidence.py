"""What the checks make of runs whose curves and weights are known exactly."""

import numpy as np
import pytest

from netviz.analysis.findings.checks import diagnosis
from netviz.analysis.findings.evidence import Evidence
from netviz.runfile.header import Observation
from tests.runs import dense, drifting

STEPS = np.arange(21) * 10
FALLING = np.linspace(1, 0.05, 21)
TURNING = np.interp(STEPS, [0, 80, 200], [1, 0.3, 0.9])


def overfitting_steps(folder, observed=None, **curves):
    metrics = {name: (STEPS, values) for name, values in curves.items()}
    found = diagnosis(drifting(folder / "run.npz", snapshots=21, metrics=metrics, observed=observed or {}))
    return [symptom.step for symptom in found.symptoms if symptom.kind == "overfitting"]


def test_it_is_no_overfitting_unless_the_training_loss_goes_on_falling(tmp_path):
    assert overfitting_steps(tmp_path, loss=FALLING, val_loss=TURNING) == [80]
    assert overfitting_steps(tmp_path, loss=FALLING.clip(FALLING[8]), val_loss=TURNING) == []


@pytest.mark.parametrize(("guessing", "expected"), [(1, [80]), (20, [])])
def test_a_regression_s_rise_is_set_against_what_it_learnt_beyond_the_mean(tmp_path, guessing, expected):
    held_out = np.interp(STEPS, [0, 10, 80, 200], [20, 1, 0.3, 0.6])
    training = np.interp(STEPS, [0, 10, 80, 200], [20, 1, 0.3, 0.02])
    observed = {"first loss": Observation(1, {"value": 20, "guessing": guessing})}
    assert overfitting_steps(tmp_path, observed, loss=training, val_loss=held_out) == expected


def test_the_step_to_stop_at_comes_from_the_validation_and_not_from_the_test(tmp_path):
    later = np.interp(STEPS, [0, 120, 200], [1, 0.3, 0.9])
    assert overfitting_steps(tmp_path, loss=FALLING, val_loss=TURNING, test_loss=later) == [80]
    assert overfitting_steps(tmp_path, loss=FALLING, test_loss=later, val_loss=TURNING) == [80]


def test_an_update_is_that_of_one_step_however_far_apart_the_snapshots_are(tmp_path):
    weights = np.multiply.outer([1, 2, 2.5], np.ones((2, 2)))
    evidence = Evidence(dense(tmp_path / "run.npz", [weights], steps=[0, 10, 11]))
    assert evidence.largest_update([1]) == pytest.approx(0.1)
    assert evidence.largest_update([1, 2]) == pytest.approx(0.25)


@pytest.mark.parametrize(("accuracy", "skill"), [(0.6, 0), (0.8, 0.5), (1, 1)])
def test_skill_is_counted_from_always_giving_the_commonest_label(tmp_path, accuracy, skill):
    metrics = {"accuracy": (STEPS, np.full(21, accuracy), "heard")}
    observed = {"labels": Observation(1, {"commonest": 0.6})}
    run = drifting(tmp_path / "run.npz", metrics=metrics, observed=observed)
    assert Evidence(run).skill == pytest.approx(skill)
