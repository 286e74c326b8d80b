import threading
from importlib import import_module

import pytest
import torch

from netviz import recorder
from netviz.recording.capture import snapshots
from netviz.recording.listening import calls

optimizer = import_module("torch.optim.optimizer")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture(autouse=True)
def _seeded_and_tidy():
    torch.manual_seed(0)
    calls.errors.clear()
    yield
    left_open = list(recorder._open.values())
    for each in left_open:
        each.close()
    assert not left_open
    assert torch.nn.Module._compiled_call_impl is None
    assert not calls._ears
    assert not calls.errors, calls.errors.pop()
    assert not optimizer._global_optimizer_pre_hooks and not optimizer._global_optimizer_post_hooks
    assert not any(thread.name == "netviz journal" for thread in threading.enumerate())


@pytest.fixture(params=["copied at every step", "copied when due"])
def either_size(request, monkeypatch):
    if request.param == "copied when due":
        monkeypatch.setattr(snapshots, "SMALL", 0)
