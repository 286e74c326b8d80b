"""The space panel shows the neighbourhoods that the recorded features have, and no others."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Subset, TensorDataset

import netviz
from netviz import NetvizError
from netviz.drawing.panels.space import SpacePanel
from netviz.runfile.header import FeatureInfo, ProbeInfo
from netviz.runfile.series import FEATURES
from tests.models import Gpt, blobs, counting, fitted, token_loss
from tests.pictures import drawn, faults, filmed, scene_of, words
from tests.recording import zoo
from tests.runs import drifting, probe_tables

LABELS = np.arange(300) % 10


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def agreement(points, labels=LABELS, neighbours=5):
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * len(points))
    return (labels[distances.argsort(axis=1)[:, :neighbours]] == labels[:, None]).mean()


def with_features(path, features, labels=LABELS):
    steps, outputs = np.arange(len(features)) * 10, np.tile(np.eye(10)[labels], (len(features), 1, 1))
    tables = probe_tables(steps, np.zeros((len(labels), 3)), labels, outputs) | {
        FEATURES: np.float32(features)
    }
    info = FeatureInfo(None, np.shape(features)[2])
    return drifting(path, snapshots=len(steps), tables=tables, probe=ProbeInfo("classes"), features=info)


def learning():
    """Noise that never stops changing, from which ten classes come forth."""
    random = np.random.default_rng(0)
    centres, noise = random.normal(size=(10, 40))[LABELS], random.normal(size=(300, 40))
    return [
        min(1, n / 14) * 0.7 * centres + noise + 0.15 * random.normal(size=noise.shape) for n in range(24)
    ]


def test_it_ends_with_the_true_neighbours_begins_with_none_and_keeps_still(tmp_path):
    features = learning()
    found = netviz.project(with_features(tmp_path / "r.npz", features).path)
    assert (found.method, found.points.shape, found.steps[-1]) == ("tsne", (24, 300, 2), 230)
    assert agreement(found.points[-1]) > agreement(features[-1]) - 0.05 > 0.75
    assert agreement(found.points[0]) < agreement(features[0]) + 0.03 < 0.15
    radius = np.sqrt(found.points[-1].var(axis=0).sum())
    assert np.linalg.norm(np.diff(found.points[12:], axis=0), axis=2).mean(axis=1).max() < radius / 10


def test_neither_the_labels_nor_the_future_shape_a_moment(tmp_path):
    features = learning()
    other = with_features(tmp_path / "b.npz", features[:12] + features[:12], LABELS[::-1])
    assert np.array_equal(
        netviz.project(with_features(tmp_path / "a.npz", features)).points[:12],
        netviz.project(other).points[:12],
    )


def test_two_units_are_drawn_as_they_are_and_a_flat_cloud_is_only_turned(tmp_path):
    flat = np.random.default_rng(0).normal(size=(3, 300, 2)) * [3, 1]
    np.testing.assert_allclose(
        netviz.project(with_features(tmp_path / "a.npz", flat)).points, flat, rtol=1e-6
    )
    run = with_features(
        tmp_path / "b.npz", flat @ np.linalg.qr(np.random.default_rng(1).normal(size=(9, 2)))[0].T
    )
    lengths = (
        np.linalg.norm(np.diff(points, axis=1), axis=2) for points in (netviz.project(run).points, flat)
    )
    np.testing.assert_allclose(*lengths, atol=1e-4)
    assert " examples, 100.0% of the variance" in " ".join(words(netviz.figure(run, main="space")))


@pytest.mark.parametrize("last", [np.nan, 0])
def test_features_that_break_or_collapse(tmp_path, last):
    run = with_features(tmp_path / "r.npz", [*learning()[:2], np.full((300, 40), last)])
    scene = scene_of(run, main="space")
    assert faults(scene.canvas.figure) == [] and filmed(scene, 15).shape == (720, 1280, 3)
    assert ("the features are NaN" in " ".join(words(netviz.figure(run, main="space")))) == np.isnan(last)


def classifier():
    return zoo.Net(
        lambda net, x: net.head(net.encoder(x.flatten(1)).tanh()),
        encoder=zoo.mlp(144, 20, 8),
        head=nn.Linear(8, 5),
    )


@pytest.mark.parametrize("name", [None, "encoder.0"])
def test_the_recorded_features_are_the_models_own(tmp_path, name):
    model, (x, y) = classifier(), blobs()
    run = fitted(
        tmp_path / "r.npz", model, x, y, features=name, probe=netviz.Probe(x, y, held_out=y < 2, rows=50)
    )
    x = x[run.probe.rows].flatten(1)
    truth = model.encoder[0](x) if name else model.encoder(x).tanh()
    np.testing.assert_allclose(run.probe.features[-1], truth.detach(), atol=1e-5)
    assert not any(module._forward_hooks for module in model.modules())


def test_wide_features_keep_their_distances(tmp_path):
    model, (x, y) = nn.Sequential(nn.Flatten(), zoo.mlp(144, 3000, 5)), blobs(60)
    run = fitted(tmp_path / "r.npz", model, x, y, steps=1)
    stored, truth = torch.tensor(run.probe.features[-1]).float(), model[1][:2](x.flatten(1)).detach()
    assert stored.shape == (60, 256)
    np.testing.assert_allclose(F.pdist(stored), F.pdist(truth), rtol=0.25)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"features": "encodr"}, "such as encoder, encoder.0.*not 'encodr'"),
        ({"features": "encoder", "probe": None}, "needs examples"),
        ({"probe_every": 0}, "probe_every must be"),
        ({"probe_every": 5, "probe": None}, "needs examples"),
        ({"tokenizer": 3}, "decode"),
    ],
)
def test_a_bad_keyword_is_refused_at_once(tmp_path, keywords, message):
    with pytest.raises(NetvizError, match=message):
        netviz.Recorder(classifier(), path=tmp_path / "r.npz", **{"probe": blobs()} | keywords)
    assert not list(tmp_path.iterdir())


def test_a_run_without_features_says_what_to_record(tmp_path):
    run = drifting(tmp_path / "r.npz")
    for ask in (netviz.project, lambda run: netviz.figure(run, main="space")):
        with pytest.raises(NetvizError, match="probe=loader, features="):
            ask(run)


def test_thumbnails_never_touch_and_wrong_ones_are_marked(tmp_path):
    run = fitted(tmp_path / "r.npz", classifier(), *blobs(), steps=30)
    for step in (0, 30):
        scene = scene_of(run, main="space", at=step)
        pictures = scene.panels[0]._thumbnails
        apart = (np.abs(pictures.centres[:, None] - pictures.centres) >= pictures.size).any(axis=2)
        assert len(pictures.shown) > 10 and (~apart).sum() == len(pictures.shown)
        assert scene.canvas.changing.index(pictures) < scene.canvas.changing.index(scene.panels[0]._dots[0])
        wrong = run.probe.outputs[step].argmax(axis=1) != run.probe.targets
        assert ((pictures.shown >= 200) == wrong[pictures.shown % 200]).all()
    assert np.abs(filmed(scene, 30) - drawn(scene.canvas.figure)).mean() < 1


@pytest.mark.parametrize("tokens", [12, 30_000])
def test_an_embedding_is_drawn_as_its_tokens_even_without_a_probe(tmp_path, tokens):
    model, words_of = Gpt(1, tokens=tokens), [f"w{n}" for n in range(tokens)]
    run = fitted(
        tmp_path / "r.npz", model, *counting(), token_loss, 3, probe=None, features="wte", tokenizer=words_of
    )
    found = netviz.project(run)
    assert found.rows.tolist() == list(range(min(tokens, 200)))
    assert np.array_equal(run.parameters["wte.weight"].values[-1][:12], model.wte.weight[:12].detach())
    figure = netviz.figure(run, main="space")
    assert "w0" in words(figure) and faults(figure) == []


def test_a_large_model_gets_the_space_its_class_as_a_title_and_the_data_s_class_names(tmp_path):
    data = TensorDataset(*blobs(60))
    data.classes = ["ash", "elm", "fir", "oak", "yew"]
    model = zoo.ResidualMlp(144, 16, 4)
    model.head = nn.Linear(16, 5)
    model.register_forward_pre_hook(lambda _, args: args[0].flatten(1))
    scene = scene_of(
        fitted(tmp_path / "r.npz", model, *data.tensors, probe=DataLoader(Subset(data, range(40)), 8))
    )
    assert isinstance(scene.panels[-1], SpacePanel)
    assert {"ResidualMlp learning", "● oak"} <= set(words(scene.canvas.figure))


def test_a_short_run_has_enough_evaluations_to_move_and_probe_every_sets_them(tmp_path):
    x, y = torch.randn(3000, 600), torch.arange(3000) % 4

    def evaluated(**keywords):
        model = zoo.mlp(600, 500, 4)
        return fitted(
            tmp_path / "r.npz", model, x[:8], y[:8], steps=300, probe=(x, y), **keywords
        ).probe.steps.tolist()

    assert 20 <= len(evaluated()) <= 35
    assert evaluated(probe_every=70, every=100) == [0, 70, 140, 210, 280, 300]
