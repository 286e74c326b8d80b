from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from numpy.lib.stride_tricks import sliding_window_view

from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.label import Label
from netviz.drawing.artists.pictures import Pictures
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import Canvas
from netviz.drawing.fonts import FilmRenderer, font
from netviz.drawing.geometry import Rect
from netviz.options import Options, parse_options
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


@pytest.mark.parametrize("align", ["left", "right"])
@pytest.mark.parametrize("text", ["AVATAR To 1,234.5", "step 67,890", "−0.0386e−5 | 99.1%"])
def test_changing_text_has_the_pixels_of_ordinary_text(tmp_path, text, align):
    scene = scene_of(drifting(tmp_path / "r.npz"))
    label = scene.canvas.text(640, 300, text, 30, "white", align, changing=True)
    assert isinstance(label, Label)
    for artist in scene.canvas.figure.artists:
        artist.set_visible(artist is label)
    row = np.s_[275:325, :, 0]
    fast = filmed(scene, 0)[row]

    def gap(other):
        """The most ink, in a letter's width, that one picture has and the other lacks within a pixel."""
        label.set_text(other)
        plain = drawn(label.figure)[row]
        stray = sum(np.maximum(0, a - grown(b)) for a, b in ((fast, plain), (plain, fast)))
        return np.convolve(stray.sum(axis=0), np.ones(20)).max() / 255

    def grown(picture):
        return sliding_window_view(np.pad(picture, 1), (3, 3)).max(axis=(2, 3))

    places = [n for n, letter in enumerate(text) if letter.isdigit()]
    slips = [
        text[:n] + digit + text[n + 1 :] for n in places[-2:] for digit in "0123456789" if digit != text[n]
    ]
    assert gap(text) < 6 < min(map(gap, slips))


def test_a_frame_depends_on_nothing_but_its_time(tmp_path):
    run = adder(tmp_path / "r.npz", RIGHT)
    assert (filmed(scene_of(run), 35) == filmed(scene_of(run), 100, 0, 80, 35)).all()


def test_many_pictures_copied_at_once_are_those_drawn_one_by_one():
    canvas, random = Canvas(Options()), np.random.default_rng(0)
    pictures = canvas.add(Pictures((14, 11)), changing=True)
    images = random.integers(0, 256, (80, 8, 8, 4), dtype=np.uint8)
    images[..., 3] = 255
    pictures.set_images(images)
    pictures.place(np.arange(80), random.uniform(20, 200, (80, 2)))
    plain = drawn(canvas.figure)
    assert (filmed(SimpleNamespace(canvas=canvas, show=lambda t: None), 0) == plain).all()


def test_a_name_between_two_rows_of_cells_shows_in_a_film():
    canvas = Canvas(parse_options())
    canvas.text(110, 150, "7 - seven")
    cells = canvas.add(
        Cells(Rect(100, 100, 300, 200), (2, 1), canvas.theme.background, gap=60), changing=True
    )
    cells.colours[:] = 255
    plain = drawn(canvas.figure)
    assert np.ptp(plain[135:165, 100:300]) > 100
    assert (filmed(SimpleNamespace(canvas=canvas, show=lambda t: None), 0) == plain)[125:175].all()


@pytest.mark.parametrize("bold", [False, True])
def test_a_film_draws_text_from_memory_with_the_pixels_that_matplotlib_gives(bold, monkeypatch):
    def pixels(renderer):
        renderer.draw_text(renderer.new_gc(), 3.3, 20, "AVa₁ 1,250 ✓", font("", 16, bold=bold), 0)
        return np.array(renderer.buffer_rgba())

    usual = pixels(RendererAgg(160, 30, 72))
    monkeypatch.delattr("matplotlib.backends.backend_agg.get_font")
    assert usual[..., 3].any()
    assert np.array_equal(pixels(FilmRenderer(160, 30, 72)), usual)
