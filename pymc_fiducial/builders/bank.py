"""Reading ``fixed=``: a table of items whose parameters are known."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.cell_values import tidy
from pymc_fiducial.data.labels import as_text, text_index
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import (
    KINDS,
    CumulativeLogit,
    CumulativeProbit,
    ItemFamily,
    Kind,
    traits,
)
from pymc_fiducial.model.responses import Responses

_COLUMN = re.compile(r"(intercept|difficulty|slope|guessing)(?:\[(.+)\])?")
#: So few unused items are likelier misnamed than the rest of a larger bank.
_MOST_STRAYS = 2
#: A rating scale's medians are not quite a location plus steps, but they come nearer than this.
_STEP_TOLERANCE = 0.25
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
        if "infit" in fixed:  # an item table, which also lists the items that have no estimates
            fixed = fixed[fixed.filter(regex=r"^slope(\[|$)").notna().any(axis=1)]
        self.items = text_index(fixed.index)
        self.table = fixed.set_axis(self.items)
        for names, noun in (self.items, "item"), (fixed.columns, "column"):
            if not names.is_unique:
                repeated = listing(names[names.duplicated()].unique(), noun=noun)
                raise ValueError(f"fixed= repeats the {repeated}. Keep one of each.")
        found: dict[str, dict[str, Floats]] = defaultdict(dict)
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
        self.chances = pd.Series(found["guessing"].get("", np.nan), self.items)
        self.bases = self.table.reindex(columns=["base_category"]).iloc[:, 0].map(tidy)

    @property
    def codes(self) -> dict[str, Sequence[Any]]:
        """The integer codes that each item's thresholds span, or else their labels."""
        keys, known = self.cuts.columns.to_numpy(), self.cuts.notna().to_numpy()
        codes: dict[str, Sequence[Any]] = {}
        for item, own in zip(self.items, known & (keys != ""), strict=True):
            labels = [*filter(None, [self.bases[item]]), *keys[own]]
            numbers = [int(key) for key in labels if re.fullmatch(r"-?\d+", key)]
            unnamed = not self.bases[item]
            codes[item] = range(min(numbers) - unnamed, max(numbers) + 1) if numbers else labels
        return codes

    def structure(
        self,
        responses: Responses,
        free: Bools,
        factors: tuple[Hashable, ...],
        families: Sequence[ItemFamily],
        tied: Bools,
    ) -> dict[str, Any]:
        """Return the arguments of `Design.of` that fix the bank's items in a loading pattern."""
        items, upper = text_index(responses.items), responses.categories[1:]
        self._check_names(items, responses)
        used = items.isin(self.items)
        own = list(compress(families, used))
        self._check_families(items[used], own)
        nominal, rated = (used & traits(families, x) for x in ("nominal", "shares_steps"))
        slopes, ordered = np.zeros(free.shape), used & ~nominal
        slopes[ordered] = self._slopes(items[ordered], free[ordered], factors, tied[ordered])
        intercepts = np.full((len(items), len(upper)), np.nan)
        intercepts[used] = self._intercepts(items[used], upper, slopes[used], own)
        if rated.any():
            steps = intercepts[rated] - np.nanmean(intercepts[rated], axis=1, keepdims=True)
            near = np.isclose(steps, steps[0], 0, _STEP_TOLERANCE, equal_nan=True)
            _refuse(
                items[rated],
                ~near,
                "other steps for {} than for its first item. Use pf.partial_credit.",
            )
        by_category = np.zeros((*intercepts.shape, len(factors)))
        needed = ~np.isnan(intercepts[nominal, :, None]) & free[nominal, None]
        by_category[nominal] = self._category_slopes(items[nominal], upper, factors, needed)
        # One fixed item fixes the slope that it shares.
        known = tied[:, None] & free & used[:, None]
        common = tied[:, None] & free & known.any(axis=0)
        slopes = np.where(common, slopes[known.argmax(axis=0), np.arange(len(factors))], slopes)
        return {
            "free": free & ~used[:, None] & ~common,
            "fixed": slopes,
            "fixed_intercepts": intercepts,
            "bases": pd.Index(map(tidy, responses.categories)).get_indexer(
                self.bases.reindex(items)
            ),
            "fixed_category_slopes": by_category if nominal.any() else np.nan,
        }

    def guessing(
        self,
        responses: Responses,
        kinds: Sequence[Kind],
        families: Sequence[ItemFamily],
        chances: Floats,
    ) -> Floats:
        """Put the bank's chances to guess in place of those that ``guessing=`` has fixed."""
        items = text_index(responses.items)
        own, guessed = self.chances.reindex(items).to_numpy(), traits(families, "guessed")
        _refuse(items, (own < 0) | (own >= 1), "no guessing from 0 to below 1 for {}.")
        pairs = zip(kinds, families, strict=True)
        logistic = [kind.level == "binary" and x == CumulativeLogit() for kind, x in pairs]
        _refuse(
            items,
            (own > 0) & ~(np.array(logistic) | guessed),
            "guessing for {}, which only binary logistic items can have.",
        )
        chances = np.where(np.isnan(own), chances, own)
        _refuse(
            items,
            items.isin(self.items) & guessed & np.isnan(chances),
            f"no guessing (NaN, or no such column) for {{}}. Give 0 for a 2PL item. {_DROP}",
        )
        return chances

    def _check_names(self, items: pd.Index, responses: Responses) -> None:
        """Refuse unknown items that may be misnamed ones, which would be estimated unnoticed."""
        unused, new = self.items.difference(items, sort=False), items.difference(self.items, False)
        if len(both := unused.intersection(text_index(responses.sources))):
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

    def _check_families(self, items: pd.Index, families: Sequence[ItemFamily]) -> None:
        """Refuse to read rows otherwise than the columns ``family`` and ``link`` say, if any."""
        said = self.table.reindex(index=items, columns=["family", "link"]).to_numpy(
            object, na_value=""
        )
        longer, faults = self.cuts.loc[items].count(axis=1) > 1, []
        for (name, link), own, long in zip(said, families, longer, strict=True):
            named = KINDS[name].family if long and name in KINDS else own
            relinked = link and (link == "probit") != (own == CumulativeProbit())
            faults.append(
                bool(relinked) or (named.descending, named.nominal) != (own.descending, own.nominal)
            )
        _refuse(
            items,
            np.array(faults, bool),
            "another family or link for {} than the model has. Use those in its columns.",
        )

    def _slopes(
        self, items: pd.Index, free: Bools, factors: tuple[Hashable, ...], tied: Bools
    ) -> Floats:
        if tied.all() and self.slopes.empty:
            return 1.0 * free
        alone = free & (free.sum(axis=1, keepdims=True) == 1)
        slopes = _arranged(self.slopes.loc[items], "slope", factors, alone, "factors")
        _refuse(
            items, np.isnan(slopes) & free, f"no slope (NaN, or no such column) for {{}}. {_DROP}"
        )
        slopes = np.nan_to_num(slopes)
        _refuse(items, ~free & (slopes != 0), "a slope for {} on a factor that does not list it.")
        if (common := free & tied[:, None]).any():
            first = slopes[common.argmax(axis=0), np.arange(len(factors))]
            other = common & ~np.isclose(slopes, first, 1e-6, 0)
            _refuse(
                items,
                other,
                "other slopes for {} than for its first item. Use pf.two_pl or pf.partial_credit.",
            )
        return slopes

    def _category_slopes(
        self,
        items: pd.Index,
        upper: tuple[Hashable, ...],
        factors: tuple[Hashable, ...],
        needed: Bools,
    ) -> Floats:
        keys = upper if len(factors) == 1 else tuple(product(upper, factors))
        slopes = _arranged(self.slopes.loc[items], "slope", keys, np.False_, "upper categories")
        slopes = slopes.reshape(needed.shape)
        _refuse(
            items,
            np.isnan(slopes) & needed,
            f"no slope for some category of {{}}, such as 'slope[{as_text(keys[0])}]'. {_DROP}",
        )
        return np.where(needed, slopes, 0.0)

    def _intercepts(
        self,
        items: pd.Index,
        upper: tuple[Hashable, ...],
        slopes: Floats,
        families: Sequence[ItemFamily],
    ) -> Floats:
        first = np.arange(len(upper)) == 0
        cuts = _arranged(self.cuts.loc[items], self.role, upper, first, "upper categories")
        absent = np.isnan(cuts).all(axis=1, keepdims=True)
        _refuse(items, absent, f"no {self.role} (NaN) for {{}}. {_DROP}")
        if self.role == "difficulty":
            unclear = np.count_nonzero(slopes, axis=1, keepdims=True) != 1
            _refuse(
                items, unclear, "a difficulty, but not just one slope, for {}. Give intercepts."
            )
            cuts = -cuts * slopes.sum(axis=1, keepdims=True)
            for row, family in zip(cuts, families, strict=True):
                (at,) = np.nonzero(~np.isnan(row))
                row[at] *= family.slope_multiples(np.r_[at[0], at + 1])[: len(at)]
        _refuse(
            items,
            (cuts[:, 1:] >= np.fmin.accumulate(cuts, axis=1)[:, :-1]).any(axis=1)
            & traits(families, "descending"),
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
    table: pd.DataFrame, role: str, labels: tuple[Hashable, ...], bare: Any, plural: str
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
        named = listing(items, where=faults.reshape(len(items), -1).any(axis=1), noun="item")
        raise ValueError(f"fixed= has {problem.format(named)}")


def _spelling(name: str) -> tuple[str, ...]:
    """Return a name's words and numbers, without case, separators or leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", name.casefold().removesuffix(".0"))
    return tuple(part.lstrip("0") for part in parts) or (name,)
