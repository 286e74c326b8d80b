"""A middling model's run keeps a part of every snapshot, and enough whole ones to explain it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz.analysis.explanation import explanation
from netviz.analysis.gradcheck import gradcheck
from netviz.analysis.inside.journey import Journey
from netviz.runfile.whole import whole_snapshots
from netviz.runfile.writing.thread import JOURNALS
from tests.pictures import words
from tests.recording.zoo import mlp


def train(path, steps=48, model=None, **options):
    """Returns the run, and the first layer's weights and gradient after each step."""
    torch.manual_seed(0)
    x, y, model = torch.rand(32, 784), torch.arange(32) % 10, model or mlp(784, 160, 10)
    optimizer, weight = torch.optim.SGD(model.parameters(), 0.01), model[0].weight
    seen = {0: (weight.detach().numpy().copy(), None)}
    with netviz.Recorder(model, path=path, probe=(x, y), loss_fn=F.cross_entropy, **options):
        for step in range(1, steps + 1):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            seen[step] = weight.detach().numpy().copy(), weight.grad.numpy().copy()
    return netviz.load(path), seen, model


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("compact") / "run.npz")


def test_every_snapshot_keeps_a_part_and_the_figures_of_the_whole(trained):
    run, seen, _ = trained
    assert run.path.stat().st_size < 30e6 and len(run.steps) > 40
    weight = run.layers[0].parameters["weight"]
    values, gradient = seen[30]
    rows = weight.indices(0)
    assert len(rows) < 160 and np.array_equal(weight.values[30], values[rows])
    assert np.array_equal(weight.gradients[30], gradient[rows])
    expected = [values.mean(), values.std(), values.min(), values.max(), np.linalg.norm(gradient)]
    np.testing.assert_allclose([own[30] for own in weight.statistics.values()], expected, rtol=1e-3)
    moved = run.tables["distances"][30][weight.partial_position]
    assert moved == pytest.approx(np.linalg.norm(values - seen[0][0]), rel=1e-3)


def test_a_few_stay_whole_so_that_the_run_can_be_explained(trained):
    run, seen, _ = trained
    whole = whole_snapshots(run)
    assert whole.steps[0] == 0 and whole.steps[-1] == 48 and 5 < len(whole.steps) < 20
    for step, weights in zip(whole.steps.tolist(), whole.layers[0].weight, strict=True):
        assert np.array_equal(weights, seen[step][0])
    assert explanation(run).chain.step == 48 and explanation(run, at=20).chain.step in whole.steps
    assert gradcheck(run).passed and netviz.figure(run, main="landscape")


def test_an_explanation_says_if_it_shows_another_step(trained, tmp_path, capsys):
    run = trained[0]
    kept = whole_snapshots(run).steps
    missing = int(np.setdiff1d(run.steps, kept)[0])
    for step, is_said in ((missing, True), (int(kept[1]), False)):
        netviz.explain(run, tmp_path / "still.svg", at=step)
        assert (f"the nearest to {step} " in capsys.readouterr().err) == is_said


def test_a_run_that_asks_for_its_snapshots_or_is_short_stays_whole(tmp_path):
    for name, options in {"every": {"every": 1}, "short": {"steps": 10}}.items():
        assert train(tmp_path / f"{name}.npz", **options)[0].layers[0].indices is None


@pytest.mark.parametrize("steps", [10, 48])
def test_a_resumed_run_keeps_its_whole_snapshots_and_adds_its_last(tmp_path, steps):
    _, before, model = train(tmp_path / "run.npz", steps)
    run, seen, _ = train(tmp_path / "run.npz", steps=30, model=model, start_step=steps)
    whole = whole_snapshots(run)
    assert run.steps[0] == 0 and (np.diff(whole.steps) > 0).all()
    assert np.array_equal(whole.layers[0].weight[0], before[0][0])
    assert np.array_equal(whole.layers[0].weight[-1], seen[30][0])
    assert explanation(run).chain.step == steps + 30
    moved = run.tables["distances"][-1][run.layers[0].parameters["weight"].partial_position]
    assert moved == pytest.approx(np.linalg.norm(seen[30][0] - before[0][0]), rel=1e-3)


def test_it_may_be_resumed_with_snapshots_of_its_own_choice(tmp_path):
    first, _, model = train(tmp_path / "run.npz")
    run, seen, _ = train(tmp_path / "run.npz", steps=3, model=model, start_step=48, every=1)
    assert run.steps[0] == 0 and np.array_equal(
        run.layers[0].weight[-1], seen[3][0][first.layers[0].indices[0]]
    )


def test_it_is_small_and_can_be_explained_while_it_is_recorded(tmp_path):
    torch.manual_seed(0)
    x, y, model = torch.rand(32, 784), torch.arange(32) % 10, mlp(784, 160, 10)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, path=tmp_path / "run.npz", probe=(x, y), loss_fn=F.cross_entropy):
        for _ in range(200):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        JOURNALS.flush()
        run = netviz.load(tmp_path / "run.npz")
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 0.5 * len(run.steps) * 1e6
        assert 100 < explanation(run).chain.step == explanation(run, at=int(run.steps[-1])).chain.step


@pytest.mark.parametrize("widths", [(784, 80, 10), (784, 500, 10), (784, 1200, 10)])
def test_any_classroom_network_is_small_and_can_be_explained(tmp_path, widths):
    run, _, _ = train(tmp_path / "run.npz", steps=60, model=mlp(*widths))
    assert run.path.stat().st_size < 30e6
    assert run.layers[0].weight.shape[1] >= 16 and run.layers[0].weight.shape[2] == 784
    assert explanation(run).chain.step == 60


def test_the_picture_says_that_its_units_were_chosen_among_those_recorded(trained):
    assert "most changed of those recorded" in " ".join(words(netviz.figure(trained[0], main="network")))


def test_a_wide_network_on_a_plane_stays_whole_for_the_pictures_of_its_neurons(tmp_path):
    x, model = torch.rand(32, 2), mlp(2, 256, 256, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, path=tmp_path / "run.npz", probe=(x, x[:, :1]), loss_fn=F.mse_loss):
        for _ in range(40):
            optimizer.zero_grad()
            F.mse_loss(model(x), x[:, :1]).backward()
            optimizer.step()
    assert "tile = activation" in " ".join(words(netviz.figure(tmp_path / "run.npz", nodes="activations")))


def test_a_dense_layer_keeps_whole_channels_so_that_their_lines_can_be_drawn(tmp_path):
    path = tmp_path / "run.npz"
    torch.manual_seed(0)
    convolutions = nn.Conv2d(1, 12, 3), nn.ReLU(), nn.Conv2d(12, 32, 2), nn.ReLU(), nn.Flatten()
    model = nn.Sequential(*convolutions, *mlp(800, 96, 10))
    x, y = torch.rand(16, 1, 8, 8), torch.arange(16) % 10
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, path=path, probe=(x, y), loss_fn=F.cross_entropy):
        for _ in range(40):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    journey = Journey(run := netviz.load(path), 0)
    _, maps, dense = journey.stages(4, 4)
    assert run.parameters["5.weight"].info.kept
    with torch.no_grad():
        added = (model[5].weight * model[:5](x[:1])).reshape(96, 32, 25).sum(2).T
    expected = added[maps.units][:, dense.units]
    np.testing.assert_allclose(journey.joins(maps, dense).values[-1], expected, atol=1e-4)
