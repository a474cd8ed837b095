"""Telling the rows of persons from headings, answer keys, summaries and padding."""

import logging
import re
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.cell_values import code, is_quantity, tidy
from pymc_fiducial.messages import listing

_log = logging.getLogger("pymc.fiducial")
_KEY = re.compile(
    r"(?i)\W*((answer|scoring|exam|test|master)[ _-]?)?key( \w)?\W*|correct|(correct )?answers?"
)
_SUMMARY = re.compile(
    r"(?i)((grand|class|overall|item) )?(totals?|sum|mean|average|median|difficulty|p.values?):?"
    r"|.*\bcorrect\b.*|points possible|max\w*\.? (score|points|marks)|solutions?"
)
_MOST_HEADINGS = 3

#: Each item's codes of some kind, as `code` writes them.
type Codes = dict[str, set[Any]]


def without_padding(cells: pd.DataFrame, identifier: str | None) -> pd.DataFrame:
    """Drop a survey's import identifiers, and blank rows unless they may be persons."""
    top = cells.head(_MOST_HEADINGS).to_numpy()
    imports = [k for k, row in enumerate(top, 1) if any("ImportId" in tidy(x) for x in row)]
    if imports:
        _log.info(
            "Skipped the headings down to %s %d.", cells.index.name, cells.index[imports[0] - 1]
        )
        cells = cells.iloc[imports[0] :]
    blank = np.ones(len(cells), bool)
    for _, column in cells.items():
        blank[blank] = [not tidy(cell) for cell in column.to_numpy()[blank]]
    if blank.all():
        raise ValueError("It has no responses.")
    if identifier is not None:
        return cells[~blank]
    if not blank.any() or cells.index.name == "case":
        return cells
    # Blank rows only at the end are a spreadsheet's padding. Among others, they are persons.
    lines = listing(cells.index, where=blank, noun=cells.index.name)
    if blank[: np.flatnonzero(~blank)[-1]].any():
        _log.info("Kept as persons with no answers: the blank %s.", lines)
        return cells
    _log.info("Dropped from the end of the table: the blank %s.", lines)
    return cells[~blank]


def are_persons(answers: pd.DataFrame, labels: pd.DataFrame, keys: Codes, declared: Codes) -> Bools:
    """Mark the persons. Question texts and a copy of the key are skipped; other rows are refused.

    `answers` are categoricals, and `labels` the other columns, with the identifier first.
    """
    unit = answers.index.name
    foreign, skipped = _without_answers(answers, declared), np.zeros(len(answers), bool)
    for row in np.flatnonzero(np.logical_and.accumulate(foreign[:_MOST_HEADINGS])):
        texts = answers.iloc[row].dropna().tolist()
        varied = 2 * len(set(texts)) > len(texts) or "Response" in texts
        skipped[row] = varied and all(re.search(r"[^\W\d].", tidy(text)) for text in texts)
    for k, (_, column) in enumerate(labels.items()):
        names = pd.Series(list(map(tidy, column)), dtype=object)
        is_key = names.str.fullmatch(_KEY)
        for row in np.flatnonzero(is_key):
            given = answers.iloc[row].items()
            skipped[row] |= bool(keys) and all(code(x) in keys[name] for name, x in given)
        # Outside the identifier, these words may be a surname or a comment.
        called = is_key | names.str.fullmatch(_SUMMARY) if k == 0 else is_key & names.str.isupper()
        foreign |= (called & ~names.duplicated(keep=False)).to_numpy(bool)
    for row in np.flatnonzero(foreign & ~skipped)[:1]:
        line, shown = answers.index[row], [*labels.iloc[row, :1], *answers.iloc[row, :3]]
        raise ValueError(
            f"{unit.capitalize()} {line} ({', '.join(map(tidy, shown))}, ...) holds no person's "
            f"answers. If it is a heading, a key or a summary, pass skip_lines={line}; if it is a "
            "person, rename them or declare their codes in missing=, wrong= or categories=."
        )
    if skipped.any():
        lines = listing(answers.index, where=skipped, noun=unit)
        _log.info("Skipped as question text or the answer key: %s.", lines)
    return ~skipped


def _without_answers(answers: pd.DataFrame, declared: Codes) -> Bools:
    """Mark the rows that are mostly unlike answers, or all of words that nobody else gave."""
    n_rows, n_items = answers.shape
    unlike, lone, chance = np.zeros(n_rows, int), np.ones(n_rows, bool), np.ones(n_rows)
    for name, column in answers.items():
        chances = _chances(column, declared[name])
        unlike += chances == 0
        lone &= chances < 1
        chance *= chances
    foreign = 2 * unlike > max(n_items, 2)
    for row in np.flatnonzero(lone & (chance * n_rows < 0.01)):
        foreign[row] |= answers.iloc[row].nunique() >= 3
    return foreign


def _chances(column: pd.Series, declared: set[Any]) -> Floats:
    """Give 0 to a cell unlike any answer, the share of lone words to one, and 1 to the rest."""
    values, codes = column.cat.categories.tolist(), column.array.codes
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    texts, kinds = list(map(tidy, values)), np.array(list(map(_kind, values)), str)
    usual = max(map(len, compress(texts, counts > 1)), default=np.inf)
    asks = [x == column.name or x.endswith(("?", ":")) or len(x) > 2 * usual + 10 for x in texts]
    lone = (counts == 1) & (kinds == "text")
    chances = np.where(lone, np.where(asks, 0, lone.sum() / max(counts.sum(), 1)), 1)
    for kind in set(kinds):
        if 2 * counts[kinds == kind].sum() < counts.sum():
            chances[(kinds == kind) & (counts <= (_MOST_HEADINGS if kind == "fraction" else 1))] = 0
    chances[[code(value) in declared for value in values]] = 1
    return np.append(chances, 1)[codes]


def _kind(value: Any) -> str:
    text = tidy(value)
    if re.fullmatch(r"[\d.,]+ ?%|0\.5|\d*\.(?!5$)\d+", text):  # A rating may be 3.5.
        return "fraction"
    if is_quantity(value) and not text.endswith("?"):
        return "number"
    return "letter" if len(text) == 1 else "text"
