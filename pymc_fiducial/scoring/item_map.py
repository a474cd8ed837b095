"""Persons and items on the scale of one factor."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.fits.bands import median_and_limits
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, named_items, positions
from pymc_fiducial.fits.keying import MISKEYED, keying
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import why_unbounded
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.scoring.curves import factor_line, main_factors
from pymc_fiducial.scoring.mixtures import typical_moments
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities

_PLAUSIBLE_VALUES = 20_000
_MOST_SETS = 40
_UNORDERED = "nominal: no difficulty"


def item_person_map(
    fit: Fit, items: Iterable[Hashable] | None, factor: Hashable | None, prob: float
) -> xr.Dataset:
    """Return the items' difficulties in rising order, and the persons' plausible values.

    A difficulty is the ability at which a logit is zero: a response above the threshold, a step
    of partial credit or knowing the answer then has even odds. A miskeyed, nominal or unbounded
    item has none to show: it comes last, with a note in its place.
    """
    design, labels = fit.design, fit.design.spec.labels
    spec = design.spec
    draws = item_draws(fit, 4000)
    along = general_factor(spec) or 0
    if factor is not None:
        (along,) = positions([factor], labels.factors, "factor")
    whole = design.whole
    named = _own_items(whole, draws, along) if items is None else named_items(whole, items)
    chosen = whole.estimable_positions[[j for j in named if not whole.unbounded[j]]]

    difficulties, slopes = item_difficulties(spec, draws, chosen, along)
    limits = median_and_limits(difficulties, prob)
    # A difficulty is a ratio, whose interval means little when its denominator may be zero.
    _, least, most = median_and_limits(slopes, prob)
    unplaced = [spec.items_with("nominal"), keying(fit, prob).miskeyed]
    notes = np.select(unplaced, [_UNORDERED, MISKEYED], "")[chosen]
    limits[:, notes != ""] = np.nan
    places = np.nansum(limits[0], axis=1) / spec.thresholds[chosen].sum(axis=1)
    order = np.lexsort([places, notes != ""])

    sets = int(np.clip(_PLAUSIBLE_VALUES // design.n_persons, 1, _MOST_SETS))
    rng = np.random.default_rng(0)
    values = draw_abilities(design, pooled_draws(fit, sets), sets, rng, progressbar=False)

    names = ("median", "lower", "upper")
    data = xr.Dataset(
        {name: (("item", "threshold"), limits[k, order]) for k, name in enumerate(names)}
        | {
            "doubtful": ("item", (least * most <= 0)[order]),
            "reversed": ("item", (most < 0)[order]),
            "plausible_value": (
                ("set", "person"),
                values[design.responses.answered > 0, :, along].T,
            ),
        },
        {
            "item": [labels.items[j] for j in chosen[order]],
            "threshold": list(labels.categories[1:]),
            "factor": labels.factors[along],
        },
    )
    means, scales = typical_moments(design, draws)
    data.attrs.update(mean=means[along], sd=scales[along])
    if labels.groups:
        groups = design.responses.groups[design.responses.answered > 0]
        data.coords["group"] = "person", pd.Index(labels.groups, tupleize_cols=False)[groups]
    reasons = {whole.spec.labels.items[j]: x for j, x in why_unbounded(whole).items() if j in named}
    listed = pd.Index([*data.indexes["item"], *reasons], tupleize_cols=False)
    data = data.reindex(item=listed, fill_value={"doubtful": False, "reversed": False})
    return data.assign(note=("item", [*notes[order], *reasons.values()]))


def item_difficulties(
    spec: ModelSpec, draws: Parameters, items: Ints, factor: int
) -> tuple[Floats, Floats]:
    """Return (draw, item, threshold) difficulties along a factor, and the (draw, item) slopes."""
    groups = spec.item_groups(spec.first_group)[spec.logit_item]
    intercepts, slopes = spec.logit_rows(draws)
    shifts, slopes = (np.vecdot(slopes, x) for x in factor_line(spec, draws, groups, factor))
    zeros = -(intercepts + shifts) / np.where(slopes == 0, np.nan, slopes)
    numbers = spec.threshold_logits[items]
    return np.where(numbers < 0, np.nan, zeros[:, numbers]), slopes[:, numbers.max(axis=1)]


def _own_items(whole: Design, draws: Parameters, factor: int) -> list[int]:
    """List the items that load on a factor or, if all load on every factor, load most on it."""
    own, kept = whole.spec.map.loads[:, factor].copy(), ~whole.unbounded
    if (
        whole.spec.map.loads.all()
        and (mainly := main_factors(whole.estimable.spec, draws) == factor).any()
    ):
        own[kept] = mainly
    return np.flatnonzero(own).tolist()
