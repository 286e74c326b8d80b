import numpy as np
import pytest

from netviz.drawing.artists.label import Label
from netviz.drawing.artists.strokes import Strokes
from tests.pictures import drawn, filmed, scene_of
from tests.runs import adder, drifting

RIGHT = np.random.default_rng(0).random((16, 16)) < np.linspace(0, 1, 11)[:, None, None]


def blurred(picture, block):
    height, width = (side // block for side in picture.shape[:2])
    return (
        picture[: height * block, : width * block].reshape(height, block, width, block, 3).mean(axis=(1, 3))
    )


@pytest.mark.parametrize("options", [{}, {"theme": "light", "size": "1001x777"}])
def test_the_fast_paths_draw_what_the_ordinary_ones_do(tmp_path, options):
    scene = scene_of(adder(tmp_path / "r.npz", RIGHT), **options)
    fast, ordinary = filmed(scene, 63), drawn(scene.canvas.figure)
    assert np.abs(fast - ordinary).mean() < 1.5
    assert np.abs(blurred(fast, 16) - blurred(ordinary, 16)).max() < 30


def test_a_lone_line_has_the_same_ink_on_both_paths(tmp_path):
    scene = scene_of(drifting(tmp_path / "r.npz", (1, 3)))
    for artist in scene.canvas.figure.artists:
        artist.set_visible(isinstance(artist, Strokes))
    lines = np.s_[:, 200:600]
    fast, ordinary = filmed(scene, 100)[lines], drawn(scene.canvas.figure)[lines]
    assert np.ptp(fast) > 100
    assert np.abs(fast - ordinary).max() < 45


def test_changing_text_keeps_its_kerning(tmp_path):
    scene = scene_of(drifting(tmp_path / "r.npz"))
    label = scene.canvas.text(50, 300, "AVATAR To 1,234.5", 30, changing=True)
    assert isinstance(label, Label)
    for artist in scene.canvas.figure.artists:
        artist.set_visible(artist is label)
    row = np.s_[280:320, :600, 0]
    fast, ordinary = (np.flatnonzero(np.ptp(p[row], axis=0)) for p in (filmed(scene, 0), drawn(label.figure)))
    assert fast[[0, -1]] == pytest.approx(ordinary[[0, -1]], abs=2)


def test_a_frame_depends_on_nothing_but_its_time(tmp_path):
    run = adder(tmp_path / "r.npz", RIGHT)
    assert (filmed(scene_of(run), 35) == filmed(scene_of(run), 100, 0, 80, 35)).all()
