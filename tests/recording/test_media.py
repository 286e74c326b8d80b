"""Logged images, points, text and marks, from the loop to the film and the page."""

import re

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz import Images, NetvizError, Points, Text
from netviz.runfile import media
from tests.pictures import QUICK, drawn, faults, gif_frames, scene_of, words

PICTURES = np.random.default_rng(0).integers(0, 256, (5, 8, 10, 3)).astype(np.uint8)
PICTURES[0, 0, :2] = [[0], [255]]


def logged(path, values, steps=3, model=None, **keywords):
    """`values(step, rec)` gives what is logged after each step."""
    model = model or nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    with netviz.Recorder(model, path=path, **keywords) as rec:
        for _ in range(steps):
            optimizer.zero_grad()
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            rec.log(values(rec.steps, rec))
    return netviz.load(path)


def first(tensor):
    return torch.tensor(tensor).movedim(-1, -3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (PICTURES, PICTURES),
        (first(PICTURES / 255).requires_grad_(), PICTURES),
        (first(PICTURES / 127.5 - 1).float(), PICTURES),
        (first(PICTURES).float(), PICTURES),
        (first((PICTURES - 120.0) / 50), PICTURES),
        (list(first(PICTURES)), PICTURES),
        (np.concatenate([PICTURES, PICTURES[..., :1]], axis=3), PICTURES),
        (PICTURES[0], PICTURES[:1]),
        (first(PICTURES[0]), PICTURES[:1]),
        (PICTURES[..., 0], PICTURES[..., :1]),
        (PICTURES[:4, ..., 0], PICTURES[:4, ..., :1]),
        (first(PICTURES[..., :1]), PICTURES[..., :1]),
        (PICTURES[0, ..., 0], PICTURES[:1, ..., :1]),
    ],
)
def test_images_in_every_usual_layout_and_range_look_the_same(path, given, expected):
    panel = scene_of(logged(path, lambda *_: {"samples": Images(given)}, 1)).panels[-1]
    assert np.abs(panel._pictures.images[..., :3] - expected.astype(int)).max() <= 1


def test_black_and_white_stay_the_same_throughout(path):
    scene = scene_of(
        logged(path, lambda step, _: {"a": Images(np.linspace(0.5 if step < 3 else -1, 1, 64).reshape(8, 8))})
    )
    scene.show(1)
    assert scene.panels[-1]._pictures.images.min() == 191


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Images(torch.ones(7)), r"not the shape \(7,\)"),
        (lambda: Images(torch.ones(2, 7, 8, 8)), "1, 3 or 4 channels"),
        (lambda: Images(torch.ones(16, 784)), r"reshape\(-1, 28, 28\)"),
        (lambda: Images([]), "not the shape"),
        (lambda: Images("cat.png"), "numbers of one shape"),
        (lambda: Images([torch.ones(8, 8), torch.ones(9, 9)]), "numbers of one shape"),
        (lambda: Points(torch.ones(9, 5)), r"\(count, 2\), not \(9, 5\)"),
        (lambda: Points(torch.ones(9, 2), labels=[1, 2]), "9 points"),
        (lambda: Points(torch.ones(9, 2), labels=torch.rand(9)), "whole numbers or names"),
        (lambda: Text(torch.tensor([1, 2])), "Decode tokens"),
    ],
)
def test_a_wrong_shape_is_named(make, message):
    with pytest.raises(NetvizError, match=message):
        make()


@pytest.mark.parametrize("values", [(1.0, Text("a")), (Text("a"), 1.0), (Text("a"), Points([[0, 1]]))])
def test_a_name_keeps_its_kind(path, values):
    with pytest.raises(NetvizError, match="Cannot log 'x'"):
        logged(path, lambda step, _: {"x": values[step - 1]}, 2)
    assert netviz.load(path).steps[-1] == 2


def test_batches_and_sizes_may_change(path):
    shapes = {1: (4, 3, 8, 8), 2: (2, 1, 16, 20), 3: (9, 3, 8, 8)}
    found = logged(path, lambda step, _: {"a": Images(torch.full(shapes[step], step / 4))}).media["a"]
    assert [(found.images(n).shape[0], found.images(n).mean()) for n in range(3)] == [
        (4, 0.25),
        (2, 0.5),
        (4, 0.75),
    ]


def test_logging_at_every_step_keeps_to_the_budget_and_ends_with_the_last(path):
    images = Images(torch.rand(64, 3, 64, 64))
    run = logged(path, lambda step, _: {"a": images, "b": images, "story": Text(f"step {step}")}, 601)
    assert path.stat().st_size < media.MEDIA_BUDGET + 500_000
    assert all((m.steps[0], m.steps[-1]) == (1, 601) for m in run.media.values())
    assert len(run.media["story"].steps) > 100 > len(run.media["a"].steps) > 15
    assert run.media["story"].text(-1) == "step 601"


def everything(step, rec):
    if step == 2:
        rec.mark("unfroze the $trunk$")
    cloud = Points(torch.tensor([[0, 1, step], [5, 6, 7.0]]), labels=["cat", "dog", "cat"])
    return {
        "loss": 1 / step,
        "val/../cloud": cloud,
        "story": Text([f"<b>{step} & $x$", "two\x1b"]),
        "art": Images(PICTURES),
    }


def test_each_is_a_panel_by_its_name_and_on_the_page(path, capsys):
    run = logged(path, everything)
    points, labels, _ = run.media["val/../cloud"].points(-1)
    assert (points.tolist(), labels.tolist()) == ([[0, 5], [1, 6], [3, 7]], ["cat", "dog", "cat"])
    figure = netviz.figure(run, at=2)
    assert {"<b>2 & $x$", "● dog", "▼ step 2: unfroze the $trunk$"} <= set(words(figure))
    assert "Not shown: art. To see one, give `main='art'`." in capsys.readouterr().err
    assert "not yet" in words(netviz.figure(run, at=0, main="art"))
    for options in (
        {},
        {"main": "story", "panels": "art,loss"},
        {"size": "portrait"},
        {"at": "1,3", "main": "art"},
    ):
        assert faults(netviz.figure(run, **options)) == []
    page = netviz.report(run, path.with_suffix(".html"), **QUICK).paths[0].read_text("utf-8")
    assert "&lt;b&gt;3 &amp; $x$" in page and len(re.findall('alt="(art|val/../cloud), step', page)) == 6


def test_a_gif_keeps_the_colours_of_images(path):
    ramp = np.stack([*np.mgrid[:1:32j, :1:32j], np.full((32, 32), 0.3)], axis=2)
    run = logged(path, lambda *_: {"art": Images(ramp)})
    frame, _ = gif_frames(netviz.render(run, path.with_suffix(".gif"), main="art", duration=0.2).paths[0])[-1]
    assert np.abs(frame - drawn(netviz.figure(run, main="art")))[200:600, 200:600].mean() < 6


def test_resuming_keeps_them_and_their_shape(path):
    model = nn.Linear(2, 2)
    logged(path, everything, model=model)
    run = logged(path, lambda *_: {"art": Images(torch.ones(3, 3))}, 1, model, start_step=3)
    assert (run.marks, run.media["story"].steps.tolist()) == ([(2, "unfroze the $trunk$")], [1, 2, 3])
    assert run.media["art"].steps.tolist() == [1, 2, 3, 4]
