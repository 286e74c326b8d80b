import io
import shutil
import subprocess

import pytest
from PIL import Image
from pptx import Presentation
from torch import nn

from netviz.api.report import report
from netviz.errors import NetvizError
from tests.models import blobs, fitted
from tests.runs import drifting

QUICK = {"size": "640x360", "fps": 10, "duration": 0.5}


@pytest.fixture(scope="module")
def path(learner, tmp_path_factory):
    return report(learner, tmp_path_factory.mktemp("deck") / "talk.pptx", title="Adding", **QUICK).paths[0]


def test_four_wide_slides_with_titles_alt_text_and_notes(path):
    deck = Presentation(path)
    assert deck.slide_width * 9 == deck.slide_height * 16
    titles = [slide.shapes.title.text for slide in deck.slides]
    assert titles == ["Adding", "Early against late", "The curves: loss and accuracy", "Verdict"]
    for slide in deck.slides:
        assert len(slide.notes_slide.notes_text_frame.text) > 40
        (figure,) = (shape for shape in slide.shapes if not shape.has_text_frame)
        assert len(figure.element.xpath(".//@descr")[0]) > 20
        for shape in slide.shapes:
            assert 0 <= shape.left <= deck.slide_width - shape.width
            assert 0 <= shape.top <= deck.slide_height - shape.height


def test_the_film_is_a_looping_gif_behind_the_title(path):
    picture, title = Presentation(path).slides[0].shapes
    gif = Image.open(io.BytesIO(picture.image.blob))
    assert (gif.format, gif.info["loop"], gif.n_frames, title.text) == ("GIF", 0, 5, "Adding")


def test_the_verdict_is_an_editable_table(path):
    table = next(shape.table for shape in Presentation(path).slides[3].shapes if shape.has_table)
    assert [cell.text for cell in table.rows[3].cells] == [
        "Whole sums right",
        "100.0%\n255 of 255",
        "0.0%\n0 of 1",
    ]


@pytest.mark.skipif(not (shutil.which("soffice") and shutil.which("pdftotext")), reason="needs LibreOffice")
def test_libreoffice_opens_it(path, tmp_path):
    profile = f"-env:UserInstallation={tmp_path.as_uri()}/profile"
    convert = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", tmp_path, path]
    subprocess.run(convert, check=True, capture_output=True)
    pages = subprocess.check_output(["pdftotext", tmp_path / "talk.pdf", "-"], text=True).split("\f")[:-1]
    assert [page.split()[0] for page in pages] == ["Adding", "Early", "The", "Verdict"]


@pytest.fixture(scope="module")
def dead(tmp_path_factory):
    """A run whose second layer, the module 3, has only dead units."""
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(144, 8), nn.Tanh(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 5)
    )
    model[3].bias.data.fill_(-100)
    return fitted(tmp_path_factory.mktemp("dead") / "run.npz", model, *blobs())


def test_a_finding_s_slide_names_its_layers_as_the_pictures_do(dead, tmp_path):
    report(dead, tmp_path / "talk.pptx", slides="findings", **QUICK)
    slides = Presentation(tmp_path / "talk.pptx").slides
    texts = [shape.text for slide in slides for shape in slide.shapes if shape.has_text_frame]
    assert any(text.partition("\n")[0].endswith(" · layer 2") for text in texts), texts


def test_the_depth_panel_needs_no_key_to_the_lines_of_a_network(dead, tmp_path):
    report(dead, tmp_path / "talk.pptx", slides="film", main="depth", edges="outputs", **QUICK)
    [slide] = Presentation(tmp_path / "talk.pptx").slides
    assert "A column is a layer" not in slide.notes_slide.notes_text_frame.text


def test_names_stay_text(tmp_path, markup):
    run = drifting(tmp_path / "run.npz", metrics={markup: ([0, 10], [1, 2])}, title=markup + "\x07\uffff")
    deck = Presentation(report(run, tmp_path / "talk.pptx", **QUICK).paths[0])
    assert deck.slides[0].shapes.title.text.strip() == deck.core_properties.title.strip() == markup
    assert deck.slides[2].shapes.title.text.endswith(markup)
    assert markup in deck.slides[3].notes_slide.notes_text_frame.text


def test_an_existing_deck_is_moved_aside_but_only_for_a_finished_one(tmp_path):
    run, path = drifting(tmp_path / "run.npz", snapshots=1, metrics={}), tmp_path / "talk.pptx"
    path.write_text("edited")
    (tmp_path / "talk-1.pptx").write_text("older")
    with pytest.raises(NetvizError, match="No metric"):
        report(run, path, metrics="missing", **QUICK)
    assert path.read_text() == "edited"
    assert "talk-2.pptx" in str(report(run, path, **QUICK))
    assert [(tmp_path / f"talk-{n}.pptx").read_text() for n in (1, 2)] == ["older", "edited"]
    assert [slide.shapes.title.text for slide in Presentation(path).slides] == [
        "A network learning",
        "Verdict",
    ]
    assert len(list(tmp_path.iterdir())) == 4
