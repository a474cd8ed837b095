"""Item and test curves, with pointwise and simultaneous bands."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import compress, product
from operator import itemgetter
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.data.labels import as_list
from pymc_fiducial.fits.bands import BAND_NAMES, bands
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import (
    item_draws,
    item_positions,
    positions,
    read_item_fit,
)
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import scales_and_correlations
from pymc_fiducial.model.probabilities import (
    category_probabilities,
    factor_information,
    logit_information,
)
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.progress import track
from pymc_fiducial.scoring.forms import Items, group_position, read_form
from pymc_fiducial.scoring.mixtures import typical_moments
from pymc_fiducial.scoring.pooling import pooled_bands

KINDS = (
    "item",
    "category",
    "item-information",
    "expected-score",
    "test-information",
    "standard-error",
)
TEST_KINDS = KINDS[3:]
_DRAWS = 1000
_VALUES_AT_ONCE = 2**18


def curves(
    idata: xr.DataTree,
    kind: str = "item",
    *,
    items: Iterable[Hashable] | None = None,
    factor: Hashable | None = None,
    group: Hashable | None = None,
    ability: ArrayLike | None = None,
    codes: bool = False,
    prob: float = 0.95,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Compute curves along an ability, with bands for the uncertainty of the item parameters.

    With several factors, a curve runs along one of them while the others stay at their mean given
    that one. Information is the gain in that factor's precision when the others are unknown.
    Sums over the items of a fiducial fit rest on pooled slopes, as `reliability` does, so their
    median is not the sum of the items' medians.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    kind : str
        ``"category"``, ``"item-information"``, ``"test-information"``, or one of these.
        ``"item"`` is the probability of a 1, or a graded item's expected category, counted from 0.
        For a nominal item it numbers the categories in their sorted or declared order.
        ``"expected-score"`` is its sum over the items. ``"standard-error"`` is one over the root
        of the test information, and is infinite where there may be none.
    items : list, optional
        The items to show, or to sum over. By default all.
    factor : optional
        The factor to run along. By default an item runs along the general factor or else the one
        on which it loads most, and a test has a curve for every factor.
    group : optional
        The one group whose curves to show. By default an item with DIF has a curve for each
        group, the others have the reference's, and a test has every group's if they can differ.
    ability : array_like, optional
        The abilities. By default 101, within 4 standard deviations of all the persons' mean.
    codes : bool
        Count ``"item"`` and ``"expected-score"`` in the responses' codes, as `score_table` and
        `equate` do, instead of from 0.
    prob : float
        The probability that a pointwise band holds the curve at one ability, and that a
        simultaneous band holds it at all of them.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    Dataset
        ``median``, ``lower``, ``upper``, ``simultaneous_lower`` and ``simultaneous_upper``, by
        ``item`` (or ``factor`` for a test), by ``category`` for that kind, and by ``ability``.
        A test with DIF, or with groups and several factors, is by ``group`` first.
        A category that nobody chose for an item is NaN.
    """
    fit = read_item_fit(idata, model)
    items = None if items is None else as_list(items)
    chosen = item_positions(fit.design, items)
    result = fit_curves(fit, kind, chosen, factor, ability, prob, progressbar, group)
    return _in_codes(result, fit.design, items) if codes else result


def _in_codes(result: xr.Dataset, design: Design, items: Items) -> xr.Dataset:
    """Add to expected scores what lies between the categories' positions and their codes."""
    spec, kind = design.spec, result.attrs["kind"]
    forms: list[tuple[Items, int]]
    if kind == "item":
        dim, homes = "item", spec.labels.splits
        forms = [([x], homes.get(x, spec.first_group)) for x in result.indexes["item"]]
    elif kind == "expected-score":
        groups = np.atleast_1d(result.coords.get("group", None)).tolist()
        dim, forms = "group", [(items, group_position(spec, group)) for group in groups]
    else:
        raise ValueError(f"codes= is for the kinds 'item' and 'expected-score', not {kind!r}.")
    offsets = [read_form(design, *form).offset for form in forms]
    moved = result + (xr.DataArray(offsets, dims=dim) if dim in result.dims else offsets[0])
    return moved.assign_attrs(result.attrs)


