"""The items of a true model: the user's values, checked against each item's family."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.builders.item_kinds import given_guessing
from pymc_fiducial.data.labels import text_index
from pymc_fiducial.messages import listing
from pymc_fiducial.model.families import Kind
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Rows

type Names = tuple[Hashable, ...]

_NEVER = -750.0  # a finite logit whose chance is exactly zero


def item_names(intercepts: Any, slopes: Any) -> tuple[Names, Names]:
    """Return the items' names, and the factors' if `slopes` has them."""
    if np.ndim(intercepts) not in (1, 2) or not np.size(intercepts):
        shape = np.shape(intercepts)
        raise ValueError(f"`intercepts` must be (item,) or (item, threshold), not {shape}.")
    named = [x.index for x in (intercepts, slopes) if isinstance(x, pd.Series | pd.DataFrame)]
    if len(named) == 2 and not named[0].equals(named[1]):
        raise ValueError("`intercepts` and `slopes` must list the same items in the same order.")
    if named and len(named[0]) != len(intercepts):
        raise ValueError(f"`slopes` needs a row for each of {len(intercepts)} items.")
    items = tuple(named[0]) if named else tuple(f"item{j + 1}" for j in range(len(intercepts)))
    factors = tuple(slopes.columns) if isinstance(slopes, pd.DataFrame) else ()
    for kind, names in (("item", items), ("factor", factors)):
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"The {kind} name {repeated!r} occurs twice. Give each its own.")
    return items, factors


def by_label(argument: str, values: Any, *axes: Names) -> Any:
    """Put each axis of a pandas object in the order of its names, if it uses any of them."""
    values = pd.Series(values) if isinstance(values, Mapping) else values
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    for axis, (labels, names) in enumerate(zip(values.axes, axes, strict=False)):
        given, wanted = text_index(labels), text_index(names)
        if isinstance(labels, pd.RangeIndex) or not given.isin(wanted).any():
            continue
        if sorted(given) != sorted(wanted):
            raise ValueError(
                f"`{argument}` has the labels {listing(labels)}, but needs {listing(names)}."
            )
        values = values.take(given.get_indexer(wanted), axis=axis)
    return values.to_numpy()


def checked_intercepts(intercepts: ArrayLike, items: Names, kinds: Sequence[Kind]) -> Floats:
    """Return (item, threshold) intercepts."""
    cuts = np.array(intercepts, dtype=float).reshape(len(items), -1)
    for item, row, kind in zip(items, cuts, kinds, strict=True):
        own = row[: np.count_nonzero(~np.isnan(row))]
        if not len(own) or not np.isfinite(own).all():
            rule = "They must be finite, with NaN only after an item's last one"
        elif kind.level == "binary" and len(own) > 1:
            rule = "A binary item has one"
        elif kind.family.descending and (np.diff(own) >= 0).any():
            rule = "Those of a graded item must decrease"
        else:
            continue
        raise ValueError(f"The intercepts of {item!r} are {row.tolist()}. {rule}.")
    return cuts


def checked_slopes(
    slopes: Any, by_category: Any, items: Names, nominal: Bools, thresholds: Bools
) -> tuple[Floats, Floats]:
    """Return (item, factor) and (item, threshold, factor) slopes, as `Parameters` holds them."""
    if (by_category is None) == nominal.any():
        raise ValueError("Give `category_slopes` if, and only if, `family` has nominal items.")
    if slopes is None and not nominal.all():
        raise ValueError(f"Give `slopes` for {listing(items, where=~nominal, noun='item')}.")
    if isinstance(by_category, pd.DataFrame):
        by_category = by_category.reindex(items)
    table = np.array(np.zeros(thresholds.shape) if by_category is None else by_category, float)
    if table.shape[:2] != thresholds.shape or table.ndim > 3:
        raise ValueError(
            f"`category_slopes` has shape {table.shape}, but needs that of `intercepts`, "
            f"{thresholds.shape}, and with several factors a last axis for them."
        )
    table = np.atleast_3d(table)
    values = np.array(table[:, 0] if slopes is None else slopes, dtype=float)
    if values.ndim == 0:
        values = np.full(len(items), values)
    if values.ndim > 2 or len(values) != len(items) or values.size == 0:
        raise ValueError(
            f"`slopes` has shape {values.shape}, but needs a row for each of {len(items)} items."
        )
    values, own = values.reshape(len(items), -1), thresholds & nominal[:, None]
    if nominal.any() and table.shape[2] != values.shape[1]:
        raise ValueError("`slopes` and `category_slopes` must have the same number of factors.")
    values[nominal] = table[nominal, thresholds[nominal].sum(axis=1) - 1]
    finite = np.isfinite(values).all(axis=1) & (np.isfinite(table).all(axis=2) | ~own).all(axis=1)
    if not finite.all():
        raise ValueError(
            f"A slope of {items[np.argmin(finite)]!r} is not finite. Use 0 for an absent slope."
        )
    return values, np.where(own[..., None], table, np.full(values.shape[1], np.nan))


def checked_guessing(guessing: Any, items: Names, kinds: Sequence[Kind]) -> Floats:
    """Return (item,) chances, with NaN for the items that cannot be guessed."""
    if not isinstance(guessing, Mapping | pd.Series) and np.ndim(guessing):
        if np.shape(guessing) != (len(items),):
            raise ValueError(f"`guessing` needs one chance, or one for each of {len(items)} items.")
        guessing = dict(zip(items, np.asarray(guessing, float), strict=True))
    if isinstance(guessing, Mapping | pd.Series):
        guessing = {item: chance for item, chance in guessing.items() if not pd.isna(chance)}
    chances = given_guessing(guessing, items, kinds)
    if (lacking := np.isnan(chances) & [kind.family.guessed for kind in kinds]).any():
        raise ValueError(f"Give `guessing` for {listing(items, where=lacking, noun='item')}.")
    return chances


def true_rows(rows: ParameterMap, given: Rows, items: Names) -> Rows:
    """Return those of the `given` values that a map has, unless they break its ties."""
    given = given._replace(guesses=np.maximum(special.logit(given.guesses), _NEVER))
    pairs = zip(given, rows.fixed, strict=True)
    true = Rows._make(values[:, : like.shape[1]] + 0 * like for values, like in pairs)
    rules = "a location plus steps that all rating scale items share", "the slope that they share"
    tied = rows.rows(rows.parameters(true))
    for name, rule, values, fitted in zip(true._fields, rules, true, tied, strict=False):
        if (broken := ~np.isclose(values, fitted, equal_nan=True).all(axis=1)).any():
            raise ValueError(
                f"The {name} of {listing(items, where=broken, noun='item')} must equal {rule}."
            )
    return true


def checked_correlation(correlation: ArrayLike | None, factors: Names) -> Floats:
    """Return the factors' correlation matrix."""
    n_factors = len(factors)
    if correlation is None:
        return np.eye(n_factors)
    matrix = np.array(by_label("correlation", correlation, factors, factors), dtype=float)
    if not (
        matrix.shape == (n_factors, n_factors)
        and np.allclose(matrix, matrix.T)
        and np.allclose(np.diag(matrix), 1)
        and np.linalg.eigvalsh(matrix)[0] > -1e-10
    ):
        raise ValueError(
            f"`correlation` must be a symmetric {n_factors} by {n_factors} matrix with ones on "
            "its diagonal and no negative eigenvalue."
        )
    return matrix
