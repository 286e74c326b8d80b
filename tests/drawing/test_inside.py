"""The pictures of what goes on inside a model, and the explanations of convolution and attention."""

import numpy as np
import pytest
import torch
from matplotlib.patches import PathPatch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz.analysis.inside.health import shares_in_bins
from netviz.analysis.inside.lessons import lesson
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.pictures import Pictures
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.inside.panel import film_limit
from netviz.drawing.lessons.scene import LessonScene
from netviz.options import parse_options
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import prepare, record_task
from tests.pictures import QUICK, drawn, faults, filmed, gif_frames, scene_of, words
from tests.recording.zoo import Net

DEEP = {"task": "digits", "hidden": (16,) * 4, "activation": "sigmoid", "steps": 40}
TASKS = {
    "conv": {"task": "conv", "steps": 30},
    "reverse": {"task": "reverse"},
    "digits": {"task": "digits", "steps": 20},
    "adder": {"task": "adder", "bits": 2},
    "deep": DEEP,
    "normed": DEEP | {"norm": "batch"},
}


class Encoder(nn.Module):
    def __init__(self, embed):
        super().__init__()
        self.embed, self.head = embed, nn.Linear(8, 3)
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(8, 4, 16, 0.0, batch_first=True) for _ in "ab")

    def forward(self, x):
        x = self.embed(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x[:, 0])


def patches():
    def forward(net, x):
        return torch.cat([net.first.expand(len(x), 1, 8), net.patches(x).flatten(2).mT], 1)

    return Net(forward, patches=nn.Conv2d(3, 8, 4, 4), first=nn.Parameter(torch.randn(1, 1, 8)))


def trained(path, model, x, lr=0.3, **options):
    y, optimizer = torch.arange(len(x)) % 3, torch.optim.SGD(model.parameters(), lr)
    with netviz.Recorder(model, path=path, probe=(x, y), loss_fn=F.cross_entropy, **options):
        for _ in range(5):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return netviz.load(path)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inside")
    torch.manual_seed(0)
    for name, options in TASKS.items():
        record_task(RecordOptions(**options), folder / f"{name}.npz", say=lambda _: None)
    found = {name: netviz.load(folder / f"{name}.npz") for name in TASKS}
    spelling = ["$a$", "the", "extraordinarily", "cat"]
    found["text"] = trained(
        folder / "t.npz", Encoder(nn.Embedding(4, 8)), torch.randint(4, (6, 40)), tokenizer=spelling
    )
    found["vit"] = trained(folder / "v.npz", Encoder(patches()), torch.rand(6, 3, 16, 12))
    return found


PICTURES = {
    "conv": (["conv"], {}),
    "mlp": (["digits"], {}),
    "one head": (["reverse"], {}),
    "text": (["text"], {"main": "attention"}),
    "vit": (["vit"], {"main": "attention"}),
    "histograms": (["deep", "normed"], {"main": "histograms"}),
    "sums": (["adder"], {"nodes": "activations"}),
    "favourites": (["conv"], {"nodes": "activations"}),
}
LOOKS = [{}, {"size": "4:3", "theme": "light"}, {"size": "portrait"}, {"text": "large"}, {"lang": "zh"}]


@pytest.mark.parametrize("look", LOOKS, ids=str)
@pytest.mark.parametrize("name", PICTURES)
def test_nothing_overlaps(runs, name, look):
    names, options = PICTURES[name]
    figure = netviz.figure([runs[each] for each in names], **options | look)
    assert faults(figure, 22 if "text" in look else 14) == []


@pytest.mark.parametrize("name", PICTURES)
def test_a_film_moves_and_shows_what_a_still_does(runs, name):
    names, options = PICTURES[name]
    scene = scene_of(*(runs[each] for each in names), panels="none", **options)
    first, last = filmed(scene, 0), filmed(scene, 0, 2, scene.end)
    assert np.abs(first - last)[90:].mean() > 0.05
    assert np.abs(last - drawn(scene.canvas.figure)).mean() < 3


def test_the_example_is_chosen_by_name_or_index_and_its_probability_is_written(runs):
    run = runs["digits"]
    outputs = torch.tensor(run.probe.outputs[-1][3])
    shown = words(netviz.figure(run, example=3))
    assert f"{outputs.softmax(0).max():.0%}" in shown and any(
        "example 3, labelled 3" in text for text in shown
    )
    assert any(text.endswith("example 7") for text in words(netviz.figure(runs["conv"], example="7")))
    with pytest.raises(netviz.NetvizError, match=r"no example 900. Give an index from 0 to 9"):
        netviz.figure(run, example=900)


