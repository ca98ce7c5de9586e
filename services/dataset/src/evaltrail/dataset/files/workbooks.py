"""Excel workbooks. Cells become the text that they stand for."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time
from functools import cache
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import EmptyCell
from openpyxl.utils.escape import unescape

from evaltrail.api.v1.dataset_pb2 import ImportOptions
from evaltrail.core.errors import Invalid, TooLarge
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, too_large
from evaltrail.core.outages import what_is_full
from evaltrail.dataset.files.grids import TOP_ROWS, Line, find_header, read_grid, with_content
from evaltrail.dataset.files.rows import HeaderScore, Table

_SHEET_ROWS_MAX = 1 << 20
_ELEMENTS_MAX = 2_000_000
_STRING_ELEMENTS_MAX = 10_000_000
_EXCEL_DIGITS = 15
# openpyxl has no error of its own for a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)

# They are about styles and extensions, which do not change a cell's value.
warnings.filterwarnings("ignore", module="openpyxl")


@contextmanager
def open_workbook(file: IO[bytes], options: ImportOptions, score: HeaderScore) -> Iterator[Table]:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > FILE_BYTES_MAX:
                raise too_large("the workbook, once decompressed,", FILE_BYTES_MAX)
            for member in archive.infolist():
                _check_elements(archive, member)
        with ExitStack() as opened:

            @cache
            def workbook(*, with_results: bool) -> Any:
                loaded = openpyxl.load_workbook(
                    file, read_only=True, data_only=with_results, keep_links=False
                )
                return opened.enter_context(closing(loaded))

            def lines_of(sheet: str) -> Iterator[Line]:
                lines = _lines(
                    workbook(with_results=True)[sheet], lambda: workbook(with_results=False)[sheet]
                )
                return opened.enter_context(closing(lines))

            sheet = _choose(workbook(with_results=True).worksheets, options, score, lines_of)
            table = read_grid("xlsx", lines_of(sheet), score, options.header)
            table.sheet = sheet
            yield table
    except _DAMAGE as error:
        if what_is_full(error):
            raise
        raise Invalid(f"the file cannot be read as an .xlsx workbook: {error}") from None


def _check_elements(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """openpyxl holds each XML element of a part at once, or in a sheet each one of a row."""
    most = _STRING_ELEMENTS_MAX if "strings" in member.filename.lower() else _ELEMENTS_MAX
    if member.file_size < 4 * most or not member.filename.endswith((".xml", ".rels")):
        return
    held = 0
    with archive.open(member) as part:
        while block := part.read(MEGABYTE):
            held = 0 if b"row>" in block else held + block.count(b"<") - block.count(b"</")
            if held > most:
                raise TooLarge(
                    f"{member.filename} in the workbook has more than {most:,} XML elements in"
                    " one place; save the sheet as CSV"
                )


def _choose(
    sheets: list[Any],
    options: ImportOptions,
    score: HeaderScore,
    lines_of: Callable[[str], Iterator[Line]],
) -> str:
    names: list[str] = [sheet.title for sheet in sheets]
    if options.sheet:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.casefold(): name for name in names}
        if options.sheet.casefold() not in known:
            raise Invalid(f'there is no sheet "{options.sheet}"; there are {", ".join(names)}')
        return known[options.sheet.casefold()]
    visible = (sheet.title for sheet in sheets if sheet.sheet_state == "visible")
    tops = {name: list(islice(with_content(lines_of(name)), TOP_ROWS)) for name in visible}
    filled = [name for name, top in tops.items() if top]
    fitting = [name for name in filled if not options.header or find_header(tops[name], score)]
    if len(fitting) > 1:
        raise Invalid(f'several sheets could be meant; set "sheet" to one of {", ".join(fitting)}')
    return (fitting or filled or names)[0]


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some writers state them wrongly, and rows would be lost.
    return enumerate(islice(sheet.iter_rows(), _SHEET_ROWS_MAX), 1)


def _lines(sheet: Any, with_formulas: Callable[[], Any]) -> Generator[Line, None, None]:
    formulas = None
    for number, cells in _cells(sheet):
        if any(
            cell.value is None and not isinstance(cell, EmptyCell) and cell.data_type == "n"
            for cell in cells
        ):
            # Libraries store text that starts with "=" as a formula with no result.
            formulas = formulas or _cells(with_formulas())
            written = next(row for at, row in formulas if at == number)
            cells = [
                other if cell.value is None else cell
                for cell, other in zip(cells, written, strict=True)
            ]
        yield number, list(map(_text, cells))


def _text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case str(text):
            return unescape(text).encode(errors="replace").decode()
        case bool(flag):
            return str(flag).upper()
        case int(number) | float(number):
            return _number(number, cell.number_format)
        case datetime() as moment:
            return (moment.date() if moment.time() == time() else moment).isoformat()
        case other:
            return str(getattr(other, "text", other))


def _number(number: float, number_format: str) -> str:
    if re.fullmatch(r"0(\.0+)?%", number_format):
        return f"{number * 100:.{_EXCEL_DIGITS}g}%"
    if re.fullmatch("0+", number_format) and number == int(number):  # Postal codes and the like.
        return str(int(number)).zfill(len(number_format))
    return str(number) if isinstance(number, int) else f"{number:.{_EXCEL_DIGITS}g}"
