"""The draws of item parameters that scores, curves and fit checks work from."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.data.labels import as_text
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import name_unbounded
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.subsets import evenly_spaced


def read_item_fit(idata: xr.DataTree, model: pm.Model | None) -> Fit:
    """Read a fit, and refuse one without items and abilities."""
    fit = read_fit(idata, model)
    if fit.design.n_factors == 0:
        raise ValueError(
            "This is a logistic regression, which has no abilities or item curves. "
            "For its predictions and checks, use pm.sample_posterior_predictive."
        )
    return fit


def item_draws(fit: Fit, most: int | None = None) -> Parameters:
    """Return all draws on one axis, or at most `most` that are evenly spaced over all chains."""
    size = math.prod(fit.shape)
    return fit.at(np.divmod(evenly_spaced(min(most or size, size), size), fit.shape[1]))


def positions(
    names: Hashable | Iterable[Hashable], labels: tuple[Hashable, ...], noun: str
) -> list[int]:
    """Find one name or several among the fit's `labels`, each once."""
    wanted = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    known = {as_text(label): position for position, label in enumerate(labels)}
    unknown = [name for name in wanted if as_text(name) not in known]
    if unknown or not wanted:
        problem = f"The fit has no {listing(unknown, noun=noun)}" if unknown else f"No {noun} given"
        raise ValueError(f"{problem}. Choose among {listing(labels)}.")
    return list(dict.fromkeys(known[as_text(name)] for name in wanted))


def named_items(design: Design, names: Hashable | Iterable[Hashable]) -> list[int]:
    """Find items by name. The plain name of an item with DIF stands for that of every group."""
    items, meanings = design.spec.labels.items, defaultdict(list)
    for j, (source, item) in enumerate(zip(design.responses.sources, items, strict=True)):
        for name in {source, item}:
            meanings[name].append(j)
    known = tuple(dict.fromkeys([*items, *meanings]))
    found = (j for k in positions(names, known, "item") for j in meanings[known[k]])
    return list(dict.fromkeys(found))


def item_positions(design: Design, items: Iterable[Hashable] | None) -> list[int]:
    """Find the named items, or else all, in an estimable design. Unbounded ones are passed over."""
    if items is None:
        return list(range(design.n_items))
    whole = design.whole
    named, places = named_items(whole, items), whole.estimable_positions
    if whole.unbounded[named].all():
        raise ValueError(
            f"The data cannot bound {name_unbounded(whole, named)}, so there are no draws to show. "
            "pf.summary gives the limits."
        )
    return [int(places[j]) for j in named if not whole.unbounded[j]]