def test_the_head_of_reverse_reads_the_mirrored_place(runs):
    [weights] = netviz.attention(runs["reverse"]).layers.values()
    assert weights[0].max(axis=-1).mean() < 0.4
    assert (weights[-1].argmax(axis=-1) == np.arange(8)[::-1]).all()
    figure = netviz.figure(runs["reverse"], example="31415926", panels="none")
    [grid] = [cells for cells in figure.findobj(Cells) if cells.colours.shape[:2] == (8, 8)]
    assert grid.colours.sum(axis=2).argmax(axis=1).tolist() == list(range(8))[::-1]
    assert "3141592662951413" in "".join(words(figure))


def test_of_many_heads_those_that_changed_most_are_shown(runs):
    layers = netviz.attention(runs["text"]).layers
    change = np.abs(layers["blocks.1.self_attn"][-1] - layers["blocks.1.self_attn"][0]).sum(axis=(0, 2, 3))
    shown = words(netviz.figure(runs["text"], main="attention", layers="blocks.1", max_units=1))
    assert f"blocks.1, head {change.argmax() + 1}" in shown and "$a$" in shown
    assert any("of 40 tokens" in text for text in shown)
    with pytest.raises(netviz.NetvizError, match=r"The layers are blocks.0.self_attn"):
        netviz.figure(runs["text"], main="attention", layers="nothing")


def test_a_vits_attention_lies_on_the_patch_that_it_reads(runs, tmp_path):
    figure = netviz.figure(runs["vit"], main="attention", layers="blocks.0", panels="none")
    plain, *heads = (each.images[0, ..., :3].astype(float) for each in figure.findobj(Pictures))
    weights = netviz.attention(runs["vit"]).layers["blocks.0.self_attn"][-1, 0, :, 0, 1:]
    for picture, own in zip(heads, weights, strict=True):
        light = (
            (picture - 0.3 * plain.mean(axis=2, keepdims=True)).reshape(4, 4, 3, 4, 3).mean(axis=(1, 3, 4))
        )
        assert light.ravel()[[own.argmin(), own.argmax()]] == pytest.approx([light.min(), light.max()], abs=2)


def test_histograms_show_that_batch_norm_keeps_the_gradients_alive(runs):
    figure = netviz.figure([runs["deep"], runs["normed"]], main="histograms")
    shown = words(figure)
    assert {"no norm", "BatchNorm", "saturated", "gradient", "update"} <= set(shown)
    assert len(figure.findobj(PathPatch)) == 2
    plain, normed = (
        runs[name].parameters["hidden1.weight"].statistics["gradient_norm"][-1] for name in ("deep", "normed")
    )
    assert normed > 20 * plain


def test_bins_hold_the_shares_of_the_values():
    values = np.maximum(np.random.default_rng(0).normal(size=4000), 0)
    edges = np.linspace(0, 2, 9)
    shares = shares_in_bins(np.quantile(values, np.linspace(0, 1, 65)), edges)
    assert shares == pytest.approx(np.histogram(values.clip(0, 2), edges)[0] / 4000, abs=0.01)


def test_a_diverged_run_is_drawn(tmp_path):
    model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(108, 3))
    run = trained(tmp_path / "r.npz", model, 1e18 * torch.rand(6, 1, 8, 8), lr=1e18)
    assert "NaN" in words(netviz.figure(run))
    assert faults(netviz.figure(run, main="histograms")) == []


def test_the_adders_tiles_are_its_inputs_outputs_and_targets_on_every_pair(runs):
    figure = netviz.figure(runs["adder"], nodes="activations", panels="none")
    inputs, _, outputs, wanted = (
        cells.colours[..., 2].reshape(-1, 4, 4)[:, ::-1] > 150
        for cells in figure.findobj(Cells)
        if cells.colours.shape[1] == 4
    )
    a, b = np.indices((4, 4))
    assert (inputs == [a & 1, a >> 1, b & 1, b >> 1]).all()
    assert (wanted == [(a + b) >> bit & 1 for bit in range(3)]).all()
    assert (outputs == wanted).all()


