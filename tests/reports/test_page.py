"""The HTML report, in a real browser."""

import base64
import re
import shutil
import subprocess

import imageio.v3 as iio
import numpy as np
import pytest

import netviz
from netviz.api.report import report
from netviz.drawing.training import TrainingScene
from netviz.options import parse_options
from netviz.reports import pictures
from netviz.runfile.header import Edge, Node, ProbeInfo
from tests.pictures import mp4_frames
from tests.reports.browsing import QUICK, expect, phone_page, settle, step
from tests.runs import build, drifting, probe_tables


@pytest.fixture(scope="module")
def files(learner, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    return report(learner, [folder / "run.html", folder / "run.mp4"], **QUICK).paths


@pytest.fixture(scope="module")
def page(visit, files):
    """Shared, as each new one takes a second."""
    return visit(files[0])


def test_keys_and_buttons_step_through_the_film_with_the_curves(page, learner):
    page.keyboard.press("Home")
    seen = [step(page)]
    while seen[-1] < 100:
        assert (
            page.locator("data").first.inner_text() == f"{learner.metrics['loss'].values[seen[-1] // 10]:.4f}"
        )
        page.keyboard.press("ArrowRight")
        seen.append(step(page))
        assert seen[-1] > seen[-2]
    assert seen[0] == 0
    page.keyboard.press("ArrowLeft")
    page.click("#back")
    assert step(page) == seen[-3]
    page.click("#forward")
    assert step(page) == seen[-2]
    page.keyboard.press("End")
    assert step(page) == 100


def test_the_video_shows_the_frame_that_the_scrubber_names(page, files):
    frames = np.array(mp4_frames(files[1]), int)
    grab = """video => {
        const canvas = Object.assign(document.createElement("canvas"), {width: 640, height: 360});
        canvas.getContext("2d").drawImage(video, 0, 0);
        return canvas.toDataURL().split(",")[1];
    }"""
    for frame in (11, 3):
        page.fill("#scrub", str(frame))
        settle(page)
        shown = iio.imread(base64.b64decode(page.locator("video").evaluate(grab)))[..., :3]
        assert np.abs(frames - shown).mean(axis=(1, 2, 3)).argmin() == frame


def test_it_plays_to_the_end_and_pauses(page):
    page.keyboard.press("End")
    page.click("#play")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")
    page.click(".screen", position={"x": 20, "y": 20})
    expect(page.locator("video")).to_have_js_property("paused", True)
    page.fill("#scrub", "14")
    assert step(page) < 100
    page.keyboard.press("Space")
    expect(page.locator("video")).to_have_js_property("ended", True)
    assert step(page) == 100


def test_dragging_along_a_chart_scrubs(page):
    box = page.locator(".plot.live").first.bounding_box()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 20)
    page.mouse.up()
    assert step(page) == 30
    assert page.locator(".live .cursor").first.bounding_box()["x"] == pytest.approx(
        box["x"] + 0.3 * box["width"], abs=2
    )


def test_a_milestone_is_a_link_into_the_film(page, visit, files):
    page.keyboard.press("End")
    page.click("#milestones a >> text=step 80")
    assert step(page) == 80
    assert step(visit(files[0], "#step-80")) == 80


def test_the_verdict_and_the_examples_still_wrong(page):
    rows = [" ".join(row.split()) for row in page.locator("#verdict tr").all_inner_texts()]
    assert rows[0] == "Training Held-out"
    assert rows[2:] == [
        "Bits right 100.0% 1,275 of 1,275 80.0% 4 of 5",
        "Whole sums right 100.0% 255 of 255 0.0% 0 of 1",
    ]
    assert " ".join(page.inner_text(".cards").split()) == "no. 255 held-out 28 instead of 30"
    assert page.locator("#layers article").count() == 2


def test_a_phone_needs_no_sideways_scrolling_and_paper_is_white(visit, files):
    page = visit(files[0])
    assert step(page) == 100
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    early, late, *_ = (piece.bounding_box() for piece in page.locator(".stage .piece").all())
    assert early["y"] + early["height"] <= late["y"]
    page.emulate_media(media="print")
    expect(page.locator(".stage .pieces")).to_be_hidden()
    expect(page.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("#controls")).to_be_hidden()


