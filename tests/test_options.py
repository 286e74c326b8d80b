import pytest

from netviz import NetvizError
from netviz.options import Options, parse_options


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("size", "1920X1080", (1920, 1080)),
        ("size", "4K", (3840, 2160)),
        ("size", (640, 480), (640, 480)),
        ("max_file_size", "2MB", 2_000_000),
        ("max_file_size", "1.5 mb", 1_500_000),
        ("max_file_size", "500k", 500_000),
        ("max_file_size", 1234, 1234),
        ("at", "0, 500,last", (0, 500, "last")),
        ("at", 0, (0,)),
        ("at", [5, "last"], (5, "last")),
        ("panels", "none", ()),
        ("panels", [], ()),
        ("background", "0B1E3A", "#0b1e3a"),
        ("background", "white", "#ffffff"),
        ("color_limit", "0.5", 0.5),
        ("fps", None, Options.fps),
    ],
)
def test_flags_and_python_values_are_read_alike(name, given, expected):
    assert getattr(parse_options(**{name: given}), name) == expected


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *(("size", size) for size in ("big", "0x0", "100000x100000", "4000x200", "1280x720x3", 720)),
        *(("fps", fps) for fps in (0, "nan", "inf", 1000)),
        ("duration", -1),
        ("theme", "blue"),
        ("color_limit", 0),
        ("max_units", 2.5),
        ("max_file_size", "lots"),
        ("max_file_size", ""),
        ("background", "#12"),
        ("at", "-1"),
        ("panels", "loss,,answers"),
        ("panels", [3]),
        ("main", ["loss"]),
    ],
)
def test_a_bad_option_is_named_with_its_value(name, given):
    with pytest.raises(NetvizError, match=f"`{name}` must be") as caught:
        parse_options(**{name: given})
    assert repr(given) in str(caught.value)


def test_endless_films_are_refused():
    with pytest.raises(NetvizError, match="limit is 100,000"):
        parse_options(fps=100, duration=5000)
