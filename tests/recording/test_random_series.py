"""Random mixes of everything that a run stores besides weights, through killing and resuming."""

import random
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.basics.files import remove_file
from netviz.runfile.paths import files_of
from netviz.runfile.writing.thread import JOURNALS

SHAPES = ((5, 5), (2, 3, 8, 6), (4, 9, 9, 1))


def log_at_random(rec, step, choose, truth):
    """Each thing says at which step it was made."""
    if choose.random() < 0.5:
        rec.log(images=netviz.Images(np.full(choose.choice(SHAPES), step)))
        truth["images"].append(step)
    if choose.random() < 0.5:
        rec.log(points=netviz.Points(np.full((choose.randint(3, 40), 2), step)))
        truth["points"].append(step)
    if choose.random() < 0.5:
        rec.log(text=netviz.Text(f"第 {step} 步"))
        truth["text"].append(step)
    if choose.random() < 0.1:
        rec.mark(str(step))
        truth["marks"].append(step)


def assert_true_to_its_steps(run, truth, hidden, *, whole):
    for name, media in run.media.items():
        assert set(media.steps) <= set(truth[name]) and (np.diff(media.steps) > 0).all()
        for row, step in enumerate(media.steps.tolist()):
            if name == "text":
                assert media.text(row) == f"第 {step} 步"
            else:
                assert (media.images(row) if name == "images" else media.points(row)[0]) == pytest.approx(
                    step
                )
    assert all(text == str(step) for step, text in run.marks)
    if whole:
        assert [step for step, _ in run.marks] == truth["marks"]
        assert {name: m.steps[-1] for name, m in run.media.items()} == {
            name: steps[-1] for name, steps in truth.items() if steps and name != "marks"
        }
    for declared in run.header.series:
        if declared.axis and declared.name in run.tables:
            assert len(run.tables[declared.name]) == len(run.tables[declared.axis.name]), declared.name
    for step, features in zip(run.probe.steps.tolist(), run.probe.features.read(), strict=True):
        np.testing.assert_allclose(features, hidden[step], atol=1e-5)
    assert set(run.tables["looks/steps"].read()) <= set(range(len(hidden) + 1))


@pytest.mark.parametrize("seed", range(25))
def test_every_row_of_every_series_belongs_to_its_step(path, seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    model, x, y = (
        nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)),
        torch.randn(12, 3),
        torch.arange(12) % 2,
    )
    optimizer, loss_fn = torch.optim.SGD(model.parameters(), 0.05), nn.CrossEntropyLoss()
    settings = {
        "every": choose.choice([None, 1, 4]),
        "probe_every": choose.choice([None, 5]),
        "features": "1",
    }
    truth, hidden, step = (
        {name: [] for name in ("images", "points", "text", "marks")},
        [model[:2](x).detach()],
        0,
    )

    for _ in range(choose.randint(1, 3)):
        with netviz.Recorder(
            model, path=path, probe=(x, y), loss_fn=loss_fn, start_step=step, **settings
        ) as rec:
            for _ in range(choose.choice([3, 20, 90])):
                optimizer.zero_grad()
                loss_fn(model(x), y).backward()
                optimizer.step()
                step += 1
                hidden.append(model[:2](x).detach())
                log_at_random(rec, step, choose, truth)
            JOURNALS.flush()
            killed = files_of(path.with_name("killed.npz"))
            for own, copy in zip(files_of(path)[1:], killed[1:], strict=True):
                remove_file(copy)
                shutil.copy(own, copy)
        assert_true_to_its_steps(netviz.load(killed.run), truth, hidden, whole=False)
        assert_true_to_its_steps(netviz.load(path), truth, hidden, whole=True)
