"""What the page answers to a click, checked against the run's own arrays."""

import json
import zlib

import numpy as np
import pytest

import netviz
from netviz.api.report import report
from netviz.drawing.training import TrainingScene
from netviz.options import parse_options
from netviz.reports import questions
from netviz.reports.pictures import Film, pieces
from netviz.runfile.header import ProbeInfo
from netviz.wording.verdict import summaries
from tests.reports.browsing import QUICK, expect, phone_page, settle, step
from tests.runs import dense, drifting, probe_tables


@pytest.fixture(scope="module")
def path(learner, tmp_path_factory):
    return report(learner, tmp_path_factory.mktemp("questions") / "run.html", **QUICK).paths[0]


@pytest.fixture(scope="module")
def page(visit, path):
    return visit(path)


def scene_of(runs, **options):
    return TrainingScene(runs, parse_options(**options))


def spots_of(scene):
    return [spot for panel in scene.panels for spot in panel.spots()]


def on_screen(page, scene, x, y):
    """Where a point of the picture is, in a video that keeps its shape."""
    box, rect = page.locator("video").bounding_box(), scene.canvas.rect
    scale = min(box["width"] / rect.width, box["height"] / rect.height)
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return middle[0] + (x - rect.x) * scale, middle[1] + (y - rect.y) * scale


def spot_named(scene, name):
    return next(spot.rect for spot in spots_of(scene) if spot.history.name == name)


def value(page):
    return float(page.inner_text("#value").replace("−", "-"))


