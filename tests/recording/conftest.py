import pytest
import torch

from netviz.recording import recorder


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture(autouse=True)
def _seeded_and_tidy():
    torch.manual_seed(0)
    yield
    left_open = list(recorder._open)
    for each in left_open:
        each.close()
    assert not left_open
    assert torch.nn.Module._compiled_call_impl is None
