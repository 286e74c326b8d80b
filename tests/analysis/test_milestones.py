import tracemalloc

import numpy as np
import pytest

from netviz.analysis.milestones import captioned, milestones
from netviz.runfile.header import ProbeInfo
from netviz.wording.milestones import caption, detail
from tests.runs import dense, drifting, probe_tables


def events(run):
    return {event.step: caption(event) for event in milestones(run)}


def bits(path, wrong, held_out=False, steps=None, **info):
    """Four examples whose bits are all 1; `wrong` lists (evaluation, row, bit) of five evaluations."""
    outputs = np.ones((5, 4, 3))
    for place in wrong:
        outputs[place] = 0
    steps = np.arange(5) * 10 if steps is None else steps
    tables = probe_tables(steps, np.zeros((4, 3)), np.ones((4, 3)), outputs, held_out)
    info = ProbeInfo("bits", output_names=("a", "b", "c"), noun="sums", **info)
    return drifting(path / "run.npz", (3, 3), activation=None, tables=tables, probe=info)


ALL = slice(None)


def test_a_bit_counts_from_its_last_mistake(tmp_path):
    run = bits(tmp_path, [(0,), (2, 1, 0), (ALL, 0, 2)])
    assert events(run) == {
        10: "b right in all training sums from here on",
        30: "a right in all training sums from here on",
    }
    assert (
        detail(milestones(run)[1])
        == "True at all 2 stored evaluations from here to step 40. Not so at step 20."
    )


def test_bits_share_a_caption_and_the_whole_answer_stands_for_the_last(tmp_path):
    assert events(bits(tmp_path, [(0,), (slice(3), 3, 2)])) == {
        10: "a, b right in all training sums from here on",
        30: "all 4 training sums right from here on",
    }


def test_nothing_is_claimed_while_each_bit_is_wrong_somewhere(tmp_path):
    assert events(bits(tmp_path, [(ALL, 0, 0), (ALL, 1, 1), (ALL, 2, 2)])) == {}


def test_a_solution_that_is_lost_is_not_said_to_last(tmp_path):
    (event,) = milestones(bits(tmp_path, [(0,), (3,), (4,)]))
    assert (event.step, caption(event)) == (10, "all 4 training sums right for the first time")
    assert "wrong again at step 30" in detail(event)


def test_a_film_does_not_run_the_first_time_into_a_bit_that_lasts(tmp_path):
    found = milestones(bits(tmp_path, [(0,), (2, 0, slice(1, 3))]))
    assert [caption(one) for one in found[0].apart] == [
        "all 4 training sums right for the first time",
        "a right in all training sums from here on",
    ]
    assert caption(captioned(found, 40)[0][1]) == "all 4 training sums right for the first time"


def test_the_last_evaluation_alone_promises_nothing_further(tmp_path):
    assert events(bits(tmp_path, [(slice(4),)])) == {40: "all 4 training sums right"}


def test_training_and_held_out_rows_are_judged_apart(tmp_path):
    held_out = [False, False, False, True]
    assert events(bits(tmp_path, [(0,), (ALL, 3)], held_out)) == {
        10: "all 3 training sums right from here on"
    }
    assert events(bits(tmp_path, [(0,), (1, 3)], held_out))[20] == "all 1 held-out sums right from here on"


def test_events_at_one_step_are_merged(tmp_path):
    assert events(bits(tmp_path, [(0,)], [False, False, True, True])) == {
        10: "all 2 training sums right from here on; all 2 held-out sums right from here on"
    }


def test_a_sample_is_called_one_and_steps_are_the_probes_own(tmp_path):
    run = bits(tmp_path, [(slice(2),)], True, steps=[0, 20, 70, 90, 100], population=1000)
    assert events(run) == {70: "all 4 sampled held-out sums right from here on"}


