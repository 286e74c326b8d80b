import numpy as np
import pytest

from netviz.film.pacing import frame_times
from netviz.options import Options
from tests.pictures import scene_of
from tests.runs import dense, drifting


@pytest.fixture
def burst(tmp_path):
    """All the learning is in the first tenth of 1,000 steps."""
    return scene_of(
        dense(tmp_path / "r.npz", [np.minimum(np.arange(101), 10)[:, None, None] * np.ones((2, 2))])
    )


def seconds(frames):
    return np.sum(frames) / Options.fps


def test_a_viewer_has_time_to_see_the_learning_the_plateau_and_the_result(burst):
    times = frame_times(burst, Options())
    assert seconds(times <= 100) > 6
    assert 1 < seconds((times > 100) & (times < 1000)) < 3
    assert 1 < seconds(times == 1000) < 2
    assert np.diff(times).max() < 1000 / 25  # the counter never leaps


def test_at_an_even_pace_equal_stretches_of_steps_take_equally_long(burst):
    times = frame_times(burst, Options(pace="even"))
    assert np.ptp(np.histogram(times[times < 1000], bins=5, range=(0, 1000))[0]) <= 1


def test_a_short_film_is_not_mostly_its_last_frame(burst):
    assert np.mean(frame_times(burst, Options(duration=2)) == 1000) < 0.2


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
