"""A pytest plugin that runs tests on the stand-in for a GPU: `pytest -p tests.device.plugin`.

The tensors that tests and torch's layers make land on the device, and those that netviz makes do not. So
tests that were written for the CPU give the recorder a model and data on a GPU.
"""

import sys
from functools import wraps

import pytest
import torch
from torch import Tensor

from tests.device import stand_in

FACTORIES = (
    "arange",
    "empty",
    "eye",
    "full",
    "linspace",
    "ones",
    "rand",
    "randint",
    "randn",
    "tensor",
    "zeros",
)
SEEDS = 12


def _called_from(*packages):
    return sys._getframe(2).f_globals["__name__"].startswith(packages)


def _on_the_device(factory):
    @wraps(factory)
    def make(*args, requires_grad=False, **keywords):
        made = factory(*args, **keywords)
        if _called_from("tests.recording", "torch.nn.modules") and keywords.get("device") is None:
            made = made.to(stand_in.DEVICE)
        return made.requires_grad_(requires_grad)

    return make


def _numpy(tensor, *, plain=Tensor.numpy, **keywords):
    """A test may turn the device's tensors into arrays. netviz may not."""
    frame = sys._getframe(1)
    while not frame.f_globals["__name__"].startswith(("tests.", "netviz.")):
        frame = frame.f_back
    in_a_test = frame.f_globals["__name__"].startswith("tests.")
    return plain(tensor.cpu() if in_a_test else tensor, **keywords)


for name in FACTORIES:
    setattr(torch, name, _on_the_device(getattr(torch, name)))
Tensor.numpy = _numpy


@pytest.fixture(autouse=True)
def _as_cuda():
    with stand_in.as_cuda():
        yield


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if _is_wanted(item)]


def _is_wanted(item):
    """Every operation goes through Python here, so of the random loops only the first are run."""
    seed = item.callspec.params.get("seed", 0) if hasattr(item, "callspec") else 0
    return seed < SEEDS and not item.get_closest_marker("cpu_only")
