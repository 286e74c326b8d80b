import ast
import gettext
import re
import shutil
import subprocess
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.pofile import read_po
from jinja2 import Environment, nodes
from matplotlib import font_manager
from pptx import Presentation

import netviz
from netviz.basics.messages import LOCALES
from netviz.drawing import fonts
from netviz.options import CHOICES
from tests.chains import recorded_task
from tests.pictures import QUICK, faults, texts, words

PACKAGE = Path(netviz.__file__).parent
needs_a_font = pytest.mark.skipif(not fonts.chinese_family(), reason="no Chinese font is installed")
# Symbols, and names that Chinese texts write in Latin letters too.
KEPT = {"sigmoid", "tanh", "relu", "softmax", "sne", "nan", "xor", "and", "adam", "gpu", "netviz", "logit"}


def messages():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("tr", "translatable", "tr_count"):
                yield node.args[0].value
    for file in PACKAGE.rglob("*.html"):
        for call in Environment().parse(file.read_text("utf-8")).find_all(nodes.Call):
            if getattr(call.node, "name", "") == "tr":
                yield call.args[0].value


def placeholders(text):
    return {(name, style) for _, name, style, _ in Formatter().parse(text) if name}


@pytest.mark.parametrize("lang", CHOICES["lang"][1:])
def test_every_message_is_translated_with_its_placeholders_and_compiled(lang):
    with (LOCALES / lang / "LC_MESSAGES/netviz.po").open("rb") as file:
        entries = [entry for entry in read_po(file) if entry.id]
    compiled = gettext.translation("netviz", LOCALES, [lang])
    assert {entry.id[0] if entry.pluralizable else entry.id for entry in entries} == set(messages())
    for entry in entries:
        source, text = (entry.id[-1], entry.string[-1]) if entry.pluralizable else (entry.id, entry.string)
        assert text and not entry.fuzzy and placeholders(text) == placeholders(source), source
        assert text == (compiled.ngettext(*entry.id, 5) if entry.pluralizable else compiled.gettext(source))


def latin(text):
    return {word.lower() for word in re.findall("[A-Za-z]{3,}", text)} - KEPT


@needs_a_font
@pytest.mark.parametrize("task", ["adder", "and", "multi-perceptron", "line", "moons", "blobs", "digits"])
def test_a_built_in_task_has_no_english_word_and_nothing_overlaps(tmp_path, task):
    run = recorded_task(tmp_path / "run.npz", task=task, steps=30)
    english = words(netviz.figure(run))
    for text, least in (("normal", 14), ("large", 22)):
        figure = netviz.figure(run, lang="zh", text=text)
        assert latin(" ".join(words(figure))) == set() and not faults(figure, least)
    assert words(netviz.figure(run)) == english


@pytest.fixture(scope="module")
def xor(tmp_path_factory):
    return recorded_task(tmp_path_factory.mktemp("runs") / "xor.npz", task="xor")


@needs_a_font
def test_the_glyphs_are_chinese_forms_and_none_is_a_box(xor):
    figure = netviz.figure(xor, lang="zh")
    assert all(term in " ".join(words(figure)) for term in ("权重", "偏置", "损失", "准确率"))
    for text in texts(figure):
        family = text.get_fontfamily()[-2]
        face = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
        assert face.family_name in fonts.CHINESE
    netviz.render(xor, xor.path.with_suffix(".gif"), lang="zh", **QUICK)  # a missing glyph would warn


@needs_a_font
def test_decks_and_pages_are_chinese(xor, tmp_path):
    [deck] = netviz.explain(xor, tmp_path / "a.pptx", lang="zh", size="640x360").paths
    report, page = netviz.report(xor, [tmp_path / "b.pptx", tmp_path / "b.html"], lang="zh", **QUICK).paths
    for slide in [*Presentation(deck).slides, *Presentation(report).slides]:
        notes = slide.notes_slide.notes_text_frame.text.partition("重新生成")[0]
        assert latin(" ".join([*slide.element.xpath(".//a:t/text() | .//@descr"), notes])) == set()
        assert set(slide.element.xpath(".//a:rPr/@lang")) == {"zh-CN"}
    assert '<html lang="zh-CN">' in page.read_text("utf-8")


@needs_a_font
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")
def test_a_pdf_embeds_its_chinese_font_soundly(xor, tmp_path):
    [pdf] = netviz.explain(xor, tmp_path / "a.pdf", lang="zh", act="backward").paths
    drawn = subprocess.run(["pdftoppm", "-r", "10", pdf, tmp_path / "page"], capture_output=True)
    assert not drawn.stderr and len(list(tmp_path.glob("page*"))) == 3


def test_without_a_font_the_error_gives_the_command(xor, monkeypatch, tmp_path):
    monkeypatch.setattr(fonts, "chinese_family", lambda: None)
    monkeypatch.setattr(fonts.sys, "platform", "linux")
    with pytest.raises(netviz.NetvizError, match="sudo apt install fonts-noto-cjk"):
        netviz.render(xor, tmp_path / "a.png", lang="zh")
    assert not list(tmp_path.iterdir())
