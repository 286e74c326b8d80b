import numpy as np
import pytest

from tests.runs import adder


@pytest.fixture(scope="package")
def learner(tmp_path_factory):
    """An adder that learns two rows of sums every ten steps, but never its held-out 15 + 15."""
    right = np.broadcast_to(np.arange(16)[:, None] < 2 * np.arange(11)[:, None, None], (11, 16, 16)).copy()
    right[:, 15, 15] = False
    return adder(tmp_path_factory.mktemp("runs") / "adder.npz", right, held_out=np.arange(256) == 255)


@pytest.fixture(scope="package")
def markup():
    return "</script></title><b id=x onclick='1'>&amp; {{ 7*7 }} $_ 中"