def fit_curves(
    fit: Fit,
    kind: str,
    chosen: list[int],
    factor: Hashable | None,
    ability: ArrayLike | None,
    prob: float,
    progressbar: bool,
    group: Hashable | None = None,
) -> xr.Dataset:
    """Return the result of `curves` for a fit that has been read, and items by position."""
    if kind not in KINDS:
        raise ValueError(f"`kind` must be one of {', '.join(map(repr, KINDS))}; got {kind!r}.")
    check_prob(prob)
    spec, labels = fit.design.spec, fit.design.spec.labels
    only = None if factor is None else positions([factor], labels.factors, "factor")
    draws = item_draws(fit, _DRAWS)
    grid = _grid(fit.design, draws, only) if ability is None else np.array(ability, float, ndmin=1)
    if grid.ndim != 1 or grid.size == 0 or not np.isfinite(grid).all():
        raise ValueError("`ability` must be a list of finite numbers, as np.linspace(-3, 3) is.")

    home = group_position(spec, group)
    if group is not None and not (chosen := _own(spec, chosen, home)):
        raise ValueError(f"These items belong to other groups than {group!r}.")
    if kind in TEST_KINDS:
        split = any(labels.items[j] in labels.splits for j in chosen)
        apart = group is None and labels.groups and (split or spec.n_factors > 1)
        tests = _tests(fit.design, chosen) if apart else {home: chosen}
        along = only or list(range(spec.n_factors))
        values = _test_bands(fit, kind, grid, tests, along, prob, progressbar)
        dims = ["group", "factor", "ability"]
        coords: dict[str, Any] = {"factor": [labels.factors[d] for d in along]}
        if apart:
            coords["group"] = [labels.groups[g] for g in tests]
        else:
            dims, values = dims[1:], values[0]
    else:
        along = only * len(chosen) if only else main_factors(spec, draws)[chosen].tolist()
        panels = list(zip(chosen, spec.item_groups(home)[chosen], along, strict=True))
        shown = track(panels, "Computing curves", show=progressbar)
        values = np.array([_item_bands(kind, spec, grid, draws, *x, prob) for x in shown])
        dims = ["item", "category", "ability"]
        coords = {
            "item": [labels.items[j] for j in chosen],
            "factor": ("item", [labels.factors[d] for d in along]),
        }
        if kind == "category":
            values[~spec.possible[chosen]], coords["category"] = np.nan, list(labels.categories)
        else:
            dims, values = dims[::2], values[:, 0]
    if group is not None:
        coords["group"] = labels.groups[home]
    variables = {name: (dims, values[..., k, :]) for k, name in enumerate(BAND_NAMES)}
    return xr.Dataset(variables, {"ability": grid} | coords, {"kind": kind, "prob": prob})


def _test_bands(
    fit: Fit,
    kind: str,
    grid: Floats,
    tests: dict[int, list[int]],
    factors: list[int],
    prob: float,
    progressbar: bool,
) -> Floats:
    """Return the (group, factor, band, point) `bands` of the sums over each group's items."""

    def side_by_side(draws: Parameters) -> Floats:
        panels = track(list(product(tests, factors)), "Computing curves", show=progressbar)
        evaluate = partial(curve_draws, kind, fit.design.spec, grid, draws)
        return np.concatenate([evaluate(tests[g], g, d) for g, d in panels])

    values = pooled_bands(fit, _DRAWS, side_by_side, prob, steep=True)
    if kind == "standard-error":
        with np.errstate(divide="ignore"):
            values = np.maximum(values[:, [0, 2, 1, 4, 3]], 0) ** -0.5
    return values.reshape(len(tests), len(factors), *values.shape[1:])


def _item_bands(
    kind: str,
    spec: ModelSpec,
    grid: Floats,
    draws: Parameters,
    item: int,
    group: int,
    factor: int,
    prob: float,
) -> Floats:
    """Return the (category or 1, band, point) `bands` of one item."""
    each = curve_draws(kind, spec, grid, draws, [item], group, factor)
    values = np.array([bands(x, prob) for x in each])
    if kind == "item-information":
        # Away from the difficulty, information peaks at some slope. All draws can fall short of a
        # truth near that peak, so the limit takes in every plausible draw.
        highest = each[:, _central(draws.select([item]), prob)].max(axis=1, initial=0.0)
        values[:, 2::2] = np.maximum(values[:, 2::2], highest[:, None])
        # It is a square, whose draws keep clear of zero even if the slope's do not.
        slopes = np.vecdot(draws.slopes[:, item], factor_line(spec, draws, group, factor)[1])
        if bands(slopes[:, None], prob)[1:3].prod() <= 0 and not spec.families[item].nominal:
            values[:, 1::2] = 0.0
    return values


def factor_line(
    spec: ModelSpec, draws: Parameters, group: ArrayLike, factor: ArrayLike
) -> tuple[Floats, Floats]:
    """Return the (draw, ..., factor) origin and direction of a group's means given one factor."""
    means, covariances, _ = spec.population.moments(draws)
    g, d = np.broadcast_arrays(group, factor)
    direction = covariances[:, g, d] / covariances[:, g, d, d, None]
    return means[:, g] - means[:, g, d, None] * direction, direction


