import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz import NetvizError
from netviz.analysis.explanation import explanation
from netviz.wording.explanation import illustration_note, why_only_forward
from tests.chains import recorded, recorded_task

X = torch.tensor([[0.5, -1.0], [2.0, 0.25], [-1.5, 1.0]])
CLASSES = torch.tensor([2, 0, 1])


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3))


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    return recorded_task(tmp_path_factory.mktemp("adder") / "run.npz", steps=20)


def test_the_update_is_the_step_that_torch_would_take_on_that_example(tmp_path):
    model = classifier()
    learning = explanation(
        recorded(tmp_path / "run.npz", model, X, CLASSES, F.cross_entropy), example=1
    ).learning
    before = F.cross_entropy(model(X[1:2]), CLASSES[1:2])
    model.zero_grad()
    before.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert (learning.lr, learning.caveat) == (0.1, None)
    assert learning.before == pytest.approx(before.item(), rel=1e-5)
    assert learning.after == pytest.approx(F.cross_entropy(model(X[1:2]), CLASSES[1:2]).item(), rel=1e-5)
    np.testing.assert_allclose(learning.layers[0].W.T, model[0].weight.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "caveat"),
    [
        (torch.optim.Adam, "the run used Adam"),
        (
            lambda parameters, lr: torch.optim.SGD(parameters, lr, momentum=0.9),
            "the run used SGD with momentum",
        ),
    ],
)
def test_another_optimizer_makes_the_update_an_illustration(tmp_path, optimizer, caveat):
    learning = explanation(
        recorded(tmp_path / "run.npz", classifier(), X, CLASSES, F.cross_entropy, optimizer)
    ).learning
    assert (
        illustration_note(learning.caveat) == f"An illustration: {caveat}."
        and learning.after < learning.before
    )


def test_without_a_loss_or_a_target_there_is_only_the_forward_pass(tmp_path):
    run = recorded(tmp_path / "run.npz", classifier(), X, torch.eye(3) / 2, loss_fn=None)
    assert "`loss`" in why_only_forward(explanation(run))
    assert "`expected`" in why_only_forward(explanation(run, input="1,2", loss="mse"))
    assert explanation(run, loss="l1").learning.loss.title == "mean absolute error"


def test_an_example_by_name_by_index_or_by_its_values(adder):
    for choice in ({"example": "3 + 5"}, {"example": 53}, {"input": "1,1,0,0,1,0,1,0", "expected": "8"}):
        example = explanation(adder, **choice).example
        assert example.x.tolist() == [[1, 1, 0, 0, 1, 0, 1, 0]] and example.target.tolist() == [
            [0, 0, 0, 1, 0]
        ]


def test_raw_values_are_scaled_as_the_training_data_was(tmp_path):
    probe = netviz.Probe(X, CLASSES, output_names=["ash", "elm", "oak"], input_scaling=[(10, 2), (0, 4)])
    run = recorded(tmp_path / "run.npz", classifier(), X, CLASSES, F.cross_entropy, probe=probe)
    example = explanation(run, input=[14, 1], expected="Oak").example
    assert example.x.tolist() == [[2, 0.25]] and example.target.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"example": "16+1"}, "no example '16\\+1'.* a name such as '8\\+0', or an index from 0 to 255"),
        ({"example": -1}, "no example -1"),
        ({"input": "1,0"}, "takes 8 numbers"),
        ({"input": "1,1,0,0,1,0,1,nan"}, "takes 8 numbers"),
        ({"input": "1,1,0,0,1,0,1,0", "expected": "0,0,0,2,0"}, "each 0 or 1"),
        ({"input": "1", "example": 0}, "not both"),
        ({"expected": "8"}, "target for `input`"),
    ],
)
def test_a_bad_choice_says_what_would_do(adder, choice, message):
    with pytest.raises(NetvizError, match=message):
        explanation(adder, **choice)
