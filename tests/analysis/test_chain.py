import numpy as np
import pytest
import torch
from torch import nn

from netviz import NetvizError
from netviz.analysis.chain import chain_at
from netviz.analysis.explanation import explanation
from netviz.maths.network import forward
from tests.chains import recorded

X = torch.linspace(-2, 2, 24).reshape(6, 4).sin()
Y = X[:, :2].cos()


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.last, self.first, self.wiring = nn.Linear(4, 2), nn.Linear(4, 4), wiring

    def forward(self, x):
        return self.last(self.wiring(self.first, x))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_users_own_chain_is_reproduced(tmp_path):
    model = nn.Sequential(
        nn.Flatten(),
        nn.Linear(4, 5),
        nn.LeakyReLU(0.3),
        nn.Dropout(0.5),
        nn.Linear(5, 3, bias=False),
        nn.GELU("tanh"),
        nn.Linear(3, 2),
    )
    model[6].bias.requires_grad_(False)
    images = X.reshape(6, 1, 2, 2)
    chain = chain_at(recorded(tmp_path / "run.npz", model, images, Y))
    assert (chain.step, chain.names) == (3, ["layer 1", "layer 2", "layer 3"])
    assert [set(layer.frozen) for layer in chain.layers] == [set(), set(), {"b"}]
    np.testing.assert_allclose(
        forward(chain.layers, chain.inputs)[-1].a, model.eval()(images).detach(), atol=1e-6
    )


def test_layers_declared_out_of_order_and_an_earlier_step(tmp_path):
    run = recorded(tmp_path / "run.npz", Wired(lambda first, x: first(x).tanh()), X, Y)
    chain = chain_at(run, 1)
    assert (chain.step, chain.names) == (1, ["first", "last"])
    np.testing.assert_array_equal(chain.layers[1].W, run.layers[1].weight[1].T)
    with pytest.raises(NetvizError, match="steps 0 to 3, not 9"):
        explanation(run, at=9)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda: Wired(lambda first, x: first(x).tanh() * 1.1), "differ from the model's"),
        (lambda: Wired(lambda first, x: first(x / 255)), "differ from the model's"),
        (lambda: Wired(lambda first, x: first(x).relu() + x), "not one chain"),
        (lambda: Wired(lambda first, x: first(first(x).tanh())), "same weights"),
        (
            lambda: nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2)),
            r"'norm 1' \(norm\) is not a dense",
        ),
        (lambda: nn.Sequential(nn.Linear(4, 700), nn.Linear(700, 700), nn.Linear(700, 2)), "stored in part"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, model, reason):
    run = recorded(tmp_path / "run.npz", model(), X, Y, steps=1)
    with pytest.raises(NetvizError, match=reason):
        chain_at(run)


def test_a_run_without_a_probe_is_refused(tmp_path):
    with pytest.raises(NetvizError, match=r"probe=\(x, y\)"):
        chain_at(recorded(tmp_path / "run.npz", nn.Linear(4, 2), X, Y, probe=None))
