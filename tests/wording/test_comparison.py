"""Which run did better, and how sure that is."""

import numpy as np
import pytest

from netviz.analysis.settings import with_seeds_joined
from netviz.wording.comparison import comparison
from tests.runs import drifting


@pytest.fixture
def run(tmp_path):
    def make(lr, ends, seed=0, **header):
        metrics = {name: ([0, 100], np.array([0.1, end])) for name, end in ends.items()}
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npz"
        return drifting(path, metrics=metrics, config={"lr": lr, "seed": seed}, **header)

    return make


def test_losses_of_different_kinds_are_not_ranked(run):
    squared = run(1, {"loss": 0.01}, loss="mse")
    assert comparison([squared, run(2, {"loss": 0.05}, loss="mse")]).startswith("“lr 1” did better")
    assert comparison([squared, run(2, {"loss": 0.05}, loss="l1")]) == ""


def test_seeds_whose_ranges_lie_apart_leave_no_doubt(run):
    shares = {(1, 1): 0.5, (1, 2): 0.6, (2, 1): 0.7, (2, 2): 0.9}
    runs = [run(lr, {"val_accuracy": share}, seed=seed) for (lr, seed), share in shares.items()]
    assert comparison(with_seeds_joined(runs)).endswith("ends at 80.0%, against 55.0% for “lr 1”.")
