import errno
import os
import threading
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import imageio.v3 as iio
import numpy as np
import pytest
import torch

import netviz
from netviz import NetvizError
from netviz.drawing.training import TrainingScene
from netviz.film.gif import GifEncoder
from netviz.film.outputs import WrittenFile
from tests.pictures import QUICK, drawn, gif_frames
from tests.runs import drifting


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return drifting(Path("run.npz"), (8, 8, 5))


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_by_default_both_films_go_to_outputs(run):
    result = netviz.render("run.npz", **QUICK)
    assert files() == ["outputs/run.gif", "outputs/run.mp4", "run.npz"]
    assert repr(result).splitlines()[0].startswith(f"Wrote {Path('outputs/run.mp4')} (")
    assert "<video" in result._repr_html_()


def test_stills_show_the_last_moment_and_vectors_hold_no_bitmaps(run):
    title = "<script>$a$ & b\x00"
    netviz.render(run, ["a.png", "a.svg", "a.PDF"], title=title)
    assert (iio.imread("a.png")[..., :3] == drawn(netviz.figure(run, at="last", title=title))).all()
    elements = list(ElementTree.parse("a.svg").iter())
    assert {"<script>$a$ & b ", "step 100"} <= {element.text for element in elements}
    assert not any(element.tag.endswith(("image", "script")) for element in elements)
    assert b"/Subtype /Image" not in Path("a.PDF").read_bytes()


def test_a_numbered_pattern_writes_every_frame(run):
    netviz.render(run, ["100%/f%03d.png", "v/%d.pdf"], **QUICK | {"fps": 3})
    assert files() == [*(f"100%/f00{n}.png" for n in range(3)), "run.npz", *(f"v/{n}.pdf" for n in range(3))]
    assert (iio.imread("100%/f000.png") != iio.imread("100%/f002.png")).any()


def test_frames_left_from_a_longer_film_are_refused_not_mixed_in(run):
    netviz.render(run, "f/%d.png", **QUICK | {"fps": 3})
    with pytest.raises(NetvizError, match=r"2\.png is left from a longer film"):
        netviz.render(run, "f/%d.png", **QUICK | {"fps": 2})


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("run.npz", {}, "is an input"),
        ("a.avi", {}, "end its name with .mp4"),
        ("run.npz/a.gif", {}, "Cannot write"),
        ("folder.gif", {}, "it is a folder"),
        ("a.gif", {"at": 5}, "`at` picks the moments of a still"),
    ],
)
def test_a_bad_output_fails_before_any_drawing(run, monkeypatch, output, options, message):
    Path("folder.gif").mkdir()
    monkeypatch.delattr(TrainingScene, "__init__")
    with pytest.raises(NetvizError, match=message):
        netviz.render(run, ["fine.png", output], **options)
    assert files() == ["run.npz"]


def test_an_input_is_recognised_under_another_name(run):
    os.link("run.npz", "run.gif")
    with pytest.raises(NetvizError, match="is an input"):
        netviz.render(run, "run.gif")


@pytest.mark.parametrize(
    ("owner", "method", "fault", "raised"),
    [
        (TrainingScene, "show", KeyboardInterrupt(), KeyboardInterrupt),
        (GifEncoder, "add", OSError(errno.ENOSPC, "No space left on device"), NetvizError),
    ],
)
def test_a_failure_midway_keeps_the_old_file_and_leaves_nothing(
    run, monkeypatch, owner, method, fault, raised
):
    Path("a.gif").write_text("old")
    original, calls, threads = getattr(owner, method), iter(range(99)), threading.active_count()

    def failing(*arguments):
        if next(calls) == 5:
            raise fault
        original(*arguments)

    monkeypatch.setattr(owner, method, failing)
    with pytest.raises(raised, match="a.gif: No space" if raised is NetvizError else None):
        netviz.render(run, ["a.gif", "a.mp4"], **QUICK)
    assert (files(), Path("a.gif").read_text()) == (["a.gif", "run.npz"], "old")
    assert threading.active_count() <= threads


def test_a_size_budget_is_met_and_says_what_it_cost(run):
    options = QUICK | {"duration": 3}
    (free,) = netviz.render(run, "free.gif", **options).written
    gif, mp4 = netviz.render(run, ["a.gif", "a.mp4"], max_file_size=free.size // 2, **options).written
    assert max(gif.path.stat().st_size, mp4.path.stat().st_size) <= free.size // 2
    assert "gave up fine colour detail" in str(gif)
    assert sum(delay for _, delay in gif_frames("a.gif")) == 3000
    assert netviz.render(run, "b.gif", max_file_size=free.size, **options).written[0].given_up == ()


def test_an_impossible_budget_is_an_error_and_writes_nothing(run):
    with pytest.raises(NetvizError, match=r"cannot fit in 1\.0 kB: at its smallest it is"):
        netviz.render(run, "a.gif", max_file_size="1kB", **QUICK)
    assert files() == ["run.npz"]


def test_a_large_gif_suggests_a_budget():
    assert ["max_file_size" in str(WrittenFile(Path("a.gif"), size)) for size in (9e6, 11e6)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_and_metrics_survive_record_load_and_render(tmp_path, seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    widths = random.choice([1, 2, 3, 17, 40], random.integers(2, 10)).tolist()
    extras = [torch.nn.Tanh, torch.nn.LayerNorm, torch.nn.Dropout, torch.nn.Identity]
    layers = []
    for inputs, units in pairwise(widths):
        extra = extras[random.integers(4)]
        layers += [torch.nn.Linear(inputs, units, bias=random.random() < 0.7)]
        layers += [extra(units) if extra is torch.nn.LayerNorm else extra()]
    model, x, y = torch.nn.Sequential(*layers), torch.randn(9, widths[0]), torch.randn(9, widths[-1])
    optimizer = torch.optim.SGD(model.parameters(), random.choice([0, 0.1, 1e8]))
    with netviz.Recorder(model, optimizer, path=tmp_path / "r.npz", probe=(x, y)) as recorder:
        for _ in range(random.integers(1, 30)):
            optimizer.zero_grad()
            (model(x) - y).square().mean().backward()
            optimizer.step()
            name = str(random.choice(["loss", "val/loss", "acc", "_x$"]))
            recorder.log({name: random.choice([0, -1, 1e-12, 50, 1e30, np.nan, np.inf])})
    run = netviz.load(tmp_path / "r.npz")
    np.testing.assert_array_equal(run.layers[0].weight[-1], model[0].weight.detach())
    netviz.render(
        run, tmp_path / "a.gif", edges=str(random.choice(["weights", "change", "gradients"])), **QUICK
    )
    assert sum(delay for _, delay in gif_frames(tmp_path / "a.gif")) == 1000
