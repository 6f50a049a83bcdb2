import math
import unicodedata
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.storage import tables
from wildtally.storage.tables import column_writer, read_table, write_table

COLUMNS = ("image", "x", "site")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expected=COLUMNS, **options)

    return read


def workbook(path, **rows_by_sheet):
    book = openpyxl.Workbook()
    for title, rows in rows_by_sheet.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "image,x,site\na.jpg,1.5,NA\nb.jpg,2,007\n",
        "\ufeffImage ; X ; Site\r\na.jpg;1,5;NA\r\nb.jpg;2;007",
        "Seals, 2024,,,\n\nimage,x,site,,\na.jpg,1.5,NA,,\n,,,,\nb.jpg,2.0,007\n\n",
        '"image"\t"x"\t"site"\r"a.jpg"\t"1,5"\t"NA"\r"b.jpg"\t"2"\t"007"\r',
        'sep=;\n"";"image";"x";"site"\n"1";"a.jpg";1,5;"NA"\n"2";"b.jpg";2;"007"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert table.rows[["image", "site"]].to_numpy().tolist() == [["a.jpg", "NA"], ["b.jpg", "007"]]
    assert table.numbers("x").tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1 234", "1\u00a0234,5", "12'345"], [1234, 1234.5, 12345]),
        (["1,234.5", "1.234,5", "−2"], [1234.5, 1234.5, -2]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "1e3"], [1.234, 1000]),
        (["NA", "#N/A", ""], [math.nan] * 3),
    ],
)
def test_numbers_that_can_mean_only_one_thing_are_read(read, cells, values):
    table = read("image;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert table.numbers("x").tolist() == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "whole"), [(["7", "1,234"], False), (["2,5", "1.234"], False), (["7", "1.000"], True)]
)
def test_a_number_that_could_be_thousands_is_refused_by_row(read, cells, whole):
    table = read("image;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    with pytest.raises(WildtallyError, match=r"row 3: x .* thousands or decimals"):
        table.numbers("x", whole_numbers=whole)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff,,\n", "is empty|should have"),
        ("image,x\né,1\n".encode("cp1252"), "not UTF-8"),
        ("image,x\na,1\n".encode("utf-16-le"), "not UTF-8"),
        ("image,x\na,1,5\n", "row 2: 3 cells under 2 columns"),
        ('image,site\na,"north\nb,south\n', "row 2: check its quotation marks"),
        ("image,x,X\n", "more than one column named 'x'"),
        ("photo,east\n", "names some of the columns image, x, site"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(WildtallyError, match=message):
        read(content)


def test_a_mapped_column_takes_the_place_of_its_namesake(read):
    theirs = unicodedata.normalize("NFD", "Localité")
    table = read(f"image,site,{theirs}\na,1,north\n", renames={"localité": "site"})
    assert table.rows["site"].tolist() == ["north"]


@pytest.mark.parametrize(("module", "limit"), [(tables, "MAX_ROWS"), (tables, "MAX_CELLS")])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(WildtallyError, match="more than"):
        read("image,x\n" + "a,1\n" * 9)


@given(
    st.lists(st.text("'=+-@a1,;\"\n é", min_size=1).filter(lambda t: t == t.strip()), min_size=1)
)
def test_text_comes_back_as_written_and_is_never_a_formula(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_table(path, pd.DataFrame({"image": names, "x": -1}))
    assert read_table(path, expected=COLUMNS).rows["image"].tolist() == names
    assert not pd.read_csv(path, dtype=str)["image"].str.match(r"[=+\-@]").any()

    with column_writer(by_column := path.with_name("columns.csv"), ["image", "x"]) as write:
        write([np.array(names, object), np.full(len(names), -1.0)])
        write([np.empty(0, object), np.empty(0)])
    assert pd.read_csv(by_column, dtype=str).equals(pd.read_csv(path, dtype=str))


def test_a_workbook_gives_its_table_whichever_sheet_it_is_on(tmp_path):
    path = workbook(
        tmp_path / "counts.xlsx",
        notes=[["image", "the name of the photo"]],
        data=[
            ["Seals"],
            [],
            ["Image", "X", "Site"],
            ["a.jpg", 0.1 + 0.2, datetime(2024, 5, 1), "?"],
        ],
    )
    assert read_table(path, expected=COLUMNS).rows.to_dict("index") == {
        4: {"image": "a.jpg", "x": "0.3", "site": "2024-05-01"}
    }


def test_a_second_table_in_a_workbook_is_not_passed_over(tmp_path):
    path = workbook(tmp_path / "counts.xlsx", north=[COLUMNS], south=[COLUMNS[:2]])
    with pytest.raises(WildtallyError, match="sheets north, south"):
        read_table(path, expected=COLUMNS)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "as an Excel"), ("a.xls", "save it as")])
def test_a_spreadsheet_that_cannot_be_read_says_so(tmp_path, name, message):
    (tmp_path / name).write_text("image,x\n")
    with pytest.raises(WildtallyError, match=message):
        read_table(tmp_path / name, expected=COLUMNS)
