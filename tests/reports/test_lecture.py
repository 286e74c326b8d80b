"""Choosing a deck's slides, and putting a lecture together from several runs."""

import re
import shlex
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from pptx import Presentation

import netviz
from netviz.cli.main import main
from netviz.reports import pictures
from tests.chains import recorded_task
from tests.pictures import QUICK, faults

MANUAL = Path(__file__).parents[2] / "docs" / "slides.md"


@pytest.fixture(scope="module")
def xor(tmp_path_factory):
    return recorded_task(tmp_path_factory.mktemp("runs") / "xor.npz", task="xor")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def titles(path):
    return [slide.shapes.title.text for slide in Presentation(path).slides]


def parts(path):
    with ZipFile(path) as deck:
        assert len(set(deck.namelist())) == len(deck.namelist())
        return {name: deck.read(name) for name in deck.namelist()}


def test_a_report_has_the_chosen_slides_in_order_and_draws_no_others(xor, monkeypatch):
    for unwanted in ("film", "early_and_late"):
        monkeypatch.delattr(pictures, unwanted)
    netviz.report(xor, "a.pptx", slides=["verdict", "curves"], **QUICK)
    verdict, curves = titles("a.pptx")
    assert verdict == "Verdict" and curves.startswith("The curves")
    assert re.search(
        '--slides "?verdict,curves', Presentation("a.pptx").slides[0].notes_slide.notes_text_frame.text
    )


def test_a_slide_with_nothing_to_show_is_left_out_with_a_remark(xor, capsys):
    netviz.report(xor, "a.pptx", slides="findings, verdict", **QUICK)
    assert titles("a.pptx") == ["Verdict"] and "nothing to show for findings" in capsys.readouterr().err


def test_an_explanation_is_chosen_by_acts_and_by_pages(xor):
    netviz.explain(xor, "a.pptx", slides="update,answer,forward", size="320x180")
    assert titles("a.pptx") == [
        "All weights move together",
        "The answer",
        "hidden: one matrix product",
        "output: one matrix product",
    ]


@pytest.mark.parametrize(
    ("write", "output", "options", "message"),
    [
        (
            "report",
            "a.pptx",
            {"slides": "film,flim"},
            "'flim'. Choose from film, early-late, curves, findings",
        ),
        ("report", "a.pptx", {"slides": []}, "names no slide"),
        ("report", "a.pptx", {"slides": "findings"}, "no new slide"),
        ("report", "a.html", {"slides": "film"}, "is for a deck"),
        ("explain", "a.pptx", {"slides": 3}, "'3'. Choose from forward, backward, .* loss, chain-rule"),
        ("explain", "a.pptx", {"slides": "loss", "input": "0,1"}, "forward, matrices, answer. No backward"),
        ("explain", "a.pptx", {"slides": "loss", "page": 1}, "not both"),
    ],
)
def test_a_bad_choice_is_named_and_nothing_is_written(xor, write, output, options, message):
    with pytest.raises(netviz.NetvizError, match=message):
        getattr(netviz, write)(xor, output, **options)
    assert list(Path().iterdir()) == []


def test_adding_to_a_deck_loses_nothing_of_it(xor):
    netviz.report(xor, "first.pptx", slides="film,verdict", video=True, **QUICK)
    deck = Presentation("first.pptx")
    own = deck.slides.add_slide(deck.slide_layouts[1])
    own.shapes.title.text, own.notes_slide.notes_text_frame.text = "Questions", "Ask them."
    own.shapes.add_picture(BytesIO(netviz.figure(xor)._repr_mimebundle_()["image/png"]), 0, 0)
    deck.save("first.pptx")
    netviz.explain(xor, "second.pptx", slides="answer", template="first.pptx", video=True, **QUICK)

    before, after = parts("first.pptx"), parts("second.pptx")
    lists = {"[Content_Types].xml", "ppt/presentation.xml", "ppt/_rels/presentation.xml.rels"}
    assert {name for name in before if after.get(name) != before[name]} <= lists
    assert titles("second.pptx") == [*titles("first.pptx"), "The answer"]
    assert sum(name.endswith(".mp4") for name in after) == 2


def test_added_titles_are_no_larger_than_the_decks_own(xor):
    netviz.report(xor, "first.pptx", slides="verdict", **QUICK)
    netviz.explain(xor, "second.pptx", slides="matrices", template="first.pptx", **QUICK)
    assert Presentation("second.pptx").slides[1].shapes.title.element.xpath(".//@sz") == []


def test_the_manuals_lecture_can_be_made_as_written():
    [commands] = re.findall(r"## A lecture.*?```sh\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    for line in commands.splitlines():
        quickly = " --steps 20" if line.startswith("netviz record") else " --size 320x180 --duration 0.2"
        result = CliRunner().invoke(main, shlex.split(line + quickly)[1:])
        assert result.exit_code == 0, result.output
    found = titles("lecture.pptx")
    assert len(found) == 6 and found[:3] == titles("part2.pptx") and found[-1] == "The answer"


@pytest.mark.parametrize("task", ["conv", "reverse"])
def test_a_lesson_in_large_text_fits_under_a_templates_title(task, monkeypatch):
    scenes, still = [], pictures.still
    monkeypatch.setattr(
        "netviz.reports.decks.explanation.still", lambda scene, t: scenes.append(scene) or still(scene, t)
    )
    Presentation().save("faculty.pptx")
    netviz.explain(
        recorded_task(Path("run.npz"), task=task, steps=2), "a.pptx", template="faculty.pptx", text="large"
    )
    assert [faults(scene.canvas.figure, 22) for scene in scenes] == [[], [], []]
