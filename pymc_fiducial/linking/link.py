"""Putting a fit on the scale of another fit or of a bank."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.labels import suggestion
from pymc_fiducial.data.order import DRAW_DIMS, data_group
from pymc_fiducial.data.saved import FORMAT_VERSION, is_saved
from pymc_fiducial.data.saved_population import group_labels, population_dims, population_draws
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.linking.calibration import Calibration
from pymc_fiducial.linking.common_items import common_items
from pymc_fiducial.linking.comparison import compare_calibrations
from pymc_fiducial.linking.methods import METHODS
from pymc_fiducial.linking.significance import holm
from pymc_fiducial.messages import listing
from pymc_fiducial.model.rescaling import rescaled
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.scoring.mixtures import sample_moments

_DRIFT = 0.05  # the chance of leaving out any item that has not drifted
_FEWEST_DRAWS = 50
#: Variables that mean the same on any scale.
_UNCHANGED = ("guessing", "step")


def link(
    fit: xr.DataTree,
    base: xr.DataTree | pd.DataFrame,
    method: str = "stocking-lord",
    *,
    anchors: Iterable[Hashable] | None = None,
) -> xr.DataTree:
    """Put a fit on the scale of another, through the items that they have in common.

    Each draw is linked to one draw of the base, so that every interval includes the error of the
    link. Nothing is random: the same input always gets the same result.

    Parameters
    ----------
    fit : DataTree
        The fit of a builder's model on one factor. It is left as it is.
    base : DataTree or DataFrame
        Another such fit, of other persons; or a bank, as ``fixed=`` takes it, taken as exact.
    method : {"stocking-lord", "haebara", "mean-sigma"}
        Match the common items' expected sum, each of their curves, or their difficulties.
    anchors : list, optional
        The items to link through. By default all that have the same name on both sides, but for
        those that have drifted.

    Returns
    -------
    DataTree
        A fit for any result function. Its ``posterior`` has the items, any abilities, and every
        group's ``group_mean`` and ``group_sd`` on the base's scale, where an ability is
        ``link_shift`` plus ``link_scale`` times the old one. In ``constant_data``, ``link_item``
        is 1 for the items that made the link, and -1 for those that were left out.

    Warns
    -----
    UserWarning
        If common items have drifted, naming them.
    """
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. {suggestion(method, METHODS, 'methods')}")
    new = _read(fit, "fit")
    if new.design.spec.given.any():
        raise ValueError(
            "This fit has its scale from the items in fixed=. Link a fit without them."
        )
    other = base if isinstance(base, pd.DataFrame) else _read(base, "base")
    shift, scale, marks = link_fit(new, other, method, anchors)
    result, items = fit.copy(), list(new.design.whole.spec.labels.items)
    result["posterior"] = _posterior(fit, new, shift, scale).assign_attrs(link=method)
    constants = data_group(fit, "constant_data")
    # The supports of the priors were on the old scale.
    result["constant_data"] = constants.drop_vars(
        ["intercept_bounds", "slope_bounds"], errors="ignore"
    ).assign(
        fiducial_format=xr.full_like(constants["fiducial_format"], FORMAT_VERSION),
        link_item=xr.DataArray(
            np.array([marks.get(x, 0) for x in items], np.int8), {"item": items}
        ),
    )
    return result


def link_fit(
    new: Fit, base: Fit | pd.DataFrame, method: str, anchors: Iterable[Hashable] | None = None
) -> tuple[Floats, Floats, dict[Hashable, int]]:
    """Return the (draw,) shifts and scales for a fit's aligned draws, and its ``link_item``."""
    own, other = common_items(new, base, anchors)
    means, scales = (x[:, 0] for x in sample_moments(new.design, own.draws))
    # Where about half the slopes are negative, the two factors may point opposite ways.
    slopes = [np.median(x.spec.logit_rows(x.draws)[1][..., 0], axis=0) for x in (own, other)]
    sums = [np.bincount(x.spec.logit_item, y) for x, y in zip((own, other), slopes, strict=True)]
    scales = np.copysign(scales, np.tanh(sums[0] * scales.mean()) @ sums[1])
    own = replace(own, draws=rescaled(own.spec, own.draws, -means / scales, 1 / scales))
    start, used = _without_drift(own, other, anchors is None)
    found = METHODS[method](own.select(used), other.select(used), start)
    scales = np.exp(found[:, 1]) / scales
    marks = dict(zip(own.items, np.where(used, 1, -1).tolist(), strict=True))
    return found[:, 0] - scales * means, scales, marks


