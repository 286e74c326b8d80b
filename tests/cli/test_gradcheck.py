import pytest
import torch
from click.testing import CliRunner

from netviz.analysis import gradcheck as analysis
from netviz.cli.main import main
from netviz.maths.network import backward
from tests.chains import recorded, recorded_task


def gradcheck(*words):
    return CliRunner().invoke(main, ["gradcheck", *map(str, words)])


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return recorded_task(tmp_path_factory.mktemp("chain") / "run.npz", task="chain").path


def test_the_worked_case_prints_24_twice(chain):
    result = gradcheck(chain, "--at", 0)
    assert result.exit_code == 0
    assert result.output.splitlines()[2].split()[:4] == ["hidden", "2", "24", "24"]


def test_the_first_and_last_steps_are_checked(chain):
    result = gradcheck(chain)
    assert result.exit_code == 0
    assert "Step 0," in result.output and "Step 60," in result.output


def test_a_wrong_gradient_exits_with_1(chain, monkeypatch):
    monkeypatch.setattr(
        analysis, "backward", lambda layers, values, dE_do: backward(layers, values, dE_do / 2)
    )
    result = gradcheck(chain)
    assert result.exit_code == 1
    assert "MISMATCH" in result.output


def test_the_loss_is_never_guessed(tmp_path):
    run = recorded(tmp_path / "run.npz", torch.nn.Linear(2, 2), torch.eye(2), torch.eye(2) / 3, loss_fn=None)
    refused = gradcheck(run.path)
    assert refused.exit_code == 1 and "--loss" in refused.output
    assert gradcheck(run.path, "--loss", "mse").exit_code == 0
    assert "Choose from mse" in gradcheck(run.path, "--loss", "hinge").output
