"""What is measured inside a model, against torch's own numbers."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz.analysis.inside.journey import Journey
from netviz.recording.inside import units
from netviz.recording.listening import calls
from netviz.runfile.writing import schedule
from tests.recording.zoo import Net


def train(path, model, x, y, steps=6, each_step=lambda: None, **options):
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    with netviz.Recorder(model, path=path, **{"probe": (x, y)} | options):
        for _ in range(steps):
            each_step()
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    model.eval()
    return netviz.load(path)


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64, 3),
    )


def images(rows=12):
    return torch.rand(rows, 1, 10, 10), torch.arange(rows) % 3


def table(run, name):
    return run.tables[f"inside/{name}"].read()


def linear_cka(x, y):
    x, y = x - x.mean(0), y - y.mean(0)
    return float((x.T @ y).norm() ** 2 / (x.T @ x).norm() / (y.T @ y).norm())


@pytest.mark.parametrize("probe", ["given", "training"])
def test_similarity_is_linear_cka_and_quantiles_are_the_activations(path, probe):
    model = nn.Sequential(nn.Linear(5, 9), nn.Tanh(), nn.Linear(9, 3))
    x, y = 4 * torch.randn(65, 5), torch.randint(3, (65,))
    before = model[:2](x).detach()
    run = train(path, model, x, y, steps=30, probe=(x, y) if probe == "given" else probe)
    after = model[:2](x).detach()
    assert table(run, "similarity")[[0, -1], 0] == pytest.approx([1, linear_cka(before, after)], abs=1e-4)
    wanted = np.quantile(after, np.linspace(0, 1, 65), method="nearest")
    assert table(run, "quantiles")[-1, 0] == pytest.approx(wanted, abs=1e-6)
    assert table(run, "units")[-1, 0, 1] == pytest.approx((model[0](x).abs() > 2.09).float().mean().item())


def test_an_activation_that_is_written_by_hand_is_measured_after_it(path):
    def forward(net, x):
        z = net.hidden(x)
        return net.output(z * torch.sigmoid(z))

    model = Net(forward, hidden=nn.Linear(5, 9), output=nn.Linear(9, 3))
    x, y = 9 * torch.randn(20, 5), torch.randint(3, (20,))
    run = train(path, model, x, y)
    wanted = F.silu(model.hidden(x)).detach().numpy()
    assert table(run, "quantiles")[-1, 0, [0, -1]] == pytest.approx([wanted.min(), wanted.max()], abs=1e-5)
    assert np.isnan(table(run, "units")).all()  # the sigmoid inside it is no saturated unit


def test_the_update_is_that_of_one_step_however_far_apart_snapshots_are(path):
    model, weights = nn.Sequential(nn.Linear(5, 3)), []
    x, y = torch.randn(20, 5), torch.randint(3, (20,))
    run = train(path, model, x, y, 20, lambda: weights.append(model[0].weight.detach().clone()), every=10)
    wanted = (weights[10] - weights[9]).norm() / weights[9].norm()
    assert run.tables["updates"][1][0] == pytest.approx(wanted.item(), rel=1e-4)


def test_an_image_is_followed_through_its_maps_into_the_classes(path):
    model, (x, y) = cnn(), images()
    journey = Journey(train(path, model, x, y), 4)
    [stage], classes = journey.stages(8, 8), journey.classes(10)
    with torch.no_grad():
        np.testing.assert_allclose(stage.values[-1], model[:3](x)[4], rtol=1e-3, atol=1e-6)
        np.testing.assert_allclose(journey.chances[-1], model(x)[4].softmax(0), atol=1e-5)
        np.testing.assert_array_equal(journey.patterns(stage)[-1], model[0].weight)
        contributions = journey.joins(stage, classes).values[-1]
        np.testing.assert_allclose(contributions.sum(axis=0) + model[5].bias.numpy(), model(x)[4], atol=5e-3)


@pytest.mark.parametrize("shape", [(3, 6, 6), (6, 6, 3)])
def test_a_dense_layers_patterns_are_laid_out_as_the_image_is(path, shape):
    model = nn.Sequential(nn.Flatten(), nn.Linear(108, 4), nn.ReLU(), nn.Linear(4, 3))
    first = model[1].weight.detach().clone()
    journey = Journey(train(path, model, torch.rand(12, *shape), torch.arange(12) % 3), 0)
    change = (model[1].weight.detach() - first).reshape(4, *shape).movedim(1 + shape.index(3), 1)
    np.testing.assert_allclose(journey.patterns(journey.stages(8, 8)[0])[-1], change, atol=1e-6)


def test_a_units_favourites_are_the_examples_that_excite_it_most(path):
    model, (x, y) = cnn(), images()
    run = train(path, model, x, y)
    wanted = model[:3](x).mean((2, 3)).argsort(0, descending=True)[:4].T
    assert table(run, "favourites/0")[-1].tolist() == wanted.tolist()


def test_looks_grow_rare_and_each_keeps_its_evaluation_and_snapshot(path, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_SNAPSHOTS", 30)
    run = train(path, cnn(), *images(), steps=101)
    looks = table(run, "steps").tolist()
    assert (looks[0], looks[-1]) == (0, 101) and len(run.steps) <= 30
    assert set(looks) <= set(run.probe.steps) <= set(run.steps)


def test_a_look_that_fails_costs_no_evaluation(path, monkeypatch):
    monkeypatch.setattr(units.UnitHealth, "note", lambda *_: 1 / 0)
    run = train(path, cnn(), *images())
    assert run.probe.steps[-1] == 6 and "inside/steps" not in run.tables
    assert calls.errors
    calls.errors.clear()


def test_a_resumed_run_keeps_its_looks_and_claims_no_similarity_to_its_start(path):
    model, (x, y) = cnn(), images()
    train(path, model, x, y)
    run = train(path, model.train(), x, y, start_step=6)
    assert table(run, "steps")[[0, -1]].tolist() == [0, 12]
    with pytest.raises(netviz.NetvizError, match="from the start of the run"):
        netviz.figure(run, edges="outputs")
