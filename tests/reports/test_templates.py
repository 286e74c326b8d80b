"""Decks of an explanation, decks in a user's template, and decks for the back row."""

import shutil
import subprocess
from io import BytesIO
from itertools import combinations
from zipfile import ZipFile

import pytest
from PIL import Image
from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.enum.shapes import MSO_SHAPE_TYPE

import netviz
from tests.chains import recorded_task
from tests.pictures import QUICK, mp4_frames


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return recorded_task(tmp_path_factory.mktemp("runs") / "chain.npz", task="chain")


@pytest.fixture
def faculty(tmp_path):
    """4:3, on navy, with a slide of its own."""
    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Welcome"
    deck.slide_master.background.fill.solid()
    deck.slide_master.background.fill.fore_color.rgb = RGBColor(11, 30, 58)
    deck.save(tmp_path / "faculty.pptx")
    return tmp_path / "faculty.pptx"


def corner(slide):
    [picture] = (shape for shape in slide.shapes if shape.shape_type == MSO_SHAPE_TYPE.PICTURE)
    return Image.open(BytesIO(picture.image.blob)).convert("RGB").getpixel((0, 0))


def test_an_explanation_has_a_slide_and_notes_for_each_page(chain, tmp_path):
    deck, pdf = netviz.explain(chain, [tmp_path / "a.pptx", tmp_path / "a.pdf"], at=0, size="640x360").paths
    slides = list(Presentation(deck).slides)
    assert len(slides) == 8 and b"/Count 8" in pdf.read_bytes()
    assert slides[5].shapes.title.text == "The chain rule for one weight"
    assert "∂E/∂w¹₁,₁ = 12 × 2 × 1 = 24" in slides[5].notes_slide.notes_text_frame.text


def test_slides_are_added_to_a_copy_of_the_template_in_its_size_and_colour(chain, faculty, tmp_path):
    before, size = faculty.read_bytes(), Presentation(faculty).slide_width
    explained = netviz.explain(chain, tmp_path / "a.pptx", template=faculty, size="640x360")
    reported = netviz.report(chain, tmp_path / "b.pptx", template=faculty, **QUICK)
    assert faculty.read_bytes() == before
    for deck in (Presentation(result.paths[0]) for result in (explained, reported)):
        own, *added = deck.slides
        assert own.shapes.title.text == "Welcome" and deck.slide_width == size
        assert {slide.slide_layout.name for slide in added} == {"Title Only"}
        assert corner(added[0]) == corner(added[1]) == (11, 30, 58)
        for slide in added:
            assert all(
                s.left + s.width <= size and s.top + s.height <= deck.slide_height for s in slide.shapes
            )
            for a, b in combinations(slide.shapes, 2):
                apart = a.top + a.height <= b.top + 2 or b.top + b.height <= a.top + 2
                assert apart or a.left + a.width <= b.left or b.left + b.width <= a.left


def test_a_potx_and_a_background_from_the_theme(chain, tmp_path):
    deck = Presentation()
    deck.slide_master.background.fill.solid()
    deck.slide_master.background.fill.fore_color.theme_color = MSO_THEME_COLOR.TEXT_2
    deck.save(saved := BytesIO())
    with ZipFile(saved) as source, ZipFile(tmp_path / "a.potx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"presentation.main", b"template.main"))
    [path] = netviz.explain(chain, tmp_path / "a.pptx", page=1, template=tmp_path / "a.potx").paths
    assert corner(Presentation(path).slides[0]) == (0x1F, 0x49, 0x7D)


def test_a_bad_template_is_named_and_nothing_is_written_or_lost(chain, faculty, tmp_path):
    (tmp_path / "notes.pptx").write_text("not a deck")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for output, template, message in (
        (faculty, faculty, "is the template, which is never changed"),
        (tmp_path / "a.pptx", tmp_path / "notes.pptx", "is no .pptx or .potx"),
        (tmp_path / "a.pptx", tmp_path / "absent.pptx", "Cannot read .*absent.pptx"),
        (tmp_path / "a.png", faculty, "is for a deck"),
    ):
        with pytest.raises(netviz.NetvizError, match=message):
            netviz.explain(chain, output, template=template)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_video_embeds_an_mp4_in_place_of_the_gif(chain, tmp_path):
    for write, more in ((netviz.report, {}), (netviz.explain, {"page": 2})):
        [path] = write(chain, tmp_path / f"{write.__name__}.pptx", video=True, **QUICK, **more).paths
        with ZipFile(path) as deck:
            [film] = (name for name in deck.namelist() if name.endswith((".mp4", ".gif")))
            assert film.endswith(".mp4") and len(mp4_frames(BytesIO(deck.read(film)))) == 10


@pytest.mark.parametrize("size", ["640x360", "480x360"])
def test_large_text_is_22_pixels_on_the_slides_too(chain, tmp_path, size):
    [path] = netviz.report(chain, tmp_path / "a.pptx", text="large", **QUICK | {"size": size}).paths
    deck = Presentation(path)
    assert deck.slide_width / deck.slide_height == pytest.approx(int(size[:3]) / 360)
    sizes = [int(size) for slide in deck.slides for size in slide.element.xpath(".//a:rPr/@sz")]
    assert min(sizes) / 100 * 96 / 72 >= 22


@pytest.mark.skipif(not (shutil.which("soffice") and shutil.which("pdftotext")), reason="needs LibreOffice")
def test_libreoffice_opens_a_templates_deck_with_films(chain, faculty, tmp_path):
    netviz.explain(chain, tmp_path / "a.pptx", template=faculty, act="backward", video=True, **QUICK)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "pdf", "a.pptx"], cwd=tmp_path, check=True
    )
    pages = subprocess.check_output(["pdftotext", tmp_path / "a.pdf", "-"], encoding="utf-8").split("\f")
    assert "Welcome" in pages[0] and "The chain rule for one weight" in pages[3]