def test_a_relapse_between_the_stored_outputs_counts(tmp_path):
    tables = probe_tables([0, 10, 20], np.zeros((2, 3)), [1, 1], np.tile([0, 1], (3, 2, 1)))
    metrics = {"accuracy": ([0, 5, 10, 15, 18, 20], [1, 1, 1, 0.5, 1, 1], "probe")}
    run = drifting(tmp_path / "run.npz", (3, 2), tables=tables, metrics=metrics, probe=ProbeInfo("classes"))
    assert events(run) == {
        0: "all 2 training answers right for the first time",
        18: "all 2 training answers right from here on",
    }


@pytest.mark.parametrize(("last", "expected"), [([0, 1.0], [10]), ([1.0, 0], []), ([0, np.nan], [])])
def test_classes(tmp_path, last, expected):
    outputs = [[[1, 0], [1, 0]], [[1, 0], last], [[1, 0], last]]
    tables = probe_tables([0, 10, 20], np.zeros((2, 3)), [0, 1], outputs)
    run = drifting(tmp_path / "run.npz", (3, 2), activation=None, tables=tables, probe=ProbeInfo("classes"))
    assert list(events(run)) == expected


def test_real_values_are_never_called_right(tmp_path):
    tables = probe_tables([0], np.zeros((2, 3)), np.ones((2, 1)), np.ones((1, 2, 1)))
    run = drifting(tmp_path / "run.npz", (3, 1), activation=None, tables=tables, probe=ProbeInfo("values"))
    assert events(run) == {}


@pytest.mark.parametrize(
    ("name", "steps", "values", "expected"),
    [
        ("val_loss", [0, 7, 14, 21], [3, 1, 2, 1.5], {7: "best held-out loss, 1"}),
        ("val/loss", [0, 7, 14, 21], [3, 0.25, 0.25, 1], {7: "best held-out loss, 0.25"}),
        ("val_loss", [0, 7, 14], [3, 1, np.nan], {7: "best held-out loss, 1", 14: "first NaN or infinity"}),
        ("val_loss", [0, 7, 14], [3, 2, 1], {}),
        ("val_loss", [0, 7, 14], [1, 1, 1], {}),
        ("val_loss", [7, 7, 14, 14], [0.1, 5, 1, 1], {}),
        ("loss", [0, 7, 14], [3, 1, 2], {}),
        ("val_accuracy", [0, 7, 14], [0.3, 0.1, 0.2], {}),
    ],
)
def test_the_best_held_out_loss(tmp_path, name, steps, values, expected):
    assert events(drifting(tmp_path / "run.npz", metrics={name: (steps, values)})) == expected


@pytest.mark.parametrize(
    ("fault", "loss", "expected"),
    [
        (np.nan, [1, 1, 1], {30: "first NaN or infinity"}),
        (np.nan, [1, np.nan, np.nan], {23: "first NaN or infinity"}),
        (np.nan, [1, 1, np.nan], {30: "first NaN or infinity"}),
        (1, [1, np.nan, 1], {23: "first NaN or infinity"}),
        (np.inf, [1, 1e30, np.inf], {23: "the loss is diverging", 30: "first NaN or infinity"}),
    ],
)
def test_the_first_nan(tmp_path, fault, loss, expected):
    """Gradients are NaN throughout, which only says that there were none."""
    weights = np.ones((6, 2, 2))
    weights[3:, 1, 0] = fault
    assert events(dense(tmp_path / "run.npz", [weights], metrics={"loss": ([0, 23, 45], loss)})) == expected


def test_a_wide_answer_gives_a_handful_and_a_long_run_is_read_in_blocks(tmp_path):
    outputs = np.broadcast_to((np.arange(2000)[:, None] > np.arange(40))[:, None], (2000, 100, 40))
    tables = probe_tables(np.arange(2000), np.zeros((100, 3)), np.ones((100, 40)), outputs)
    run = drifting(tmp_path / "run.npz", (3, 40), activation=None, tables=tables, probe=ProbeInfo("bits"))
    tracemalloc.start()
    found = events(run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(found) == [1, 40]
    assert peak < tables["probe/outputs"].nbytes / 4
