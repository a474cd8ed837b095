"""Finding the header among the lines of a file, and the table below it."""

import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.cell_values import parse, tidy

_LINES_SAMPLED = 200
_RUN_TOGETHER = re.compile(
    r"(?!-?\d+\.\d+$)([\dmx .*_-]{4,}|[a-emx .*_-]{4,}|[tf .*-]{4,}|[yn .*-]{4,})", re.IGNORECASE
)
_FIXED_WIDTH = (
    "If the columns have fixed widths, split them with pandas.read_fwf and pass that table in "
    "place of the path."
)

#: Each row's cells, by its line number.
type Rows = dict[int, list[Any]]


def under_header(rows: Rows, header: bool, header_line: int | None) -> pd.DataFrame:
    """Return the cells of the table in `rows`, under its names and indexed by line."""
    _refuse_run_together(rows)
    top = _top_line(rows, header, header_line)
    cells = _from_top(rows, top, header)
    if header and header_line is None:
        _refuse_responses_as_header(cells, top)
    return cells.rename_axis(columns=f"line {top}")


def _refuse_run_together(rows: Rows) -> None:
    """Refuse lines such as ``0001 0110100101``, which end in a string of responses."""
    sample = [list(filter(None, map(tidy, row))) for row in islice(rows.values(), _LINES_SAMPLED)]
    runs = [row for row in sample if row and _RUN_TOGETHER.fullmatch(row[-1])]
    usual = 2 * len(runs) > len(sample) and len({row[-1] for row in runs}) > 1
    # Under a header, the last of several columns may as well be an identifier or a time.
    if usual and (runs[0] is sample[0] or len(runs[0]) <= 2):
        raise ValueError(f"Its responses run together, as in {runs[0][-1]!r}. {_FIXED_WIDTH}")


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
                f"{top} names {width} columns. Repair it, or pass skip_lines={line} if it is a "
                f"note. {_FIXED_WIDTH}"
            )
    cells = pd.DataFrame(table, list(body), names[:width], dtype=object, copy=False)
    used = [bool(name) or any(map(tidy, column.unique())) for name, column in cells.items()]
    return cells.loc[:, used]


def _refuse_responses_as_header(cells: pd.DataFrame, line: int) -> None:
    """Refuse names that all recur as responses, unless they just number the columns."""
    values = [parse(name) for name in cells.columns[1:]]
    numbered = len(values) > 2 and values in ([*range(k, len(values) + k)] for k in (0, 1, 2))
    sample = cells.to_numpy()[:_LINES_SAMPLED]
    sample = sample[(sample != cells.columns.to_numpy()).any(axis=1)]  # Not a repeated header.
    below = set(map(parse, pd.unique(sample[:, 1:].ravel())))
    if values and not numbered and below.issuperset(values):
        raise ValueError(
            f"Line {line} holds responses ({', '.join(cells.columns[:4])}, ...), not the items' "
            f"names. Pass header=False or, if they are names after all, header_line={line}."
        )
