import numpy as np
import pytest

from netviz.film.pacing import frame_times
from netviz.options import Options
from tests.pictures import scene_of
from tests.runs import dense, drifting


def test_adaptive_pacing_goes_where_the_learning_is(tmp_path):
    burst = np.minimum(np.arange(101), 10)[:, None, None] * np.ones((2, 2))
    scene = scene_of(dense(tmp_path / "r.npz", [burst]))
    adaptive, even = (frame_times(scene, Options(pace=pace)) for pace in ("adaptive", "even"))
    assert np.mean(adaptive <= 100) > 0.6
    assert np.diff(np.unique(even)) == pytest.approx(1000 / 262)
    assert np.sum(even == 1000) == 38


@pytest.mark.parametrize("seed", range(12))
def test_pacing_never_goes_back_and_keeps_both_ends(tmp_path, seed):
    random = np.random.default_rng(seed)
    steps = np.cumsum(random.integers(1, 10 ** random.integers(1, 7), random.integers(1, 80)))
    loss = random.choice([0, 1, 1e-9, 1e30, -5, np.nan, np.inf], len(steps))
    run = drifting(tmp_path / "r.npz", snapshots=len(steps), steps=steps, metrics={"loss": (steps, loss)})
    options = Options(fps=random.integers(2, 60), duration=random.uniform(1, 20))
    times = frame_times(scene_of(run), options)
    assert (len(times), times[0], times[-1]) == (options.frames, steps[0], steps[-1])
    assert (np.diff(times) >= 0).all()
