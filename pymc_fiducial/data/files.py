"""The cells of a file, by one library call for each format."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection
from functools import partial
from importlib import import_module
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
from pandas.io.common import get_handle

from pymc_fiducial.data.cell_values import UNCALCULATED, tidy
from pymc_fiducial.data.header import Rows, under_header
from pymc_fiducial.messages import listing

UTF_8 = "utf-8-sig"
# In order of preference, since the later ones are the likelier to occur inside a cell.
_DELIMITERS = "\t;|,"
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{\[])')


def read_cells(
    source: Path | pd.DataFrame,
    header: bool,
    header_line: int | None,
    skip: Collection[int],
    sheet: str | int | None,
    encoding: str,
) -> tuple[pd.DataFrame, str | None]:
    """Return the cells as saved, indexed by line, row or case, and any column of row labels."""
    content = _read(source, sheet, encoding) if isinstance(source, Path) else source
    if isinstance(content, pd.DataFrame):
        labelled = content.index.name is not None or not isinstance(content.index, pd.RangeIndex)
        if labelled:
            labels = content.index.to_flat_index().rename(content.index.name or "")
            content = content.set_axis(labels).reset_index(allow_duplicates=True)
        cells = content.set_axis(list(map(tidy, content.columns)), axis=1).astype(object)
        cells.index = pd.RangeIndex(1, len(cells) + 1, name="case")
        return cells[~cells.index.isin(skip)], cells.columns[0] if labelled else None
    unit, rows = content
    cells = under_header({k: row for k, row in rows.items() if k not in skip}, header, header_line)
    return cells.rename_axis(unit), None if cells.columns[0] else ""


def _read(path: Path, sheet: str | int | None, encoding: str) -> pd.DataFrame | tuple[str, Rows]:
    suffix = path.suffix.lower()
    if suffix in {".rda", ".rdata", ".rds"}:
        raise ValueError("R's own format is not read. Save the table with write.csv in R.")
    name, reader = _FORMATS.get(suffix, ("a text", _text))
    try:
        content = reader(path, encoding)
    except (ImportError, FileNotFoundError, PermissionError):
        raise
    except UnicodeError as error:
        raise ValueError(
            f"It is not text in the encoding {encoding} ({error}). Save it as UTF-8, or pass "
            "encoding=, such as 'cp1252' or 'utf-16'. If it is not text, check its suffix."
        ) from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ValueError(f"It cannot be read as {name} file: {error}") from error
    if isinstance(content, dict):
        return "row", _chosen_sheet(content, sheet)
    if isinstance(content, str):
        is_json = suffix in {".json", ".jsonl", ".ndjson"} or _JSON.match(content)
        return _json(content) if is_json else ("line", _split(content))
    return content


def _require(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"Reading this file needs {package}: pip install 'pymc-fiducial[files]'"
        ) from error


def _readstat(function: str, path: Path, encoding: str) -> pd.DataFrame:
    named = None if encoding == UTF_8 else codecs.lookup(encoding).name
    read = getattr(_require("pyreadstat"), function)
    with path.open("rb") as file:
        return read(file, encoding=named)[0]


def _workbook(path: Path, _: str) -> dict[str, Rows]:
    """Read with openpyxl itself, since pandas hides error values and uncalculated formulas."""
    openpyxl = _require("openpyxl")

    def load(data_only: bool) -> dict[str, list[Any]]:
        with path.open("rb") as file:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=data_only).worksheets
            return {sheet.title: sheet.reset_dimensions() or list(sheet.rows) for sheet in sheets}

    sheets = load(data_only=False)
    formulas = [
        (title, cell)
        for title, rows in sheets.items()
        for row in rows
        for cell in row
        if cell.data_type == "f"
    ]
    sheets = load(data_only=True) if formulas else sheets
    results = [(title, sheets[title][cell.row - 1][cell.column - 1]) for title, cell in formulas]
    # Programs that cannot calculate store no result, or zeros and a request to calculate.
    with ZipFile(path) as archive:
        requested = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    zeros = requested and not any(cell.value for _, cell in results)
    values = {
        title: {k: [cell.value for cell in row] for k, row in enumerate(rows, 1)}
        for title, rows in sheets.items()
    }
    for title, cell in results:
        if cell.data_type == "n" and (zeros or cell.value is None):
            values[title][cell.row][cell.column - 1] = UNCALCULATED + cell.coordinate
    return values


def _other_workbook(path: Path, _: str) -> dict[str, Rows]:
    sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    # pandas gives "" for a blank cell, and NaN for any error value.
    return {
        title: dict(enumerate(cells.fillna("#ERROR!").to_numpy().tolist(), 1))
        for title, cells in sheets.items()
    }


def _chosen_sheet(sheets: dict[str, Rows], sheet: str | int | None) -> Rows:
    titles = list(sheets)
    if sheet is None:
        # Notes fill one column at most, and are no candidate for the table.
        wide = [t for t in titles if any(any(map(tidy, row[1:])) for row in sheets[t].values())]
        chosen = wide or titles
    else:
        chosen = titles[sheet:][:1] if isinstance(sheet, int) else [t for t in titles if t == sheet]
    if len(chosen) != 1:
        raise ValueError(f"It has the {listing(titles, noun='sheet')}. Choose one with sheet=.")
    rows = sheets[chosen[0]]
    width = max(map(len, rows.values()), default=0)
    return {k: row + [None] * (width - len(row)) for k, row in rows.items()}


def _text(path: Path, encoding: str) -> str:
    with get_handle(path, "r", encoding=encoding, compression="infer") as file:
        return io.StringIO(file.handle.read(), newline=None).read().removeprefix("\ufeff")


def _json(text: str) -> pd.DataFrame:
    try:
        if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            return pd.DataFrame([json.loads(line) for line in text.split("\n") if line.strip()])
        return pd.DataFrame(json.loads(text))
    except ValueError as error:
        raise ValueError(f"It cannot be read as JSON with one object a person: {error}") from error


def _split(text: str) -> Rows:
    delimiter = _delimiter(text)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$", "", text.replace("\t", " "))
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
    """Sniff the first lines, without their quoted text. A space stands for any white space."""
    start = "".join(islice(filter(str.strip, io.StringIO(text)), 200))
    lines = re.sub(r""""[^"]*"|["']""", "_", start).strip("\n").split("\n")
    split = [line for line in lines if re.search(f"[{_DELIMITERS}]", line)]
    if len(split) < min(len(lines), 2):
        return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        delimiter = sniffer.sniff("\n".join(split), _DELIMITERS).delimiter
    except csv.Error:  # Titles and notes outweigh a short table, so show it a line from the middle.
        delimiter = sniffer.sniff(split[len(split) // 2], _DELIMITERS).delimiter
    table = list(dropwhile(lambda line: len(line.split()) != len(lines[-1].split()), lines))
    if delimiter == "\t" and len({len(line.split()) for line in table}) == 1 < len(table):
        uneven = len({line.count("\t") for line in table}) > 1
        if uneven or re.search(r"(\d|(?<!\S)\w) +\w(?!\S)", lines[-1]):
            return " "
    return delimiter


_FORMATS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys([".xlsx", ".xlsm"], ("an Excel", _workbook)),
    **dict.fromkeys([".xls", ".xlsb", ".ods"], ("a spreadsheet", _other_workbook)),
    **dict.fromkeys([".sav", ".zsav"], ("an SPSS", partial(_readstat, "read_sav"))),
    ".sas7bdat": ("a SAS", partial(_readstat, "read_sas7bdat")),
    ".xpt": ("a SAS", partial(_readstat, "read_xport")),
    ".dta": ("a Stata", lambda path, _: pd.read_stata(path, convert_categoricals=False)),
    ".parquet": ("a Parquet", lambda path, _: pd.read_parquet(path)),
    ".feather": ("a Feather", lambda path, _: pd.read_feather(path)),
}
