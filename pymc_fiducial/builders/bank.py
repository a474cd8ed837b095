"""Reading ``fixed=``: a table of items whose parameters are known."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.dif import source_items
from pymc_fiducial.data.labels import as_text
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses

_COLUMN = re.compile(r"(intercept|difficulty|slope)(?:\[(.+)\])?")
#: So few unused items are likelier misnamed than the rest of a larger bank.
_MOST_STRAYS = 2
_DROP = "To estimate such an item, drop its row from fixed=."


class Bank:
    """A bank's intercepts (or difficulties) by category, and slopes by factor, as text.

    A column without brackets has the key ``""``.
    """

    def __init__(self, fixed: Any) -> None:
        if not isinstance(fixed, pd.DataFrame):
            raise TypeError(
                "fixed= is a DataFrame indexed by item, with the columns 'intercept' and 'slope'; "
                f"got {type(fixed).__name__}."
            )
        self.items = pd.Index(list(map(as_text, fixed.index)), dtype=object)
        for names, noun in (self.items, "item"), (fixed.columns, "column"):
            if not names.is_unique:
                repeated = listing(names[names.duplicated()].unique(), noun=noun)
                raise ValueError(f"fixed= repeats the {repeated}. Keep one of each.")
        found: dict[str, dict[str, Floats]] = {"intercept": {}, "difficulty": {}, "slope": {}}
        for name, column in fixed.items():
            if match := _COLUMN.fullmatch(str(name)):
                numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
                # Text becomes infinite, and so is refused if its item is used.
                numbers = np.where(np.isnan(numbers) & column.notna(), np.inf, numbers)
                found[match[1]][match[2] or ""] = numbers
        self.role = "intercept" if found["intercept"] else "difficulty"
        if not found[self.role]:
            raise ValueError(
                "fixed= needs a column 'intercept' or 'difficulty', or for graded items one a "
                f"threshold, such as 'intercept[2]'. It has {listing(fixed.columns) or 'none'}."
            )
        self.cuts, self.slopes = (pd.DataFrame(found[x], self.items) for x in (self.role, "slope"))

    @property
    def codes(self) -> dict[str, range]:
        """The integer codes that each graded item's thresholds span."""
        numbered = self.cuts.filter(regex=r"^-?\d+$").notna()
        spans = numbered.where(numbered).astype(float) * numbered.columns.astype(int)
        ends = pd.concat([spans.min(axis=1), spans.max(axis=1)], axis=1).dropna().astype(int)
        return {item: range(low - 1, high + 1) for item, low, high in ends.itertuples()}

    def structure(
        self, responses: Responses, free: Bools, factors: tuple[Hashable, ...], common_slope: bool
    ) -> dict[str, Any]:
        """Return the arguments of `Design.of` that fix the bank's items in a loading pattern."""
        items = pd.Index(list(map(as_text, responses.items)), dtype=object)
        self._check_names(items, responses)
        used = items.isin(self.items)
        slopes = self._slopes(items[used], free[used], factors, common_slope)
        intercepts = np.full((len(items), len(responses.categories) - 1), np.nan)
        intercepts[used] = self._intercepts(items[used], responses.categories, slopes)
        fixed = np.full(free.shape, slopes[0, 0] if common_slope else 0.0)
        fixed[used] = slopes
        free = free & ~used[:, None] & (not common_slope)
        return {"free": free, "fixed": fixed, "fixed_intercepts": intercepts}

    def _check_names(self, items: pd.Index, responses: Responses) -> None:
        """Refuse unknown items that may be misnamed ones, which would be estimated unnoticed."""
        unused, new = self.items.difference(items, sort=False), items.difference(self.items, False)
        if len(both := unused.intersection(list(map(as_text, source_items(responses))))):
            raise ValueError(f"Both dif= and fixed= have {listing(both, noun='item')}. {_DROP}")
        spellings = {_spelling(item): item for item in new}
        near = [
            f"{x!r} for {spellings[_spelling(x)]!r}" for x in unused if _spelling(x) in spellings
        ]
        n_used = len(items) - len(new)
        if near:
            advice = f"It seems to have {listing(near, show=str)}: give them the same names."
        elif not n_used:
            advice = f"Index it by the responses' items, which are {listing(items)}."
        elif len(new) and 0 < len(unused) <= min(_MOST_STRAYS, n_used):
            advice = (
                f"It lacks {listing(new)}, which would be estimated. Correct any wrong name, and "
                "drop the rows of items that were not given."
            )
        else:
            return
        raise ValueError(f"fixed= has the unknown {listing(unused, noun='item')}. {advice}")

    def _slopes(
        self, items: pd.Index, free: Bools, factors: tuple[Hashable, ...], common_slope: bool
    ) -> Floats:
        if common_slope and self.slopes.empty:
            return np.ones(free.shape)
        alone = free & (free.sum(axis=1, keepdims=True) == 1)
        slopes = _arranged(self.slopes.loc[items], "slope", factors, alone, "factors")
        _refuse(
            items, np.isnan(slopes) & free, f"no slope (NaN, or no such column) for {{}}. {_DROP}"
        )
        slopes = np.nan_to_num(slopes)
        _refuse(items, ~free & (slopes != 0), "a slope for {} on a factor that does not list it.")
        if common_slope:
            other = ~np.isclose(slopes, slopes[0], 1e-6, 0)
            _refuse(items, other, "other slopes for {} than for its first item. Use pf.two_pl.")
        return slopes

    def _intercepts(
        self, items: pd.Index, categories: tuple[Hashable, ...], slopes: Floats
    ) -> Floats:
        first = np.arange(len(categories) - 1) == 0
        cuts = _arranged(self.cuts.loc[items], self.role, categories[1:], first, "upper categories")
        absent = np.isnan(cuts).all(axis=1, keepdims=True)
        _refuse(items, absent, f"no {self.role} (NaN) for {{}}. {_DROP}")
        if self.role == "difficulty":
            unclear = np.count_nonzero(slopes, axis=1, keepdims=True) != 1
            _refuse(
                items, unclear, "a difficulty, but not just one slope, for {}. Give intercepts."
            )
            cuts = -cuts * slopes.sum(axis=1, keepdims=True)
        _refuse(
            items,
            cuts[:, 1:] >= np.fmin.accumulate(cuts, axis=1)[:, :-1],
            "thresholds out of order for {}. Intercepts must decrease from the lowest category to "
            "the highest, and the difficulties of a positive slope increase.",
        )
        return cuts


