import numpy as np
import pytest

from netviz.analysis.verdict import Count, mistakes, verdict
from netviz.runfile.header import ProbeInfo, Tally
from netviz.wording.mistakes import mistake_words
from tests.runs import adder, dense, drifting, probe_tables


def probed(path, targets, outputs, info):
    tables = probe_tables([0], np.arange(len(targets))[:, None], targets, [outputs])
    return drifting(path / "run.npz", (1, np.shape(outputs)[1]), tables=tables, probe=info)


def spelt(run, most=9):
    return [mistake_words(run.probe, mistake) for mistake in mistakes(run.probe, most)]


def test_bits_and_whole_answers_are_counted_apart_for_each_split(tmp_path):
    right = np.ones((2, 16, 16), bool)
    right[1, 3, 5] = right[1, 15, 0] = right[1, 15, 1] = False
    run = adder(tmp_path / "run.npz", right, held_out=np.arange(256) >= 240)
    end = verdict(run)
    assert end.scores[False].answers == Count(239, 240)
    assert end.scores[False].parts == Count(1199, 1200)
    assert end.scores[True].answers == Count(14, 16)
    assert (end.wrong, end.diverged, [reading.name for reading in end.readings]) == (3, False, ["loss"])
    assert spelt(run, 2) == [("no. 240", "15", "13"), ("no. 241", "16", "18")]


def test_classes_are_named_and_nan_is_no_answer(tmp_path):
    info = ProbeInfo("classes", output_names=("cat", "dog"), example_names=("a", "b", "c"))
    run = probed(tmp_path, [0, 0, 0], [[1, 0], [0, 1], [np.nan, 0]], info)
    assert spelt(run) == [
        ("c", "cat", "NaN"),
        ("b", "cat", "dog"),
    ]


def test_real_values_are_judged_in_their_own_units(tmp_path):
    info = ProbeInfo("values", target_scaling=((100.0, 10.0),), input_scaling=((5.0, 2.0),))
    run = probed(tmp_path, np.zeros((3, 1)), [[0.3], [0], [-0.4]], info)
    assert verdict(run).scores[False].error == pytest.approx(np.sqrt(25 / 3))
    assert verdict(run).wrong is None
    assert spelt(run) == [
        ("no. 2 (9)", "100", "96"),
        ("no. 0 (5)", "100", "103"),
    ]


def test_ignored_labels_do_not_count(tmp_path):
    score = verdict(probed(tmp_path, [[4, -100], [4, 5]], [[4, 9], [4, 9]], ProbeInfo("labels"))).scores[
        False
    ]
    assert (score.answers, score.parts) == (Count(1, 2), Count(2, 3))


def test_a_long_answer_is_shown_where_it_goes_wrong(tmp_path):
    run = probed(tmp_path, [[7] * 30], [[7] * 20 + [3] * 10], ProbeInfo("labels"))
    assert spelt(run) == [("no. 0 (0), output 20", "7", "3")]


def test_without_a_probe_the_last_logged_values_stand(tmp_path):
    metrics = {"train/loss": ([0, 9], [2, 1]), "val/loss": ([5], [3]), "val_acc": ([5], [80])}
    end = verdict(drifting(tmp_path / "run.npz", metrics=metrics))
    assert [(r.name, r.held_out, r.step, r.value) for r in end.readings] == [
        ("train/loss", False, 9, 1),
        ("val/loss", True, 5, 3),
        ("val_acc", True, 5, 0.8),
    ]
    assert not end.scores


@pytest.mark.parametrize(
    ("weight", "loss", "diverged"), [(np.nan, 1, True), (1, np.nan, False), (1, 1, False)]
)
def test_divergence_is_judged_by_the_last_weights(tmp_path, weight, loss, diverged):
    metrics = {"loss": ([0, 10], [np.nan, loss])}
    assert verdict(dense(tmp_path / "run.npz", [[[[1]], [[weight]]]], metrics=metrics)).diverged == diverged


def test_a_noisy_curve_ends_at_its_smoothed_value_and_not_at_its_last_batch(tmp_path):
    loss = 1 + np.resize([-0.5, 0.5], 400)
    [last] = verdict(drifting(tmp_path / "run.npz", metrics={"loss": (np.arange(400), loss)})).readings
    assert last.is_smoothed and last.value == pytest.approx(1, abs=0.11)


@pytest.mark.parametrize(("counted_at", "is_used"), [(100, True), (50, False)])
def test_a_count_of_right_answers_is_used_only_if_its_curve_ends_there(tmp_path, counted_at, is_used):
    metrics = {"val_accuracy": ([50, 100], [0.5, 0.9], "heard")}
    tally = Tally("val_accuracy", "heard", True, counted_at, right=9, total=10)
    end = verdict(drifting(tmp_path / "run.npz", metrics=metrics, tallies=(tally,)))
    assert end.tallies == ({True: tally} if is_used else {})
    assert [last.value for last in end.readings] == ([] if is_used else [0.9])