def test_the_map_shows_the_change_of_outputs_unless_the_weights_are_asked_for(runs):
    assert "How much each layer's output has changed" in words(netviz.figure(runs["text"], main="map"))
    assert "How far each layer has moved" in words(netviz.figure(runs["text"], main="map", edges="change"))


def model_at_the_end(run, options):
    model = prepare(RecordOptions(**options)).model
    model.load_state_dict(
        {name: torch.tensor(parameter.at(-1)) for name, parameter in run.parameters.items()}
    )
    return model.double().requires_grad_(False)


def test_the_kernels_and_the_poolings_arithmetic_is_torchs(runs):
    story, model = lesson(runs["conv"], "7", None), model_at_the_end(runs["conv"], TASKS["conv"])
    image = torch.tensor(story.image)[None]
    for found, layers in ((story.z, 1), (story.a, 2), (story.pooled, 3)):
        np.testing.assert_allclose(found, model[:layers](image)[0, story.channel], atol=1e-9)


def test_a_strided_padded_kernel_over_colours_before_a_norm(tmp_path):
    layers = (
        nn.Conv2d(3, 4, 3, 2, 1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 3),
    )
    model, x = nn.Sequential(*layers), torch.rand(6, 3, 12, 12)
    story = lesson(trained(tmp_path / "r.npz", model, x), 2, None)
    model.eval().requires_grad_(False)
    np.testing.assert_allclose(story.z, model[0](x)[2, story.channel], atol=1e-5)
    np.testing.assert_allclose(story.pooled, model[:4](x)[2, story.channel], rtol=2e-3, atol=1e-6)


def test_the_heads_arithmetic_is_torchs(runs):
    story, model = (
        lesson(runs["reverse"], "31415926", None),
        model_at_the_end(runs["reverse"], TASKS["reverse"]),
    )
    x = model.token(torch.tensor([3, 1, 4, 1, 5, 9, 2, 6])) + model.position.weight
    mixed = F.scaled_dot_product_attention(model.query(x), model.key(x), model.value(x))
    np.testing.assert_allclose(story.result.mix, mixed[story.position], atol=1e-4)
    assert story.scale == 1 / 4


@pytest.mark.parametrize("look", LOOKS[:4], ids=str)
@pytest.mark.parametrize("name", ["conv", "reverse", "vit"])
def test_each_page_of_a_lesson_can_be_read(runs, name, look):
    for page in range(3):
        scene = LessonScene(lesson(runs[name], None, None), parse_options(**look), range(page, page + 1))
        scene.show(scene.end)
        assert faults(scene.canvas.figure, 22 if "text" in look else 14) == []


def test_a_lesson_becomes_a_film_and_a_deck(runs, tmp_path):
    from pptx import Presentation

    netviz.explain(runs["conv"], [tmp_path / "a.gif", tmp_path / "a.pptx"], **QUICK)
    assert len(gif_frames(tmp_path / "a.gif", pictures=False)) > 5
    titles = [slide.shapes.title.text for slide in Presentation(tmp_path / "a.pptx").slides]
    assert titles[1:] == ["Pooling keeps the largest of each square", "The answer"]


def test_what_cannot_be_shown_is_refused_with_its_cause(runs, tmp_path):
    with pytest.raises(netviz.NetvizError, match="more than the 32 tokens"):
        netviz.explain(runs["text"], tmp_path / "a.png")
    with pytest.raises(netviz.NetvizError, match="its inputs are no images"):
        netviz.figure(runs["adder"], main="inside")
    with pytest.raises(netviz.NetvizError, match="holds no attention"):
        netviz.figure(runs["conv"], main="attention")


def test_a_passing_spike_does_not_set_the_scale():
    assert film_limit(np.array([[1.0], [200], [3], [4], [4]])) == 6


def test_a_model_that_is_stored_in_part_keeps_its_lines_and_explains_its_answer(tmp_path, capsys):
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 1400), nn.ReLU(), nn.Linear(1400, 3))
    run = trained(tmp_path / "r.npz", model, torch.rand(6, 1, 28, 28), lr=0.01)
    assert netviz.figure(run).findobj(Strokes)
    netviz.explain(run, tmp_path / "a.png")
    assert "only the answer is shown" in capsys.readouterr().err