def _read(idata: xr.DataTree, role: str) -> Fit:
    if isinstance(idata, xr.DataTree) and "posterior" in idata.children and not is_saved(idata):
        raise ValueError(
            f"The {role} does not come from one of pymc_fiducial's builders, or has lost its "
            "constant_data group, and pf.link takes no other. Refit with one, such as pf.two_pl."
        )
    fit = read_fit(idata)
    spec = fit.design.spec
    spec.require(
        spec.features - {Feature.FACTORS}, "pf.link", "Link each factor's items by themselves."
    )
    if (count := np.prod(fit.shape)) < _FEWEST_DRAWS:
        raise ValueError(
            f"The {role} has {count} draws, and a link takes {_FEWEST_DRAWS}. Draw more."
        )
    return fit


def _without_drift(own: Calibration, other: Calibration, search: bool) -> tuple[Floats, Bools]:
    """Return a first link, and mark the items to use. Say which have drifted."""
    used = np.ones(len(own.items), bool)
    found = compare_calibrations(own, other, used, search, np.random.default_rng(0))
    drifted = holm(found.p_values) < _DRIFT
    names, cautions = listing(compress(own.items, drifted), noun="item"), []
    majority = 2 * drifted.sum() < len(used)
    if drifted.any() and search and majority:
        cautions, used = [f"The link leaves out the common {names}, for drift."], ~drifted
    elif drifted.any():
        cautions = [f"The link uses the common {names} in spite of drift."]
    if search and not (found.trusted and majority):
        cautions += [
            "Too many common items differ for any link to be trusted. Name those that are "
            "comparable by their content in anchors=."
        ]
    if cautions:
        warnings.warn(" ".join(cautions), stacklevel=4)
    return found.link, used


def _posterior(idata: xr.DataTree, fit: Fit, shift: Floats, scale: Floats) -> xr.Dataset:
    """Return the variables that have a meaning on the new scale, with their old dimensions."""
    design, source = fit.design.whole, idata["posterior"].to_dataset()
    spec, lead, signs = design.spec, fit.shape, fit.turns.ravel()
    stored = fit.stored._replace(abilities=None).apply(np.concatenate)
    draws = rescaled(spec, stored, shift, scale * signs)
    variables = {
        "intercept": (("item", "threshold"), draws.intercepts),
        "slope": (("item",), draws.slopes[..., 0]),
    }
    if draws.category_slopes is not None:
        variables["category_slope"] = ("item", "threshold"), draws.category_slopes[..., 0]
    if fit.draws.abilities is not None:
        abilities = np.concatenate(fit.draws.abilities)[..., 0]
        variables["ability"] = ("person",), shift[:, None] + scale[:, None] * abilities
    variables = {name: x for name, x in variables.items() if name in source}
    population = replace(spec.population, reference=None)
    for name, values in population_draws(population, draws).items():
        variables[name] = population_dims(population)[name][:1], values[..., 0]
    variables |= {"link_shift": ((), shift), "link_scale": ((), scale * signs)}
    coords = {dim: np.atleast_1d(source[dim]) for dim in DRAW_DIMS if dim in source.coords} | {
        "person": design.responses.persons,
        "item": list(spec.labels.items),
        "threshold": list(spec.labels.categories[1:]),
        "group": list(group_labels(spec)),
        "covariate": list(spec.labels.covariates),
    }
    found = {}
    for name, (dims, values) in variables.items():
        dims = (*DRAW_DIMS, *dims)
        labels = {dim: coords[dim] for dim in dims if dim in coords}
        array = xr.DataArray(values.reshape(lead + values.shape[1:]), labels, dims)
        lacking = [dim for dim in dims[2:] if name in source and dim not in source[name].dims]
        found[name] = array.isel(dict.fromkeys(lacking, 0), drop=True)
    kept = {name: source[name] for name in _UNCHANGED if name in source}
    return xr.Dataset(found, attrs=source.attrs).assign(kept)
