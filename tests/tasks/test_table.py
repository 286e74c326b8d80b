import csv
import io
import re
import unicodedata
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pytest

from netviz import NetvizError
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import prepare
from netviz.tasks.table import table_task

HEADER = ["length", "région", "price", "species"]
ROWS = [
    [f"{row % 3 - 1 + row / 50:.2f}", ["Nord", "Île", "Süd"][row // 8], str(650 + 170 * row), kind]
    for row, kind in enumerate(["setosa", "rosé", "blue flag"] * 8)
]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def changed(column, change, **dialect):
    rows = [[*row[:column], change(row[column]), *row[column + 1 :]] for row in ROWS]
    return written([HEADER, *rows], **dialect)


def summed(rows, label, divisor=1):
    length, price = (sum(float(row[column]) for row in rows) / divisor for column in (0, 2))
    return [f"{length:.2f}", label, f"{price:.0f}", label]


def european(text):
    return text.replace(",", ";").replace(".", ",")


CLEAN = written([HEADER, *ROWS])
SAVED = {
    "semicolons and decimal commas": european(CLEAN),
    "european thousands": re.sub(r";(\d)(\d{3});", r";\1.\2;", european(CLEAN)),
    "quoted decimal commas": changed(0, lambda cell: cell.replace(".", ",")),
    "thousands and currency": changed(2, lambda cell: f"${int(cell):,}"),
    "negatives in brackets": changed(0, lambda cell: f"({cell[1:]})" if "-" in cell else cell),
    "a typographic minus": CLEAN.replace("-", "−"),
    "tabs": written([HEADER, *ROWS], delimiter="\t"),
    "spaces between": written([HEADER, *ROWS], delimiter=" "),
    "all quoted": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n", 5),
    "a title": "Species\nMeasured in May, by hand\n\n" + CLEAN,
    "a title, semicolons": "Species;;;\n" + european(CLEAN),
    "excel's separator line": "sep=;\n" + european(CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "a repeated header": written([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "another letter case": CLEAN.replace("species", "SPECIES").replace("rosé", "ROSÉ", 2),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "row numbers": written([["", "Id", *HEADER], *([n, n + 1, *row] for n, row in enumerate(ROWS))]),
    "row numbers in any language": written(
        [["序号", *HEADER], *([n + 1, *row] for n, row in enumerate(ROWS))]
    ),
    "shuffled pupil numbers": written(
        [["Nº", *HEADER], *([2024001 + 7 * n % 25, *row] for n, row in enumerate(ROWS))]
    ),
    "a total": written([HEADER, *ROWS, ["Σ", "", sum(int(row[2]) for row in ROWS), ""]]),
    "a total on top, with every cell filled": written([HEADER, summed(ROWS, "all"), *ROWS]),
    "a total and a mean": written([HEADER, *ROWS, summed(ROWS, "Summe"), summed(ROWS, "Mittel", 24)]),
    "subtotals": written(
        [
            HEADER,
            *(row for n in (0, 8, 16) for row in (*ROWS[n : n + 8], summed(ROWS[n : n + 8], "小计"))),
            summed(ROWS, "合计"),
        ]
    ),
    "a footnote": CLEAN + "Source: survey of 2024\n",
    "a column of remarks": written([[*HEADER, "note"], *([*row, f"pot {n}"] for n, row in enumerate(ROWS))]),
}


@pytest.fixture
def table(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def test_text_is_encoded_and_names_reach_the_neurons(table):
    task = table_task(table(CLEAN), "species")
    assert task.kind == "classes" and task.output_names == ("blue flag", "rosé", "setosa")
    assert task.input_names == ("length", "région=Nord", "région=Süd", "région=Île", "price")
    assert task.inputs[9].tolist() == [-0.82, 0, 0, 1, 2180] and task.targets[9] == 2


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(table, form):
    clean, saved = (table_task(table(text), "species") for text in (CLEAN, SAVED[form]))
    np.testing.assert_array_equal(saved.inputs, clean.inputs)
    np.testing.assert_array_equal(saved.targets, clean.targets)
    assert saved.input_names == clean.input_names


def test_the_column_decides_between_classes_and_values(table):
    assert table_task(table(CLEAN), "price").kind == "values"
    task = table_task(table(changed(3, lambda cell: len(cell))), "species")
    assert task.kind == "classes" and task.output_names == ("4", "6", "9")


def test_scaling_comes_from_the_training_rows_alone(table):
    training = prepare(RecordOptions(data=table(CLEAN), target="price", holdout=0.25))
    prices = np.array([float(row[2]) for row in ROWS])[training.rows]
    assert training.task.labels["target_scaling"] == [pytest.approx((prices.mean(), prices.std()))]
    np.testing.assert_allclose(training.task.inputs[training.rows].mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(training.task.inputs[training.rows].std(axis=0), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",820,", ",about 820,"), "row 3, column 'price': 'about 820' is not a number"),
        (CLEAN.replace(",820,", ",inf,"), "row 3, column 'price': 'inf' is not a number"),
        (CLEAN.replace(",820,", ",8,20,"), "row 3 has 5 cells"),
        (CLEAN.replace(",820,", ',"820,'), "row 3: unexpected end of data"),
        ("price;species\n950;a\n1.250;b\n", "row 3, column 'price': '1.250' could be 1.25 or 1250"),
        (CLEAN.replace("species", "kind"), "no column 'species'. Row 1 has 'length', 'région'"),
        (CLEAN.replace("price", "species"), "columns 3 and 4 are both called"),
        (changed(3, lambda cell: "setosa"), "only one value"),
        ("species\na\nb\n", "no column to predict 'species' from"),
        (written([HEADER]), "no rows below its header"),
        ("\n\n", "is empty"),
        ("\0\0\0", "no column 'species'"),
    ],
    ids=range(12),
)
def test_a_bad_table_names_the_cause_and_place(table, text, message):
    with pytest.raises(NetvizError, match=re.escape(message)):
        table_task(table(text), "species")


@pytest.mark.parametrize("word", ["", "n/a", "无", "unbekannt", "нет данных", "—", "#DIV/0!"])
def test_gaps_are_named_and_filled_from_the_training_rows(table, word):
    path = table(changed(2, lambda cell: word if int(cell) % 3 == 0 else cell))
    training = prepare(RecordOptions(data=path, target="species", holdout=0.25))
    prices = np.array([float(row[2]) for row in ROWS])
    gaps = prices % 3 == 0
    assert any("8 in 'price'" in note for note in training.task.notes)
    assert training.task.labels["input_scaling"][-1][0] == pytest.approx(
        prices[~gaps & ~training.held_out].mean()
    )
    assert len(training.task.inputs) == 24 and not training.task.inputs[gaps, -1].any()


def test_what_is_left_out_is_named(table):
    text = (
        SAVED["row numbers in any language"].replace(",rosé\n", ",\n", 1) + f"合计,,,{summed(ROWS, '')[2]},\n"
    )
    assert table_task(table(text), "species").notes[:3] == (
        "Left out 1 row of totals or means: row 26.",
        "Left out the column '序号': it numbers the rows (if it is an input, give `keep='序号'`).",
        "Left out 1 row without a value for 'species': row 3.",
    )


def test_ordinary_rows_and_columns_are_never_taken_for_totals_or_row_numbers(table):
    for seed in range(150):
        random = np.random.default_rng(seed)
        rows, columns = random.integers(12, 80), random.integers(2, 5)
        values = [
            random.integers(0, 4, (rows, columns)),
            random.integers(1, 1000, (rows, columns)),
            random.lognormal(3, 1, (rows, columns)).round(1),
        ][seed % 3]
        task = table_task(table(written([list("abcd")[:columns], *values.tolist()])), "a")
        assert task.inputs.shape == (rows, columns - 1), (seed, task.notes)


NOISE = np.random.default_rng(0).normal(30, 5, (40, 3)).round(1)


@pytest.mark.parametrize(("name", "first"), [("age", 2), ("hour", 0), ("Platz", 1)])
def test_consecutive_numbers_under_another_name_get_a_question(table, name, first):
    path = table(written([[name, "a", "y"], *([first + n, *row[:2]] for n, row in enumerate(NOISE))]))
    with pytest.raises(NetvizError, match=f"`ignore='{name}'`.*`keep='{name}'`"):
        table_task(path, "y")
    assert table_task(path, "y", keep=[name]).input_names == (name, "a")
    assert table_task(path, "y", ignore=[name]).input_names == ("a",)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_name_alone_makes_no_row_number(table, scale):
    path = table(written([["NO", "index", "y"], *(scale * NOISE).round(1).tolist()]))
    assert table_task(path, "y").input_names == ("NO", "index")


@pytest.mark.parametrize("named", [False, True])
def test_a_last_row_that_happens_to_be_the_sum_is_data(table, named):
    rows = [[f"dish {n}" if named else n / 2, NOISE[n, 0], 100 * 2**n] for n in range(14)]
    assert len(table_task(table(written([["what", "warmth", "cells"], *rows])), "cells").inputs) == 14


def test_a_named_row_near_the_mean_is_data(table):
    for seed in range(100):
        values = np.random.default_rng(seed).normal(60, 9, (30, 2 + seed % 3)).round(1).tolist()
        rows = [[f"pupil {n}", *row] for n, row in enumerate(values)]
        assert len(table_task(table(written([list("nabcd")[: len(rows[0])], *rows])), "a").inputs) == 30


def test_a_total_of_every_column_needs_no_label(table):
    rows = [*NOISE.tolist(), NOISE.sum(axis=0).round(1).tolist()]
    assert len(table_task(table(written([["a", "b", "y"], *rows])), "y").inputs) == 40


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("block", ["mean std min max", "min max mean", "median sum var", "mean"])
def test_a_block_of_statistics_is_left_out(table, block, named):
    rows = [[f"pupil {n}" if named else "ab"[n % 2], *row] for n, row in enumerate(NOISE)]
    rows += [[name, *getattr(np, name)(NOISE, axis=0).round(2)] for name in block.split()]
    task = table_task(table(written([["who", "a", "b", "y"], *rows])), "y")
    assert task.targets.ravel().tolist() == NOISE[:, 2].tolist()


@pytest.mark.parametrize(
    ("texts", "classes"),
    [
        ("0 1 2 0 1 0 0 3+", "0 1 2 3+"),
        ("AA Aa aa", "AA Aa aa"),
        ("AaBb AABB aabb", "AABB AaBb aabb"),
        ("M f F m", "f M"),
        ("10-14 10-39 40-49", "10-14 10-39 40-49"),
    ],
)
def test_what_is_one_category_and_what_two(table, texts, classes):
    rows = zip(NOISE[:, 0], texts.split() * 20, strict=False)
    assert table_task(table(written([["a", "y"], *rows])), "y").output_names == tuple(classes.split())


def test_years_and_the_only_axis_of_a_series_are_inputs(table):
    series = written([["day", "sales"], *([n, n * n / 7] for n in range(1, 30))])
    years = written([["year", "rain", "crop"], *([1990 + n, n % 4, n / 3] for n in range(30))])
    assert table_task(table(series), "sales").input_names == ("day",)
    assert table_task(table(years), "crop").input_names == ("year", "rain")


DAYS = [date(2024, 2, 20) + timedelta(n) for n in range(24)]


def dated(form, days=DAYS):
    return written(
        [["when", *HEADER], *([form.format(day), *row] for day, row in zip(days, ROWS, strict=False))]
    )


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "{0.year}年{0.month}月{0.day}日",
        "{:%d.%m.%Y}",
        "{:%m/%d/%y}",
        "{:%d/%m/%Y}",
        "{:%Y%m%d}",
        "{:%d %b %Y}",
        "{:%B %d, %Y}",
        "{}T00:00:00Z",
        "{} 12:00 AM",
        "{:%a, %d %b %Y} 02:00 +0200",
        "{:%d-%b-%y}",
        "{0.year}. {0.month}. {0.day}.",
    ],
)
def test_dates_are_days(table, form):
    task = table_task(table(dated(form)), "species")
    assert task.input_names[0] == "when" and task.inputs[:, 0].tolist() == list(range(24))
    assert "Read 'when' as days since 2024-02-20." in task.notes


def test_years_of_two_digits_run_on_across_2000(table):
    days = [date(1999, 12, 20) + timedelta(n) for n in range(24)]
    task = table_task(table(dated("{:%d/%m/%y}", days)), "species")
    assert task.inputs[:, 0].tolist() == list(range(24))
    assert "Read 'when' as days since 1999-12-20." in task.notes


def test_a_24_hour_time_may_say_pm_too(table):
    assert table_task(table(dated("{} 18:00:00 pm")), "species").inputs[:2, 0].tolist() == [0.75, 1.75]


def test_dates_that_read_both_ways_are_refused(table):
    path = table(dated("{:%d/%m/%Y}", [date(2024, 3, n) for n in range(1, 13)]))
    with pytest.raises(
        NetvizError, match="row 2, column 'when': '01/03/2024' could be 2024-03-01 or 2024-01-03"
    ):
        table_task(path, "species")
    assert table_task(path, "species", ignore=["when"]).input_names[0] == "length"


def test_columns_are_ignored_by_name(table):
    assert table_task(table(CLEAN), "species", ignore=["RÉGION,price"]).input_names == ("length",)
    for name, message in (("colour", "no column 'colour'"), ("species", "which is the target")):
        with pytest.raises(NetvizError, match=message):
            table_task(table(CLEAN), "species", ignore=[name])


CHINESE = (
    CLEAN.replace("région", "地区").replace("Île", "海岛").replace("Süd", "南方").replace("rosé", "玫瑰")
)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(CHINESE, "gbk"), (CHINESE, "utf-16"), (CLEAN, "cp1252"), (CLEAN, "utf-8-sig")],
    ids=range(4),
)
def test_other_encodings_give_the_same_task(table, text, encoding):
    clean, saved = (table_task(table(text, own), "species") for own in ("utf-8", encoding))
    assert (saved.input_names, saved.output_names) == (clean.input_names, clean.output_names)


