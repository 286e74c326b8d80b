import sys
from contextlib import contextmanager

import pytest
import torch

from tests.recording.conftest import _seeded_and_tidy, path  # noqa: F401

stand_in = sys.modules.get("tests.device.stand_in")


@pytest.fixture
def gpu():
    if stand_in:
        return stand_in.DEVICE
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device; test_stand_in.py runs this on the stand-in")
    return torch.device("cuda")


@pytest.fixture
def never_waiting(gpu):
    """A block in which the host must not wait for the device."""

    @contextmanager
    def on_the_stand_in():
        stand_in.state.waits.clear()
        yield
        assert not stand_in.state.waits

    @contextmanager
    def on_cuda():
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    return on_the_stand_in if stand_in else on_cuda