def main_factors(spec: ModelSpec, draws: Parameters) -> Ints:
    """Return each item's factor: the general one, or else that of its largest loading."""
    general = general_factor(spec)
    if general is not None:
        return np.full(spec.n_items, general)
    return np.argmax(np.abs(np.median(spec.loadings(draws), axis=0)), axis=1)


def _central(draws: Parameters, prob: float) -> Bools:
    """Mark the draws in the ellipsoid, of normal scores, that is a joint region for two numbers.

    Those are the slope and the logit, on which the information at any ability depends.
    """
    values = draws.rows.join()
    ranks = values[:, np.ptp(values, axis=0) > 0].argsort(axis=0).argsort(axis=0)
    scores = special.ndtri((ranks + 0.5) / len(values))
    distances = np.vecdot(scores @ np.linalg.pinv(scores.T @ scores / len(values)), scores)
    return distances <= special.chdtri(2, 1 - prob)


def _grid(design: Design, draws: Parameters, factors: list[int] | None) -> Floats:
    means, scales = typical_moments(design, draws)[:, factors or slice(None)]
    return np.linspace(min(means - 4 * scales), max(means + 4 * scales), 101)


def _own(spec: ModelSpec, items: list[int], group: int) -> list[int]:
    return list(compress(items, spec.items_of(group)[items]))


def _tests(design: Design, items: list[int]) -> dict[int, list[int]]:
    """Return each group's share of some items, and warn if they are not the same questions."""
    groups, sources = design.spec.labels.groups, design.responses.sources
    tests = {g: own for g in range(len(groups)) if (own := _own(design.spec, items, g))}
    counts = Counter(sources[j] for own in tests.values() for j in own)
    if uneven := [name for name, count in counts.items() if count < len(tests)]:
        warnings.warn(
            f"Only some groups' sums include {listing(uneven, noun='item')}. To compare the "
            "groups, choose `items` that all have estimates for.",
            stacklevel=4,
        )
    return tests


def curve_draws(
    kind: str,
    spec: ModelSpec,
    grid: Floats,
    draws: Parameters,
    items: Sequence[int],
    group: int,
    factor: int,
) -> Floats:
    """Return (category or 1, draw, point) curves of some items together."""
    spec, draws = spec.select(list(items)), draws.select(list(items))
    step = max(1, _VALUES_AT_ONCE // (len(grid) * spec.possible.size))
    pieces: list[Any] = []
    for start in range(0, len(draws.slopes), step):
        some = draws.apply(itemgetter(slice(start, start + step)))
        origin, direction = factor_line(spec, some, group, factor)
        abilities = origin[:, None] + grid[:, None] * direction[:, None]
        if kind.endswith(("information", "error")):
            weights, slopes = _information_parts(spec, some, abilities)
            scales, prior = scales_and_correlations(spec.population.moments(some)[1][:, group])
            gain = factor_information(weights, slopes * scales[:, None], prior, factor)
            pieces.append(gain[None] / scales[:, [factor]] ** 2)
            continue
        probabilities = category_probabilities(spec, some, abilities)
        if kind == "category":
            pieces.append(np.moveaxis(probabilities[:, :, 0], -1, 0))
        else:
            scores = np.arange(probabilities.shape[-1], dtype=float)
            pieces.append(np.einsum("dpic,c->dp", probabilities, scores)[None])
    return np.concatenate(pieces, axis=1)


def _information_parts(
    spec: ModelSpec, draws: Parameters, abilities: Floats
) -> tuple[Floats, Floats]:
    """Return the (draw, point, part) weights and (draw, part, factor) slopes of the information.

    Each item is one part, but a nominal item is one for each pair of its categories.
    """
    weights, nominal = logit_information(spec, draws, abilities), spec.items_with("nominal")
    if draws.category_slopes is None or not nominal.any():
        return weights, draws.slopes
    has = spec.possible & nominal[:, None]
    item, first, second = np.nonzero(np.triu(has[:, :, None] & has[:, None], 1))
    chances = category_probabilities(spec, draws, abilities)
    each = np.insert(np.nan_to_num(draws.category_slopes), 0, 0.0, axis=2)
    pairs = chances[..., item, first] * chances[..., item, second]
    gaps = each[:, item, first] - each[:, item, second]
    return np.dstack([weights[..., ~nominal], pairs]), np.hstack([draws.slopes[:, ~nominal], gaps])