def check_categories(design: Design) -> None:
    """Refuse responses in a category to which the bank gives no probability."""
    spec, labels = design.spec, design.spec.labels
    strays = (design.responses.counts > 0) & ~spec.possible
    for item in np.flatnonzero(strays.any(axis=1))[:1]:
        others = listing(labels.items, where=strays.any(axis=1), noun="item")
        raise ValueError(
            f"fixed= has other categories than the responses for {others}: {labels.items[item]!r} "
            f"has {listing(labels.categories, where=spec.possible[item])} there, but someone chose "
            f"{listing(labels.categories, where=strays[item])}. Code the responses as the bank's "
            f"were, or give it the missing thresholds. {_DROP}"
        )


def _arranged(
    table: pd.DataFrame, role: str, labels: tuple[Hashable, ...], bare: Bools, plural: str
) -> Floats:
    """Return a column for each label. One without brackets fills the entries that `bare` marks."""
    table, texts = table.dropna(axis=1, how="all"), list(map(as_text, labels))
    _refuse(table.index, np.isinf(table.to_numpy(float)), f"no finite {role} for {{}}. {_DROP}")
    for key in table.columns.difference(["", *texts]):
        raise ValueError(
            f"fixed= has the column '{role}[{key}]', but the model's {plural} are "
            f"{listing(labels)}. Rename the columns, or build the model as the bank's was, with "
            "the same categories= and factors."
        )
    values, plain = (table.reindex(columns=keys).to_numpy(float) for keys in (texts, [""]))
    return np.where(np.isnan(values) & bare, plain, values)


def _refuse(items: pd.Index, faults: Bools, problem: str) -> None:
    if faults.any():
        named = listing(items, where=faults.any(axis=1), noun="item")
        raise ValueError(f"fixed= has {problem.format(named)}")


def _spelling(name: str) -> tuple[str, ...]:
    """Return a name's words and numbers, without case, separators or leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", name.casefold().removesuffix(".0"))
    return tuple(part.lstrip("0") for part in parts) or (name,)
