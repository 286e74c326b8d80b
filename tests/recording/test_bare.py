"""A network written from scratch, as a dict of tensors."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import netviz
from tests.recording.zoo import connections

X = torch.randn(6, 4, generator=torch.Generator().manual_seed(1))


def trained(path, shapes, forward, log=lambda loss: loss, log_first=False):
    p = {name: torch.randn(shape, requires_grad=True) for name, shape in shapes.items()}
    with netviz.Recorder(p, path=path) as rec:
        for _ in range(2):
            loss = ((forward(p) - 1) ** 2).mean() + sum(tensor.square().sum() for tensor in p.values())
            rec.log(loss=log(loss) if log_first else None)
            loss.backward()
            for tensor in p.values():
                tensor.data -= 0.01 * tensor.grad
            rec.step()
            rec.log(loss=log(loss))
    return p, netviz.load(path)


@pytest.mark.parametrize("log_first", [False, True])
def test_the_logged_loss_tells_the_wiring(path, log_first):
    def forward(p):
        hidden = F.linear(torch.tanh(X @ p["A"] + p["c"]), p["B"], p["d"])
        return (1 / (1 + torch.exp(-hidden)) @ p["C"].T).sigmoid()

    p, run = trained(
        path, {"C": (2, 4), "d": (4,), "B": (4, 4), "A": (4, 4), "c": (4,)}, forward, log_first=log_first
    )
    assert [(layer.name, layer.kind, layer.activation) for layer in run.layers] == [
        ("A", "dense", "tanh"),
        ("B", "dense", "custom"),
        ("C", "dense", "sigmoid"),
    ]
    assert (connections(run), run.header.untraced) == ({"input > A", "A > B", "B > C"}, None)
    for layer, weight in zip(run.layers, (p["A"].T, p["B"], p["C"]), strict=True):
        assert np.array_equal(layer.weight[-1], weight.detach())
    assert np.array_equal(run.layers[0].bias[-1], p["c"].detach())


def test_mixed_units_and_unknown_uses_are_not_drawn_as_lines(path):
    _, run = trained(
        path, {"A": (4, 3), "gain": (3,), "B": (3, 2)}, lambda p: (X @ p["A"] * p["gain"]).flip(1) @ p["B"]
    )
    assert connections(run) == {"input > A", "A > B ?"}
    assert (run.layers[-1].name, run.header.untraced) == ("gain", "some tensors' use could not be followed")


def test_without_a_loss_names_and_shapes_tell_what_they_can(path):
    shapes = {"W1": (4, 3), "b1": (3,), "W2": (3, 3), "b2": (3,), "fc.weight": (3, 3), "fc.bias": (3,)}
    netviz.Recorder({name: torch.randn(shape) for name, shape in shapes.items()}, path=path).close()
    run = netviz.load(path)
    assert [(layer.name, layer.kind) for layer in run.layers] == [
        *(("W1", "dense"), ("W2", "weights")),
        *(("b2", "weights"), ("fc", "dense")),
    ]
    assert (run.layers[0].weight.shape, run.header.edges) == ((1, 3, 4), ())


def test_a_table_that_is_indexed_is_an_embedding(path):
    tokens = torch.arange(12).reshape(6, 2) % 5
    _, run = trained(path, {"W": (6, 3), "C": (5, 3)}, lambda p: p["C"][tokens].view(6, 6) @ p["W"])
    assert [(layer.name, layer.kind) for layer in run.layers] == [("C", "embedding"), ("W", "dense")]
    assert (connections(run), run.header.untraced) == ({"input > C ?", "C > W ?"}, None)


@pytest.mark.parametrize("shape", [(3, 1), (1, 3)])
def test_a_bias_may_be_a_column_or_a_row(path, shape):
    def forward(p):
        return (p["W"] @ X.T if shape[0] == 3 else X @ p["W"].T) + p["c"]

    p, run = trained(path, {"W": (3, 4), "c": shape}, forward)
    [layer] = run.layers
    assert np.array_equal(layer.bias[-1], p["c"].detach().flatten()) and run.header.untraced is None
