from dataclasses import replace

import numpy as np
import pytest
import torch

from netviz import NetvizError, load
from netviz.tasks.options import TASKS, RecordOptions
from netviz.tasks.recipe import Recipe
from netviz.tasks.record import prepare, record_task
from netviz.tasks.task import held_out_rows


def trained(**options):
    training = prepare(RecordOptions(**options))
    return training, sum(1 for _ in training.steps())


def weights(training):
    return torch.nn.utils.parameters_to_vector(training.model.parameters()).detach()


@pytest.mark.parametrize("task", [task for task in TASKS if task not in ("digits", "conv")])
def test_each_task_is_solved_by_its_defaults(task):
    assert not prepare(RecordOptions(task=task)).solved()
    assert trained(task=task)[0].solved()


def test_the_convolutions_read_most_held_out_digits():
    assert trained(task="conv")[0].score(held_out=True).share > 0.93


def test_a_sampled_probe_s_curve_ends_at_the_accuracy_that_is_printed(tmp_path):
    said = []
    record_task(RecordOptions(task="conv", steps=5), tmp_path / "run.npz", say=said.append)
    run = load(tmp_path / "run.npz")
    right = run.metrics["val_accuracy"].values[-1] * 600
    assert len(run.probe.rows) == 500 and f" {right:g} of 600 held-out digits right" in said[0]


def test_dropout_repeats_with_its_seed_and_is_off_when_scoring():
    first, second = (trained(task="digits", dropout=0.3, norm="batch", steps=5)[0] for _ in range(2))
    assert (first.outputs() == second.outputs()).all() and (first.outputs() == first.outputs()).all()
    assert (first.outputs() != trained(task="digits", norm="batch", steps=5)[0].outputs()).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "conv", "norm": "batch"}, "is for dense networks"),
        ({"task": "and", "dropout": 0.5}, "works on hidden layers"),
        ({"task": "digits", "dropout": 1.0}, "a share of the units"),
        ({"task": "digits", "norm": "batch", "batch_size": 1}, "at least two examples"),
        ({"task": "conv", "hidden": (4, 4, 4)}, "one or two convolutions"),
        ({"task": "reverse", "hidden": ()}, "one attention head"),
    ],
)
def test_options_that_do_not_fit_a_task_are_refused(options, message):
    with pytest.raises(NetvizError, match=message):
        prepare(RecordOptions(**options))


@pytest.mark.parametrize("bits", [1, 2, 3, 5, 6])
def test_each_adder_is_solved_by_its_defaults(bits):
    assert trained(bits=bits)[0].solved()


def test_the_default_adder_is_8_8_5_on_all_pairs_low_bit_first():
    training = prepare(RecordOptions())
    task, start = training.task, weights(training)
    row = task.labels["example_names"].index("3+5")
    assert task.inputs[row].tolist() == [1, 1, 0, 0, 1, 0, 1, 0]
    assert task.targets[row].tolist() == [0, 0, 0, 1, 0]
    assert len(np.unique(task.inputs, axis=0)) == training.batch_size == 256
    assert len(start) == 117 and 0 <= start.min() < 0.1 and 0.9 < start.max() <= 1
    assert training.loss_fn(torch.zeros(7, 5), torch.ones(7, 5)) == 5


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("sgd", torch.optim.SGD),
        ("momentum", lambda parameters, lr: torch.optim.SGD(parameters, lr, momentum=0.9)),
        ("adam", torch.optim.Adam),
    ],
)
def test_an_optimizer_given_by_name_is_torchs_plain_one(name, plain):
    training, steps = trained(task="xor", optimizer=name, lr=0.05, steps=70)
    reference = prepare(RecordOptions(task="xor"))
    optimizer = plain(reference.model.parameters(), lr=0.05)
    for _ in range(70):
        optimizer.zero_grad()
        ((reference.model(reference.inputs) - reference.targets) ** 2).sum(1).mean().backward()
        optimizer.step()
    assert steps == 70
    torch.testing.assert_close(weights(training), weights(reference), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("task", "outputs"), [("perceptron", 1), ("multi-perceptron", 2)])
def test_a_perceptron_steps_by_a_tenth_of_its_gradient(task, outputs):
    training = prepare(RecordOptions(task=task, steps=1))
    before = weights(training)
    list(training.steps())
    [weight] = training.model.parameters()
    assert weight.shape == (outputs, 10)
    torch.testing.assert_close(weights(training), before - 0.1 * weight.grad.ravel())


@pytest.mark.parametrize("steps", [1, 2, 49, 100, 1001])
def test_steps_given_are_all_taken(steps):
    recipe = Recipe("adam", 0.1, steps=30, cycles=3, anneal=True).given(RecordOptions(steps=steps))
    assert len(list(recipe.schedule(lambda: 1))) == steps


def test_training_settles_once_solved_and_carries_on_if_not():
    recipe = Recipe("adam", 0.1, steps=300, cycles=2, anneal=True)
    shares = list(recipe.schedule(lambda: 1))
    assert shares[:51] == [1] * 51 and len(shares) == 75 and 0 < shares[-1] < 0.05
    assert len(list(recipe.schedule(lambda: 0.5))) == 600
    assert len(list(replace(recipe, nearly=0.5).schedule(lambda: 0.5))) == 150 + 300


def test_the_seed_decides_the_run():
    same, again, other = (weights(trained(steps=20, batch_size=100, seed=seed)[0]) for seed in (3, 3, 4))
    assert same.equal(again) and not same.equal(other)


@pytest.mark.parametrize("batch_size", [None, 50])
def test_held_out_rows_are_never_trained_on(batch_size):
    training = prepare(RecordOptions(holdout=0.2, steps=30, batch_size=batch_size))
    training.targets[training.held_out] = torch.nan
    list(training.steps())
    assert training.held_out.sum() == 51 and weights(training).isfinite().all()


def test_each_class_gives_its_share_to_the_holdout():
    classes = np.repeat([0, 1, 2], [5, 15, 80])
    assert np.bincount(classes[held_out_rows(classes, 0.2, seed=0)]).tolist() == [1, 3, 16]
    with pytest.raises(NetvizError, match="0 of 100"):
        held_out_rows(classes, 0.001, seed=0)
