"""Workbooks, Parquet and gzip."""

import gzip
import io
import json
import zipfile
from datetime import date

import openpyxl
import psutil
import pyarrow
import pyarrow.parquet
import pytest

from evaltrail.core.errors import Invalid, TooLarge, Unavailable
from evaltrail.core.limits import MEGABYTE
from evaltrail.dataset.files import confined
from tests.dataset.test_files import CLEAN, FRENCH, pairs, read

TABLE = [("input", "expected_output"), *CLEAN]


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in dict(formats).items():
            sheet[cell].number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def parquet_that_fails_its_checksum():
    file, options = io.BytesIO(), {"write_page_checksum": True, "compression": "none"}
    pyarrow.parquet.write_table(pyarrow.table({"input": ["right"]}), file, **options)
    return file.getvalue().replace(b"right", b"wrong")


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        FRENCH.encode("cp1252"),
        f"```csv\n{FRENCH}```\n".encode(),
        workbook(Cases=TABLE),
        workbook(
            Notes=[["Read me"]], Cases=[[None, "A title"], [], *([None, *row] for row in TABLE)]
        ),
        parquet(input=[a for a, _ in CLEAN], expected_output=[b for _, b in CLEAN]),
    ],
    ids=range(5),
)
def test_each_format_gives_the_clean_files_items_gzipped_or_not(content, pack):
    assert pairs(pack(content)) == CLEAN


def test_a_workbooks_cells_become_the_text_they_stand_for():
    values = [8123, 0.25, 42.0, 0.1 + 0.2, True, date(2027, 1, 4), "=1+1", "a_x000D_b"]
    content = workbook({"A2": "00000", "A3": "0%"}, Cases=[["input"], *([v] for v in values)])
    assert [i for i, _ in pairs(content)] == [
        "08123",
        "25%",
        "42",
        "0.3",
        "TRUE",
        "2027-01-04",
        "=1+1",
        "a\rb",
    ]


def test_of_several_fitting_sheets_one_must_be_chosen():
    content = workbook(Train=TABLE, Test=[["input"], ["x"]])
    with pytest.raises(Invalid, match="Train, Test"):
        read(content)
    assert pairs(content, sheet="test") == pairs(content, sheet="2") == [("x", None)]


def test_parquets_values_keep_their_types():
    content = parquet(
        input=[{"b": 9007199254740993, "a": ["x"]}],
        expected_output=[float("nan")],
        day=[date(2027, 1, 4)],
    )
    ((item,), _) = read(content)
    assert (item.input, item.expected_output) == ('{"b":9007199254740993,"a":["x"]}', "")
    assert json.loads(item.metadata) == {"day": "2027-01-04"}


def test_parquet_with_thousands_of_chats_comes_in_whole():
    chats = [[{"role": "user", "content": f"Question {n} " * 20}] for n in range(3000)]
    items, _ = read(parquet(input=chats, n=range(3000)))
    assert [json.loads(item.input) for item in items] == chats
    assert [json.loads(item.metadata) for item in items] == [{"n": n} for n in range(3000)]


def test_a_file_is_not_blamed_when_its_reader_is_killed(tmp_path):
    (path := tmp_path / "file").write_bytes(parquet(input=range(100_000)))
    with path.open("rb") as file, confined.open_parquet(file) as table:
        (reader,) = (c for c in psutil.Process().children() if confined.__name__ in c.cmdline())
        reader.kill()
        with pytest.raises(Unavailable):
            list(table.rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(FRENCH.encode())[:-9], "gzip file is damaged"),
        (workbook(Cases=TABLE)[:-100], "xlsx"),
        (zipped("cases.csv", FRENCH), "xlsx"),
        (parquet(input=["x"])[:-9], "Parquet"),
        (parquet_that_fails_its_checksum(), "checksum"),
        # A list's element is said to be required, on which Arrow ends its process.
        (parquet(input=[["a"]]).replace(b"%\2\x18\7element", b"%\0\x18\7element"), "Parquet"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "save it as .xlsx"),
    ],
    ids=range(7),
)
def test_a_damaged_file_gets_a_message_with_the_cause(content, message):
    with pytest.raises(Invalid, match=message):
        read(content)


def test_a_small_file_that_unpacks_past_the_limit_is_refused():
    for content in (
        gzip.compress(bytes(MEGABYTE)) * 257,
        zipped("sheet.xml", bytes(257 * MEGABYTE)),
    ):
        with pytest.raises(TooLarge, match="once decompressed"):
            read(content)
