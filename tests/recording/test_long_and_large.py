"""The default schedule, models stored in part, and runs that are resumed."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.recording import recording
from netviz.runfile.series import PROBE_STEPS, STEPS
from netviz.runfile.writing import schedule
from tests.recording.zoo import Net, mlp, record, train

X = torch.randn(5, 4, generator=torch.Generator().manual_seed(1))


def default_steps(last, snapshot_bytes=1000):
    steps = [0]
    while steps[-1] < last:
        gap = schedule.default_gap(steps[-1], snapshot_bytes)
        steps.append((steps[-1] // gap + 1) * gap)
    return steps


def test_the_default_is_a_few_hundred_snapshots_on_round_steps_denser_early():
    assert 120 <= len(default_steps(200)) < len(default_steps(3000)) < 300 < len(default_steps(10**6)) < 550
    steps = default_steps(10**6)
    assert {1, 2, 100, 500, 1000, 250_000} < set(steps)
    assert (np.diff(steps, 2) >= 0).all()


@pytest.mark.parametrize(("every", "count"), [(None, 12), (1, 41)])
def test_only_the_default_is_thinned_to_its_budget(path, monkeypatch, every, count):
    monkeypatch.setattr(schedule, "MOST_SNAPSHOTS", 12)
    model = mlp(4, 2)
    run = record(path, model, X, steps=40, every=every, probe=X)
    assert (len(run.steps), run.steps[0], run.steps[-1]) == (count, 0, 40)
    assert run.probe.steps.tolist() == run.steps.tolist()
    layer = run.layers[0]
    assert np.allclose(X.numpy() @ layer.weight.mT + layer.bias[:, None], run.probe.outputs.read(), atol=1e-6)


def test_a_large_model_s_default_file_stays_under_200_mb():
    assert STEPS.budget + PROBE_STEPS.budget < 195e6
    assert schedule.most_rows(STEPS, 2_000_000) * 2_000_000 <= STEPS.budget


def test_250_000_parameters_are_stored_whole(path):
    run = record(path, nn.Linear(499, 500), torch.randn(2, 499), steps=1)
    assert (run.header.parameter_count, run.layers[0].indices) == (250_000, None)


@pytest.mark.parametrize("every", [None, 1])
def test_a_larger_model_keeps_connected_units_and_exact_statistics(path, every):
    def forward(net, x):
        return net.head(torch.cat([net.left(x), net.right(x)], 1) @ net.W)

    wide = nn.Parameter(torch.randn(1300, 600) / 30 + 5)
    model = Net(forward, left=nn.Linear(4, 700), right=nn.Linear(4, 600), W=wide, head=nn.Linear(600, 3))
    run = record(path, model, X, steps=2, every=every)
    left, right, joined, head = run.layers
    assert run.tables["values"].shape[1] <= 100_000
    assert joined.indices[1].tolist() == [*left.indices[0], *(right.indices[0] + 700)]
    assert np.array_equal(joined.indices[0], head.indices[1])
    assert np.array_equal(joined.weight[-1], wide.detach().T[joined.indices[0]][:, joined.indices[1]])
    assert np.array_equal(left.bias[-1], model.left.bias.detach()[left.indices[0]])
    for name, tensor in model.named_parameters():
        whole = tensor.detach().double()
        expected = (
            whole.mean(),
            whole.std(correction=0),
            whole.min(),
            whole.max(),
            tensor.grad.double().norm(),
        )
        found = run.parameters[name].statistics
        assert [values[-1] for values in found.values()] == pytest.approx(
            list(map(float, expected)), rel=1e-5
        )
        assert np.isnan(found["gradient_norm"][0])


def test_an_explicit_every_warns_once_of_a_large_file(path, monkeypatch):
    monkeypatch.setattr(recording, "LARGE_FILE", 10)
    record(path, mlp(4, 2), X, steps=3)
    with pytest.warns(RuntimeWarning, match="has passed 1 GB") as caught:
        record(path, mlp(4, 2), X, steps=3, every=1)
    assert len(caught) == 1


@pytest.mark.parametrize("width", [3, 600])
def test_a_resumed_run_continues_and_its_abandoned_tail_is_kept_aside(path, width):
    model = mlp(4, width, width, 2)
    options = {"every": 2, "probe": (X, torch.arange(5) % 2)}
    first = record(path, model, X, steps=9, **options)
    run = record(path, model, X, steps=3, start_step=5, **options)
    assert run.steps.tolist() == run.probe.steps.tolist() == [0, 2, 4, 5, 6, 8]
    assert run.metrics["loss"].steps.tolist() == list(range(1, 9))
    assert run.metrics["val_accuracy"].steps.tolist() == run.steps.tolist()
    assert np.array_equal(run.layers[1].weight[:3], first.layers[1].weight[:3])
    assert netviz.load(path.with_name("run-1.npz")).steps[-1] == 9


def test_a_run_of_version_1_is_resumed(path):
    old = Path(__file__).parents[1] / "runfile" / "killed1.npz.journal"
    shutil.copy(old, path.with_name("run.npz.journal"))
    model, before = nn.Linear(4, 2), netviz.load(old).layers[0]
    model.load_state_dict({"weight": torch.tensor(before.weight[5]), "bias": torch.tensor(before.bias[5])})
    run = record(path, model, X, start_step=5)
    assert (run.header.version, run.steps.tolist()) == (3, list(range(8)))
    assert np.array_equal(run.layers[0].weight[:5], before.weight[:5])
    assert np.array_equal(run.layers[0].bias_gradient[1:5], before.bias_gradient[1:5])


def test_resuming_with_another_probe_drops_only_the_old_evaluations(path):
    model = mlp(4, 2)
    record(path, model, X, probe=X)
    run = record(path, model, X, start_step=2, probe=X[:3], overwrite=True)
    assert (run.steps.tolist(), run.probe.steps.tolist()) == ([0, 1, 2, 3, 4], [2, 3, 4])
    assert [file.name for file in path.parent.iterdir()] == ["run.npz"]


def test_resuming_another_model_starts_afresh_and_says_so(path, capsys):
    record(path, mlp(4, 2), X)
    model = mlp(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with netviz.Recorder(model, optimizer, path, start_step=1000):
        train(model, optimizer, 2, X)
    assert netviz.load(path).steps.tolist() == [1000, 1001, 1002]
    assert "another model" in capsys.readouterr().err
