"""The cells of a text, Excel or SPSS file, under the names in its header."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from pymc_fiducial.data.cell_values import parse, tidy
from pymc_fiducial.messages import listing

_EXCEL = {".xlsx", ".xlsm", ".xls", ".ods"}
_SPSS = {".sav", ".zsav"}
# In order of preference, since the later ones are the likelier to occur inside a cell.
_DELIMITERS = "\t;|,"
_LINES_SAMPLED = 200

#: Each row's cells, by its line number.
type Rows = dict[int, list[Any]]


def read_cells(
    path: Path, header: bool, header_line: int | None, sheet: str | int | None, encoding: str
) -> pd.DataFrame:
    """Return a file's cells as saved, indexed by line or row number. A blank one is "" or NaN."""
    suffix = path.suffix.lower()
    if suffix in _SPSS:
        return _read_spss(path)
    rows = _read_sheet(path, sheet) if suffix in _EXCEL else _read_text(path, encoding)
    top = _top_line(rows, header, header_line)
    cells = _from_top(rows, top, header)
    if header and header_line is None:
        _refuse_responses_as_header(cells, top)
    _check_names(list(cells.columns), top)
    return cells.rename_axis("row" if suffix in _EXCEL else "line")


def _require(package: str, path: Path) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"Reading {path.name} needs {package}: pip install 'pymc-fiducial[files]'"
        ) from error


def _read_spss(path: Path) -> pd.DataFrame:
    pyreadstat = _require("pyreadstat", path)
    with path.open("rb") as file:
        try:
            cells, _ = pyreadstat.read_sav(file)
        except pyreadstat.ReadstatError as error:
            raise ValueError(f"It cannot be read as an SPSS file: {error}.") from error
    return cells.rename(columns=tidy).set_axis(pd.RangeIndex(1, len(cells) + 1, name="case"))


def _read_sheet(path: Path, sheet: str | int | None) -> Rows:
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        _require("openpyxl", path)
    try:
        book = pd.ExcelFile(path)
    except (ValueError, BadZipFile) as error:
        raise ValueError(
            "It cannot be read as an Excel file. If it is text, name it .csv."
        ) from error
    with book:
        read = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False)
    sheets = {sheet: read} if sheet is not None else read
    # Notes fill one column at most, and are no candidate for the table.
    tables = {name: cells for name, cells in sheets.items() if cells.shape[1] > 1} or sheets
    if len(tables) > 1:
        raise ValueError(f"It has the sheets {listing(tables)}. Choose one with sheet=.")
    [cells] = tables.values()
    # pandas gives "" for a blank cell, and NaN for one such as #DIV/0!.
    return dict(enumerate(np.where(cells.isna(), "#error", cells.values).tolist(), 1))


def _read_text(path: Path, encoding: str) -> Rows:
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise ValueError(
            f"It is not text in the encoding {encoding} ({error}). Save it as UTF-8, or pass "
            "encoding=, such as 'cp1252' or 'utf-16'."
        ) from None
    delimiter = _delimiter(text)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for row in reader:
            if len(row) > 1 or any(map(tidy, row)):
                rows[line] = row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line} has a quotation mark without its pair ({error}).") from None
    return rows


def _delimiter(text: str) -> str:
    """Choose the character that splits the most lines into the same number of cells."""
    lines = list(islice(filter(str.strip, io.StringIO(text)), _LINES_SAMPLED))
    votes = {" ": 1}  # One line, such as a title, is no evidence for another character.
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
            votes[delimiter] = max((n for width, n in widths.items() if width > 1), default=0)
    return max(votes, key=votes.__getitem__)


def _top_line(rows: Rows, header: bool, header_line: int | None) -> int:
    """Return the line of the header or, without one, of the first person."""
    if header_line is not None:
        if not header or not any(map(tidy, rows.get(header_line, []))):
            raise ValueError(f"header_line={header_line!r} is no header. Lines count from 1.")
        return header_line
    filled = {
        line: sum(map(bool, map(tidy, row))) for line, row in islice(rows.items(), _LINES_SAMPLED)
    }
    most = max(filled.values(), default=0)
    if most == 0:
        raise ValueError("It is empty.")
    # A title leaves most of the table's width blank.
    return next(line for line, n in filled.items() if (2 * n > most if header else n))


def _from_top(rows: Rows, top: int, header: bool) -> pd.DataFrame:
    """Name the columns, and drop those with neither name nor content."""
    body = {line: row for line, row in rows.items() if line > top or (line == top and not header)}
    if not body:
        raise ValueError("It has a header but no rows below it.")
    names = [tidy(name) if header else f"item{j + 1}" for j, name in enumerate(rows[top])]
    one_longer = all(len(row) == len(names) + 1 for row in body.values())
    if one_longer and any(tidy(row[-1]) for row in body.values()):
        names.insert(0, "")  # R's write.table gives row names no cell in the header.
    width = max(j + 1 for j, name in enumerate(names) if name)
    table = np.full((len(body), width), "", dtype=object)
    for i, (line, row) in enumerate(body.items()):
        if len(row) >= width and not any(map(tidy, row[width:])):
            table[i] = row[:width]
        elif any(map(tidy, row)):
            raise ValueError(
                f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)}, but the header on line "
                f"{top} names {width} columns. Repair it, or remove it if it is a note."
            )
    cells = pd.DataFrame(table, list(body), names[:width], dtype=object, copy=False)
    used = [bool(name) or any(map(tidy, column.unique())) for name, column in cells.items()]
    return cells.loc[:, used]


def _refuse_responses_as_header(cells: pd.DataFrame, line: int) -> None:
    """Refuse names that all recur as responses, unless they just number the columns."""
    values = [parse(name) for name in cells.columns[1:]]
    numbered = len(values) > 2 and values in ([*range(k, len(values) + k)] for k in (0, 1, 2))
    below = set(map(parse, pd.unique(cells.values[:_LINES_SAMPLED, 1:].ravel())))
    if values and not numbered and below.issuperset(values):
        raise ValueError(
            f"Line {line} holds responses ({', '.join(cells.columns[:4])}, ...), not the items' "
            f"names. Pass header=False or, if they are names after all, header_line={line}."
        )


def _check_names(names: list[str], line: int) -> None:
    otherwise = f"If line {line} is not the header, pass header_line= or header=False."
    if "" in names[1:]:
        before = names[names.index("", 1) - 1]
        raise ValueError(f"The column after {before!r} has no name. Give it one. {otherwise}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"The header has the repeated {listing(repeated, noun='name')}. Give each column its "
            f"own. {otherwise}"
        )
