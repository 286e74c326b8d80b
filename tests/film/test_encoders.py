import av
import numpy as np
import pytest
from PIL import Image

import netviz
from netviz.drawing.theme import DARK
from netviz.film.gif import TOLERANCE
from netviz.film.pacing import frame_times
from netviz.options import parse_options
from tests.pictures import QUICK, filmed, gif_frames, mp4_frames, rgb, scene_of
from tests.runs import adder, drifting


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    right = np.random.default_rng(0).random((16, 16)) < np.linspace(0, 1, 60)[:, None, None]
    run = adder(folder / "run.npz", right)
    mp4, gif = netviz.render(run, [folder / "a 12:30 学.mp4", folder / "a 12:30 学.gif"], duration=1.6).paths
    scene = scene_of(run)
    return mp4, gif, scene, frame_times(scene, parse_options(duration=1.6))


def test_the_mp4_is_what_players_want(films):
    with av.open(str(films[0])) as film:
        stream, codec = film.streams.video[0], film.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.profile) == ("h264", "yuv420p", "High")
        assert (codec.width, codec.height, stream.frames, stream.average_rate) == (1280, 720, 40, 25)
        assert [codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range] == [1] * 4
        assert film.duration == 1_600_000
    data = films[0].read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_the_mp4_shows_the_frames_in_their_true_colours(films):
    mp4, _, scene, times = films
    frames = mp4_frames(mp4)
    for n in (0, 20, 39):
        assert np.abs(frames[n] - filmed(scene, times[n])).mean() < 4
    green = (np.abs(filmed(scene, times[0]) - rgb(DARK.positive)) <= 1).all(axis=2)
    assert np.median(frames[0][green], axis=0) == pytest.approx(rgb(DARK.positive), abs=5)


def test_the_gif_loops_follows_the_frames_and_ends_exactly(films):
    _, gif, scene, times = films
    with Image.open(gif) as image:
        assert image.info["loop"] == 0
    frames = gif_frames(gif)
    assert [delay for _, delay in frames] == [40] * 34 + [240]
    for n, tolerance in ((0, 0), (20, TOLERANCE), (34, 0)):
        error = np.abs(frames[n][0] - filmed(scene, times[n])).max(axis=2)
        assert np.quantile(error, 0.995) <= 12 + tolerance


def test_the_gifs_legend_neither_flickers_nor_bands(films):
    _, gif, scene, _ = films
    legends = np.array([picture[644:, :780] for picture, _ in gif_frames(gif)])
    assert (legends == legends[0]).all()
    bar = np.s_[654, 360:730]
    assert np.ptp(filmed(scene, 0)[bar][:, 0]) > 180
    assert np.abs(gif_frames(gif)[0][0][bar] - filmed(scene, 0)[bar]).max() <= 2


@pytest.mark.parametrize("background", ["#ffffff", "#0b1e3a", "#000000"])
def test_the_gifs_background_is_exact_and_opaque(tmp_path, background):
    netviz.render(drifting(tmp_path / "r.npz"), tmp_path / "a.gif", background=background, **QUICK)
    assert all((picture[:5] == rgb(background)).all() for picture, _ in gif_frames(tmp_path / "a.gif"))
    with Image.open(tmp_path / "a.gif") as image:
        assert image.convert("RGBA").getextrema()[3] == (255, 255)


@pytest.mark.parametrize("fps", [1, 29.97, 30, 60, 120])
def test_a_gif_lasts_as_long_as_asked_at_any_rate(tmp_path, fps):
    netviz.render(drifting(tmp_path / "r.npz"), tmp_path / "a.gif", size="320x180", fps=fps, duration=1)
    delays = [delay for _, delay in gif_frames(tmp_path / "a.gif")]
    assert sum(delays) == 1000
    assert min(delays) >= 20


@pytest.mark.parametrize(("size", "even"), [((1920, 1080), (1920, 1080)), ((333, 251), (334, 252))])
def test_sizes_are_kept_and_only_an_mp4_is_padded_to_even(tmp_path, size, even):
    mp4, gif, png = outputs = [tmp_path / f"a.{kind}" for kind in ("mp4", "gif", "png")]
    netviz.render(drifting(tmp_path / "r.npz"), outputs, size=size, duration=0.08)
    assert mp4_frames(mp4)[0].shape[1::-1] == even
    for path in (gif, png):
        with Image.open(path) as image:
            assert image.size == size
