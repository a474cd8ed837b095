"""Which options the persons chose, and how each goes with the rest of the test."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_fiducial.array_types import Ints
from pymc_fiducial.checks.item_statistics import rest_correlations
from pymc_fiducial.data.by_person import by_person
from pymc_fiducial.data.cell_values import code, parse, tidy
from pymc_fiducial.data.labels import distinct, text_index
from pymc_fiducial.data.long_index import is_long, long_pairs
from pymc_fiducial.data.validation import as_frame
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses

MOST_OPTIONS = 30
_PERSONS_A_BAND, _MOST_BANDS = 40, 6


def with_options(cells: pd.DataFrame, responses: Responses, options: Any) -> pd.DataFrame:
    """Keep the `scored_cells` that have an ``option``, and mark those that chose a ``key``."""
    places, values = pd.factorize(_cell_options(responses, options))
    codes = {k: code(x) for k, x in enumerate(values) if parse(x) is not None}
    order = sorted(set(codes.values()), key=lambda x: (isinstance(x, str), x))
    if not 0 < len(order) <= MOST_OPTIONS:
        raise ValueError(
            f"options= has {len(order):,} different values for the fit's responses, and a table "
            f"takes 1 to {MOST_OPTIONS}. Code every item's options alike, as 1, 2, 3 or A, B, C."
        )
    names = {x: tidy(values[k]) for k, x in reversed(codes.items())}
    ranks = [order.index(codes[k]) if k in codes else -1 for k in range(len(values))]
    option = pd.Categorical.from_codes(np.r_[ranks, -1][places], [names[x] for x in order])
    scores = cells.groupby("item")["score"]
    top, varies = scores.transform("max"), scores.transform("nunique") > 1
    key = (cells["score"] == top) & (varies | (responses.category > 0))
    cells = cells.assign(option=option, key=key).dropna(subset="option")
    scored = cells.groupby(["item", "option"], observed=True)["score"].nunique()
    for item, name in scored.index[scored > 1]:
        raise ValueError(
            f"Option {name} of item {responses.items[item]!r} has different scores for different "
            "persons, so options= does not match the fitted responses. Pass the answers from which "
            "those were scored, with the same labels of persons and items."
        )
    return cells


def option_table(cells: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Return each item's keys, its options' shares and correlations, and a ``note`` on its key."""
    options, by_item = cells["option"].cat.categories, cells.groupby("item")
    counts = by_item["option"].value_counts().unstack()[options]
    marks = cells.groupby(["item", "option"], observed=False)["key"].any().unstack()[options]
    found = pd.DataFrame({x: rest_correlations(cells, cells["option"] == x) for x in options})
    found = found.reindex(counts.index)
    # A wrong option is suspect if abler persons surely prefer it, and more than they do the key.
    lowest = cells[(cells["score"] == by_item["score"].transform("min")) & ~cells["key"]]
    wrong = pd.crosstab(lowest["item"], lowest["option"], dropna=False).reindex_like(found) > 0
    chance = -special.ndtri((1 - prob) / len(options)) / np.sqrt(by_item["rest"].count().clip(1))
    needed = np.fmax(chance, rest_correlations(cells, cells["score"]).reindex(chance.index))
    rivals = found.where(wrong & found.gt(needed, axis=0)).dropna(how="all").idxmax(axis=1)
    columns = {"key": marks.apply(lambda row: ", ".join(options[row]), axis=1)}
    columns |= {f"share[{x}]": counts[x] / counts.sum(axis=1) for x in options}
    columns |= {f"option_rest[{x}]": found[x] for x in options}
    return pd.DataFrame(columns).assign(
        note=rivals.map("abler persons choose {}: check the key".format)
    )


def option_curves(cells: pd.DataFrame) -> xr.Dataset:
    """Return each option's ``share`` in equal bands of an item's rest scores."""
    cells = cells.dropna(subset="rest")
    rest = cells.groupby("item")["rest"]
    sizes = rest.transform("count")
    place = (rest.rank() - 0.5) / sizes
    band = (place * (sizes // _PERSONS_A_BAND).clip(2, _MOST_BANDS)).astype(int).rename("band")
    chosen = pd.get_dummies(cells["option"]).rename_axis(columns="option")
    keys = chosen.mul(cells["key"], axis=0).groupby(cells["item"]).any()
    data = {
        "share": chosen.groupby([cells["item"], band]).mean().stack(),
        "percentile": 100 * place.groupby([cells["item"], band]).mean(),
        "key": keys.stack(),
    }
    return xr.Dataset({name: x.to_xarray() for name, x in data.items()}).sel(
        option=list(chosen.columns)
    )


def _cell_options(responses: Responses, options: Any) -> np.ndarray:
    """Return each cell's option, matched by label unless `options` is a plain array."""
    sources, source = responses.distinct_sources()
    persons, items, item = pd.Index(responses.persons), text_index(sources), source[responses.item]
    if is_long(options):
        rows, labels, columns, names = long_pairs(options)
        row, column = distinct(labels).get_indexer(persons), _find(items, names)
        known = pd.Series(options.to_numpy(object), pd.MultiIndex.from_arrays([rows, columns]))
        wanted = pd.MultiIndex.from_arrays([row[responses.person], column[item]])
        return known.reindex(wanted).to_numpy()
    frame = as_frame(options)
    if isinstance(options, np.ndarray | list | tuple):
        if frame.shape != (shape := (len(persons), len(items))):
            raise ValueError(f"options= has the shape {frame.shape}, but the responses {shape}.")
        frame = frame.set_axis(persons).set_axis(items, axis=1)
    numbers = pd.Series(np.arange(len(frame)), distinct(frame.index))
    column, row = _find(items, frame.columns), by_person(numbers, persons, "options").iloc[:, 0]
    table = frame.to_numpy(object)[row.to_numpy()[responses.person], column[item]]
    table[column[item] < 0] = None
    return table


def _find(items: pd.Index, names: pd.Index) -> Ints:
    """Return the position of each of the fit's items among the options' `names`, or -1."""
    texts = text_index(names)
    if texts.has_duplicates:
        repeated = listing(texts[texts.duplicated()].unique(), noun="item")
        raise ValueError(f"options= repeats the {repeated}. Keep one of each.")
    if not texts.isin(items).any():
        raise ValueError(
            f"options= has none of the fit's items, {listing(items)}; it has {listing(names)}."
        )
    return texts.get_indexer(items)
