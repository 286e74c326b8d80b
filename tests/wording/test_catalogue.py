"""With a catalogue that hides every message, no English is left in a picture, a page or a deck."""

import ast
import html
import re
from gettext import NullTranslations
from pathlib import Path

import numpy as np
import pytest
from pptx import Presentation

import netviz
from netviz.analysis.explanation import explanation
from netviz.basics.messages import catalogue
from netviz.drawing.explain.scene import ExplanationScene
from netviz.options import parse_options
from tests.chains import recorded_task
from tests.drawing.test_truthfulness import sampled
from tests.pictures import words
from tests.runs import dense, drifting


class Hidden(NullTranslations):
    """Every letter outside a placeholder becomes a digit."""

    def gettext(self, message):
        if message == "en-GB":  # a tag, which nobody reads
            return message
        return re.sub(r"(\{.*?\})|[A-Za-z]", lambda match: match[1] or "0", message)

    def ngettext(self, one, many, count):
        return self.gettext(many)


@pytest.fixture
def hidden():
    token = catalogue.set(Hidden())
    yield
    catalogue.reset(token)


def english(texts, run):
    """Words that are neither symbols nor recorded in the run."""
    own = (
        repr(run.header).lower()
        + run.path.name
        + " nan relu softmax tanh netviz report html pptx size duration"
    )
    return {
        word for word in re.findall("[A-Za-z]{3,}", " ".join(texts)) if word.lower() not in own_words(own)
    }


def own_words(text):
    """Those of the header's values, and not of its fields' names."""
    values = " ".join(re.findall(r"'([^']*)'", text)) + text.rpartition(")")[2]
    return set(re.findall("[a-z]+", values)) - {"loss", "accuracy", "steps", "probe", "bits", "labels"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    tasks = [
        recorded_task(folder / f"{task}.npz", task=task, steps=60, holdout=0.2 * (task != "xor"))
        for task in ("adder", "xor", "blobs", "wave")
    ]
    broken = dense(folder / "broken.npz", [np.multiply.outer([0.5, np.nan], np.ones((3, 3)))])
    return [*tasks, broken, sampled(folder / "sampled.npz"), drifting(folder / "wide.npz", [40] * 12)]


def test_pictures(runs, hidden):
    for run in runs:
        for options in ({}, {"edges": "gradients"}, {"at": "0,last"}):
            assert english(words(netviz.figure(run, **options)), run) == set()


def test_explanations(runs, hidden):
    for run in runs[:4]:
        scene = ExplanationScene(explanation(run), parse_options(), range(7))
        assert (
            english(
                [text.get_text() for text in scene.canvas.figure.findobj(lambda a: hasattr(a, "get_text"))],
                run,
            )
            == set()
        )


def test_pages_and_decks(runs, hidden, tmp_path):
    for run in (runs[0], runs[3], runs[4], runs[5]):
        page, deck = netviz.report(
            run, [tmp_path / "a.html", tmp_path / "a.pptx"], size="320x180", duration=0.1
        ).paths
        text = re.sub(r"<(script|style|pre)\b.*?</\1>", "", page.read_text("utf-8"), flags=re.DOTALL)
        texts = [
            *re.findall(r'(?:title|alt|aria-label)="(.*?)"', text),
            re.sub("<.*?>", " ", text, flags=re.DOTALL),
        ]
        for slide in Presentation(deck).slides:
            texts += [
                *slide.element.xpath(".//a:t/text()"),
                *slide.element.xpath(".//@descr"),
                slide.notes_slide.notes_text_frame.text,
            ]
        # A metric, a setting or a command is named as it was recorded.
        recorded = {
            *re.findall(
                "[a-z]+",
                " ".join([*run.metrics, *run.header.config, run.header.command or "", run.path.stem]),
            )
        }
        assert english(map(html.unescape, texts), run) - recorded <= {"config", "command", "dev"}


def test_messages_are_whole_literals_that_gettext_can_extract():
    for file in Path(netviz.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            count = {"tr": 1, "translatable": 1, "tr_count": 2}.get(
                isinstance(node, ast.Call) and ast.unparse(node.func)
            )
            if count:
                assert all(isinstance(message, ast.Constant) for message in node.args[:count]), (
                    file,
                    node.lineno,
                )
