"""A run that commit 80c77f3 wrote, with its many kinds of table, against the same training in plain torch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import netviz
from tests.pictures import drawn, words
from tests.runfile.released import record_all_tables as script
from tests.runfile.released.record_all_tables import X, Y

PATH = Path(script.__file__).with_name("all_tables2.npz")


@pytest.fixture(scope="module")
def run():
    return netviz.load(PATH)


def trained(steps):
    model = script.network()
    optimizer = torch.optim.SGD(model.parameters(), lr=script.RATE)
    for _ in range(steps):
        optimizer.zero_grad()
        cross_entropy(model(X[:9]), Y[:9]).backward()
        optimizer.step()
    return model


def close(found, expected):
    return np.allclose(found, torch.as_tensor(expected).detach().numpy(), atol=1e-5)


def test_every_table_is_read_as_numpy_reads_it(run):
    with np.load(PATH) as arrays:
        stored = {name: arrays[name] for name in arrays if name != "header"}
    stored["values"], stored["gradients"] = stored.pop("snapshots").swapaxes(0, 1)
    np.testing.assert_equal({name: table.read() for name, table in run.tables.items()}, stored)
    assert (run.header.version, run.header.state, run.steps.tolist()) == (2, "finished", [0, 2, 4])


def test_a_layer_that_is_stored_in_part_has_its_weights_and_the_statistics_of_all(run):
    layer, weight = run.layers[1], trained(4)[2].weight
    kept = np.ix_(*layer.indices)
    assert layer.weight[-1].size < weight.numel()
    assert close(layer.weight[-1], weight[kept]) and close(layer.weight_gradient[-1], weight.grad[kept])
    statistics = layer.parameters["weight"].statistics
    assert close(statistics["max"][-1], weight.max())
    assert close(statistics["gradient_norm"][-1], weight.grad.norm())


def test_the_probe_and_the_curves_have_their_values(run):
    model, probe, metrics = trained(4), run.probe, run.metrics
    assert probe.held_out.tolist() == [False] * 9 + [True] * 3
    assert close(probe.inputs.read(), X) and close(probe.targets, Y)
    assert close(probe.outputs[-1], model(X)) and close(probe.features[-1], model[:4](X))
    assert close(metrics["val_loss"].values[-1], cross_entropy(model(X[9:]), Y[9:]))
    assert close(metrics["loss"].values[-1], cross_entropy(trained(3)(X[:9]), Y[:9]))
    assert metrics["warmth"].values.tolist() == [0.125, 0.25, 0.375, 0.5]


def test_what_was_logged_comes_back(run):
    assert run.marks == [(2, "halfway")]
    assert [media.steps.tolist() for media in run.media.values()] == [[1, 2, 3, 4]] * 3
    assert run.media["story"].text(2) == "Step 3, 第3步"
    assert close(run.media["samples"].images(2), script.images(3).movedim(1, -1))
    points, labels, count = run.media["cloud"].points(2)
    assert close(points, X + 3) and labels.tolist() == list("012" * 4) and count == 12


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        (None, "halfway"),
        ("network", "layer 2"),
        ("map", "layer 2"),
        ("space", "step 4"),
        ("samples", "samples"),
        ("cloud", "cloud"),
        ("story", "Step 4"),
    ],
)
def test_it_is_drawn(run, main, expected):
    figure = netviz.figure(run, main=main)
    assert drawn(figure).std() > 0 and expected in " ".join(words(figure))