def test_names_stay_text(visit, tmp_path, markup):
    nodes = [Node("input", "input", 3), Node(markup, "dense", 2, {"weight": "w"})]
    info = ProbeInfo("classes", output_names=(markup, "other"), example_names=(markup,), noun=markup)
    runs = [
        build(
            tmp_path / f"run{n}.npz",
            {"w": np.ones((2, 2, 3))},
            nodes,
            [Edge(0, 1)],
            metrics={markup: ([0, 10], [1, 2])},
            tables=probe_tables([0, 10], np.zeros((1, 3)), [0], [[[1, 0]], [[0, 1]]]),
            probe=info,
            config={markup: f"{markup}{n}"},
            command=markup,
        )
        for n in range(2)
    ]
    page = visit(report(runs, tmp_path / "run.html", title=markup, **QUICK | {"duration": 0.2}).paths[0])
    assert page.title() == page.inner_text("h1") == markup
    page.select_option("#chooser", index=1)
    for place in (
        "#film figcaption",
        "#verdict",
        "#milestones",
        ".cards",
        "#answer",
        "#layers h3",
        "#settings th",
        "pre",
    ):
        assert markup in " ".join(page.locator(place).all_inner_texts())
    page.fill("#scrub", "0")
    assert page.locator("#x, [onclick]").count() == 0


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Its loss is NaN at step 37, between two snapshots."""
    folder, loss = (
        tmp_path_factory.mktemp("troubled"),
        np.where(np.arange(101) == 37, np.nan, 1 / np.arange(1, 102)),
    )
    run = drifting(
        folder / "run.npz",
        snapshots=11,
        metrics={"loss": (np.arange(101), loss), "val_loss": ([0, 63, 100], [3, 1, 2])},
        steps_per_epoch=8,
        config={"data": "/data" * 60},
    )
    return report(run, folder / "run.html", **QUICK).paths[0]


def test_links_and_marks_show_their_own_step_with_its_epoch(visit, troubled):
    page = visit(troubled, "#step-37")
    assert page.inner_text("#step") == "step 37 · epoch 4.62"
    page.evaluate("location.hash = '#step-63'")
    expect(page.locator("#step")).to_contain_text("step 63 ")
    for _ in range(2):
        page.keyboard.press("End")
        page.click(".track .mark.fault")
        expect(page.locator("#step")).to_contain_text("step 37 ")
    assert page.locator(".track .mark").count() == 2


def test_space_plays_after_a_click_on_a_step_button(page):
    page.keyboard.press("Home")
    page.click("#forward")
    page.keyboard.press("Space")
    expect(page.locator("video")).to_have_js_property("ended", True)


def test_a_phone_gets_whole_settings_and_scrolls_past_charts(browser, troubled):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(troubled.as_uri())
        settle(page)
        assert page.locator("#settings .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
        screen, chart = phone.new_cdp_session(page), page.locator(".plot.live").first

        def swipe(dx, dy):
            chart.scroll_into_view_if_needed()
            box = chart.bounding_box()
            points = [{"x": box["x"] + 50 + n * dx, "y": box["y"] + 60 + n * dy} for n in range(8)]
            for kind, touches in [("Start", points[:1]), *(("Move", [p]) for p in points[1:]), ("End", [])]:
                screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})

        swipe(10, 0)
        assert 0 < (before := step(page)) < 100
        swipe(1, -12)
        assert step(page) == before


def test_in_portrait_print_nothing_is_wider_than_the_paper(visit, troubled):
    page = visit(troubled)
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert page.locator("#settings table").bounding_box()["width"] <= 700


def test_a_phone_has_play_on_its_first_screen_and_keeps_its_place_on_a_turn(browser, files, troubled):
    with phone_page(browser, troubled) as page:  # its findings come before the film
        expect(page.locator("#watch")).to_be_in_viewport(ratio=1)
        page.tap("#watch")
        expect(page.locator("video")).to_be_in_viewport(ratio=0.9)
        expect(page.locator("video")).to_have_js_property("ended", True)
    with phone_page(browser, files[0]) as page:
        page.fill("#scrub", "7")
        for width, height in [(844, 340), (390, 664)]:
            page.set_viewport_size({"width": width, "height": height})
            expect(page.locator("#film .pieces")).to_be_visible(visible=width < height)
            settle(page)
            assert int(page.evaluate("video.currentTime * 10")) == 7
            page.evaluate("scrollTo(0, 0)")
            expect(page.locator("#play")).to_be_in_viewport(ratio=1)


def test_a_phone_shows_the_scrubbers_frame_in_pieces_with_its_words(browser, files):
    is_copied = """() => [...film.querySelectorAll("[data-piece]")].every(piece => {
        const fresh = piece.cloneNode();
        const [left, top] = JSON.parse(piece.dataset.piece);
        fresh.getContext("2d").drawImage(video, -left, -top);
        return fresh.toDataURL() === piece.toDataURL();
    })"""
    with phone_page(browser, files[0]) as page:
        network, _ = page.locator("#film .piece canvas").all()  # and the answers, but no chart
        assert network.bounding_box()["width"] > 340
        seen = set()
        for frame in (0, 7, 19):
            page.fill("#scrub", str(frame))
            settle(page)
            page.wait_for_function(is_copied)
            seen.add((network.evaluate("piece => piece.toDataURL()"), page.inner_text("#film .pieces p")))
        images, words = map(set, zip(*seen, strict=True))
        assert len(images) == 3
        assert any("▼ step" in text for text in words)


@pytest.mark.parametrize(
    "options",
    [{}, {"at": [0, "last"], "panels": "none"}, {"main": "map"}, {"main": "answers", "text": "large"}],
)
def test_the_pieces_hold_all_that_lies_between_the_header_and_the_small_print(learner, options):
    scene = TrainingScene([learner], parse_options(**options))
    pixels = iio.imread(pictures.still(scene, scene.end))
    is_inked = (pixels != pixels[0, 0]).any(axis=2)
    areas = pictures.pieces(scene)
    for left, top, width, height in areas:
        is_inked[top : top + height, left : left + width] = False
    assert not is_inked[min(area[1] for area in areas) : max(area[1] + area[3] for area in areas)].any()


def test_a_drag_lets_each_seek_finish_and_ends_on_its_last_frame(page):
    page.fill("#scrub", "0")
    settle(page)
    drag = """() => [3, 6, 9, 12].map(n => {
        scrub.value = n;
        scrub.dispatchEvent(new Event("input"));
        return Math.floor(video.currentTime * 10);
    })"""
    assert page.evaluate(drag) == [3, 3, 3, 3]
    settle(page)
    assert int(page.evaluate("video.currentTime * 10")) == 12


def test_keys_leave_a_film_that_is_out_of_sight(visit, troubled):
    page = visit(troubled)
    page.set_viewport_size({"width": 1200, "height": 300})
    page.keyboard.press("ArrowLeft")  # the film is still below
    assert step(page) == 100
    page.focus("#scrub")
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#scrub")).not_to_be_focused()
    page.keyboard.press("Home")
    page.wait_for_function("() => scrollY === 0")
    assert step(page) == 100


def test_back_returns_to_the_readers_place_and_frame(visit, files):
    page = visit(files[0])
    page.fill("#scrub", "5")
    link = page.locator("#milestones a >> text=step 80")
    link.evaluate("link => link.scrollIntoView()")
    place, before = page.evaluate("scrollY"), step(page)
    link.click()
    assert step(page) == 80
    assert page.evaluate("scrollY") < place - 300
    page.go_back()
    page.wait_for_function("place => scrollY === place", arg=place)
    assert step(page) == before


def test_charts_count_epochs_as_the_film_does(visit, troubled):
    page = visit(troubled)
    assert set(page.locator(".unit").all_text_contents()) == {"epoch"}
    tick = page.locator(".plot.live").first.locator(".across", has_text=re.compile("^10$"))
    assert tick.get_attribute("style") == "left:80.00%"  # step 80 of 100


def test_events_at_one_step_have_a_line_each(visit, tmp_path):
    outputs = np.ones((4, 2, 2))
    outputs[0] = outputs[2, 0, 1] = 0
    tables = probe_tables([0, 10, 20, 30], np.full((2, 3), 0.5), np.ones((2, 2)), outputs)
    run = drifting(tmp_path / "run.npz", (3, 2), snapshots=4, tables=tables, probe=ProbeInfo("bits"))
    page = visit(report(run, tmp_path / "run.html", **QUICK | {"duration": 0.2}).paths[0])
    first, lasting = page.locator("#milestones li", has_text="first time").locator("p").all_inner_texts()
    assert first.splitlines() == [
        "all 2 training answers right for the first time",
        "Some are wrong again at step 20.",
    ]
    assert lasting.startswith("bit 0 right in all training answers from here on\nTrue at all 3")


def sheets(page, folder):
    """The page as it prints, in pixels."""
    if shutil.which("pdftoppm") is None:
        pytest.skip("pdftoppm is not on PATH")
    page.pdf(path=folder / "page.pdf", format="A4")
    subprocess.run(["pdftoppm", "-r", "30", "-png", "page.pdf", "sheet"], cwd=folder, check=True)
    return [iio.imread(file).astype(int) for file in sorted(folder.glob("sheet*.png"))]


def test_printed_from_a_phone_no_sheet_is_empty(browser, files, tmp_path):
    with phone_page(browser, files[0]) as page:
        printed = sheets(page, tmp_path)
    assert len(printed) <= 4
    inked = [(sheet < 230).any(axis=(1, 2)).mean() for sheet in printed]
    assert min(inked[:-1]) > 0.4


def test_logged_images_print_in_their_own_colours(visit, tmp_path):
    orange = np.zeros((1, 3, 8, 8), np.float32)
    orange[:, 0], orange[:, 1] = 1, 0.8
    with netviz.Recorder(lambda: [np.ones((2, 3)), np.ones(3)], path=tmp_path / "run.npz") as recorder:
        recorder.log(loss=1, sample=netviz.Images(orange))
        recorder.step()
    path = report(tmp_path / "run.npz", tmp_path / "run.html", main="sample", **QUICK | {"duration": 0.2})
    first = sheets(visit(path.paths[0]), tmp_path)[0]
    film = first[: len(first) // 3]
    assert (np.abs(film - [255, 204, 0]).max(axis=2) < 30).mean() > 0.03
    assert np.median(film) > 240