def test_a_line_and_a_neuron_give_their_values_at_the_scrubbers_step(page, learner):
    scene, layer = scene_of([learner], **QUICK), learner.layers[0]
    drawn = scene.panels[0].networks[0].strokes.segments[1]  # from the first input to the second neuron
    neuron = spot_named(scene, "fc1, neuron 3")
    for point, name, note, history in [
        (drawn.T @ [0.4, 0.6], "input 1 → fc1, neuron 2", "fc1.weight[1, 0]", layer.weight[:, 1, 0]),
        ((neuron.x, neuron.y), "fc1, neuron 3", "fc1.bias[2]", layer.bias[:, 2]),
    ]:
        page.keyboard.press("Escape")
        page.mouse.click(*on_screen(page, scene, *point))
        assert (page.inner_text("#name"), page.inner_text("#note")) == (name, note)
        for frame in (0, 7, 19):
            page.fill("#scrub", str(frame))
            assert value(page) == pytest.approx(history[step(page) // 10], rel=1e-4)
            assert page.inner_text("#when") == f"at step {step(page)}"
        assert page.locator("#answer .plot path").get_attribute("d").count("H") == len(history)
        assert page.evaluate("video.paused")


def test_an_example_gives_its_answer_and_still_wrong_follows(page, learner):
    scene = scene_of([learner], **QUICK)
    cell = spot_named(scene, "no. 83")  # 5 + 3, which is right from step 30 on
    page.keyboard.press("Escape")
    page.mouse.click(*on_screen(page, scene, cell.x, cell.y))
    for frame in (0, 4, 9, 19):
        page.fill("#scrub", str(frame))
        now = step(page)
        assert page.inner_text("#text") == ("8, which is right" if now >= 30 else "10 instead of 8")
        wrong = max(1, 256 - 32 * (now // 10))
        assert page.inner_text(".sentences").startswith(f"Wrong at step {now}: {wrong} of")
        rows = [int(name.split()[1]) for name in page.locator("#mistakes .name").all_inner_texts()]
        assert len(rows) == min(24, wrong)
        assert min(rows) >= 256 - wrong


def test_keys_alone_can_ask_and_a_click_on_nothing_plays(page):
    page.keyboard.press("Escape")
    page.focus("#chooser")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#name") == "input 1"
    page.keyboard.press("Home")
    assert page.inner_text("#when") == "at step 0"
    page.keyboard.press("Escape")
    expect(page.locator("#answer")).to_be_hidden()
    page.click(".screen", position={"x": 20, "y": 20})
    expect(page.locator("video")).to_have_js_property("ended", True)


def test_a_tap_on_a_piece_is_answered_in_sight_and_outlasts_a_turn(browser, path, learner):
    scene = scene_of([learner], **QUICK)
    neuron = spot_named(scene, "fc2, neuron 1").scaled(scene.canvas.zoom)
    left, top, width, _ = pieces(scene)[0]
    with phone_page(browser, path) as page:
        box = page.locator(".piece canvas").first.bounding_box()
        scale = box["width"] / width
        page.touchscreen.tap(box["x"] + (neuron.x - left) * scale, box["y"] + (neuron.y - top) * scale)
        expect(page.locator("#name")).to_have_text("fc2, neuron 1")
        card = page.locator("#answer").bounding_box()
        assert card["y"] + card["height"] <= page.locator("#controls").bounding_box()["y"]
        page.set_viewport_size({"width": 844, "height": 340})
        expect(page.locator("#film .pieces")).to_be_hidden()
        assert value(page) == pytest.approx(learner.layers[1].bias[-1, 0], rel=1e-4)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, y = torch.rand(24, 1, 8, 8), torch.arange(24) % 3
    model = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(64, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3)
    )
    file, loss = tmp_path_factory.mktemp("images") / "run.npz", torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    with netviz.Recorder(model, path=file, probe=(x, y), loss_fn=loss):
        for _ in range(6):
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()
    return netviz.load(file), model[:3](x).detach().numpy(), model(x).softmax(1).detach().numpy()


def test_a_moving_dot_answers_where_it_is_drawn(visit, images, tmp_path):
    run, options = images[0], QUICK | {"main": "space", "panels": "none"}
    page, scene = visit(report(run, tmp_path / "run.html", **options).paths[0]), scene_of([run], **options)
    page.fill("#scrub", "4")
    settle(page)
    scene.show(time := page.evaluate("times[4]"))
    assert time % 1
    pictures = scene.panels[0]._thumbnails
    row = pictures.shown[0] % 24
    page.mouse.click(*on_screen(page, scene, *pictures.centres[0]))
    assert page.inner_text("#name") == f"no. {row}"
    scores = run.probe.outputs[step(page)][row]
    assert value(page) == pytest.approx(scores[row % 3] - np.delete(scores, row % 3).max(), rel=1e-4)
    expect(page.locator("#answer img")).to_be_visible()


def test_inside_gives_what_the_model_computes(images):
    run, hidden, chances = images
    found = {
        s.history.name: s.history.values[-1] for s in spots_of(scene_of([run], main="inside", example=0))
    }
    assert found["layer 1, neuron 2"] == pytest.approx(hidden[0, 1], abs=2e-3)
    assert found["class 2"] == pytest.approx(chances[0, 2], abs=2e-3)
    weight = run.layers[1].weight[-1, 2, 1]
    assert found["layer 1, neuron 2 → class 2"] == pytest.approx(weight * hidden[0, 1], abs=2e-3)


def test_a_cell_of_the_map_is_its_own_runs_layer(tmp_path):
    runs = [drifting(tmp_path / f"{seed}.npz", seed=seed) for seed in range(2)]
    spots = spots_of(scene_of(runs, main="map"))
    assert [(spot.history.run, spot.history.name) for spot in spots] == [
        (run, name) for run in runs for name in ("fc1", "fc2")
    ]
    weights = runs[1].layers[1].weight
    moved = np.linalg.norm(weights - weights[0], axis=(1, 2)) / np.linalg.norm(weights[0])
    np.testing.assert_allclose(spots[3].history.values, moved, rtol=1e-5)


def test_points_of_the_plane_and_columns_of_pictures_are_their_rows(tmp_path):
    inputs, outputs = [[-0.9, -0.8], [0.9, 0.7]], [[[0.2], [0.3]], [[0.1], [0.9]]]
    tables = probe_tables([0, 10], inputs, [[0.0], [1.0]], outputs) | {
        "probe/plane": np.zeros((2, 4, 4, 1), "f")
    }
    run = drifting(
        tmp_path / "a.npz", (2, 3, 1), tables=tables, probe=ProbeInfo("bits", plane=(-1, 1, -1, 1))
    )
    low, high = scene_of([run], main="answers").panels[0].spots()
    assert low.rect.x < high.rect.x
    assert low.rect.y > high.rect.y
    assert high.history.texts == ["0 instead of 1", "1, which is right"]

    pictures = np.random.default_rng(0).random((3, 1, 8, 8))
    targets = pictures.reshape(3, 64)
    tables = probe_tables([0], pictures, targets, [targets + np.c_[[0.1, 0.2, 0.3]]])
    info = ProbeInfo("values", output_shape=(1, 8, 8))
    run = drifting(tmp_path / "b.npz", (64, 64), snapshots=1, tables=tables, probe=info)
    columns = scene_of([run], main="answers").panels[0].spots()
    assert [spot.history.values[0] for spot in columns] == pytest.approx([0.1, 0.2, 0.3], rel=1e-4)


@pytest.mark.parametrize(("budget", "said"), [(60_000, "at most 80 steps"), (4_000, "parts answer")])
def test_too_much_is_thinned_and_never_altered(tmp_path, monkeypatch, budget, said):
    monkeypatch.setattr(questions, "LEAST_BUDGET", budget)
    run = dense(tmp_path / "run.npz", [np.random.default_rng(0).normal(size=(200, 12, 12))])
    packed = questions.pack(Film(b"", [], [], [], scene_of([run])), summaries([run]))
    assert len(packed.data) <= budget
    assert said in " ".join(packed.notes)
    content = json.loads(zlib.decompress(packed.data))
    line = next(history for history in content["histories"] if history["note"] == "fc1.weight[3, 0]")
    snapshots = np.array(content["steps"][line["steps"]]) // 10
    assert snapshots[[0, -1]].tolist() == [0, 199]
    expected = run.layers[0].weight[snapshots, 3, 0]
    np.testing.assert_allclose(np.array(line["values"].split(), float), expected, rtol=1e-4)
