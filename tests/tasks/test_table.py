import csv
import io
import re
import unicodedata

import numpy as np
import pytest

from netviz import NetvizError
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import prepare
from netviz.tasks.tables.task import table_task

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


def test_rows_with_empty_cells_are_counted_aloud(table):
    task = table_task(table(CLEAN.replace(",820,", ",,").replace(",990,", ",n/a,")), "species")
    assert len(task.inputs) == 22
    assert "Left out 2 of 24 rows for empty cells (rows 3, 4)." in task.notes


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


def test_another_encoding_names_the_line_and_the_remedy(table):
    with pytest.raises(NetvizError, match=r"line 1, character 9 .* \"CSV UTF-8\""):
        table_task(table(CLEAN, "cp1252"), "species")