def test_utf8_is_read_where_its_first_accent_comes_late(table):
    task = table_task(
        table("x,species\n" + "1.5,plain\n2.5,other\n" * 20_000 + "3.5,rosé île süd été\n"), "species"
    )
    assert task.output_names[-1] == "rosé île süd été"


def test_an_encoding_can_be_given_and_a_wrong_one_is_named(table):
    path = table(CLEAN, "mac-roman")
    assert "rosé" in table_task(path, "species", encoding="mac-roman").output_names
    for wrong in ("utf-8", "nonsense"):
        with pytest.raises(NetvizError, match=f"Cannot read .* as {wrong} .* Give its encoding"):
            table_task(path, "species", encoding=wrong)


def test_a_workbook_gives_the_same_task_as_its_csv(table, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Plants")
    for row in [["Survey"], [], ["when", *HEADER]]:
        sheet.append(row)
    for day, (length, region, price, kind) in zip(DAYS, ROWS, strict=True):
        sheet.append([datetime(day.year, day.month, day.day), float(length), region, int(price), kind])
    for first in (4, 12, 20):
        sheet.merge_cells(f"C{first}:C{first + 7}")
    book.save(tmp_path / "table.xlsx")
    clean, saved = table_task(table(dated("{}")), "species"), table_task(tmp_path / "table.xlsx", "species")
    np.testing.assert_array_equal(saved.inputs, clean.inputs)
    assert saved.notes == ("Read the worksheet 'Plants'.", *clean.notes)


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "is no Excel workbook"), ("a.xls", "Save it as .xlsx")]
)
def test_other_spreadsheets_are_refused_by_name(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN, "utf-8")
    with pytest.raises(NetvizError, match=message):
        table_task(tmp_path / name, "species")
