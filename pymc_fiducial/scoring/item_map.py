"""Persons and items on the scale of one factor."""

from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, item_positions, positions
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.scoring.curves import main_factors
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities

_PLAUSIBLE_VALUES = 20_000
_MOST_SETS = 40


def item_person_map(
    fit: Fit, items: Iterable[Hashable] | None, factor: Hashable | None, prob: float
) -> xr.Dataset:
    """Return the items' difficulties in rising order, and the persons' plausible values.

    A difficulty is the ability at which the curve of a response above a threshold crosses a half.
    """
    design, labels = fit.design, fit.design.spec.labels
    spec = design.spec
    draws = item_draws(fit, 4000)
    along = general_factor(spec) or 0
    if factor is not None:
        (along,) = positions([factor], labels.factors, "factor")
    chosen = np.array(
        _own_items(spec, draws, along) if items is None else item_positions(design, items)
    )

    slopes = draws.slopes[:, chosen] @ draws.correlation[..., [along]]
    difficulties = -draws.intercepts[:, chosen] / np.where(slopes == 0, np.nan, slopes)
    limits = np.quantile(difficulties, [0.5, *interval_levels(prob)], axis=0)
    # A difficulty is a ratio, whose interval means little when its denominator may be zero.
    doubtful = np.quantile(slopes[..., 0], interval_levels(prob), axis=0).prod(axis=0) <= 0
    order = np.argsort(np.nansum(limits[0], axis=1) / spec.thresholds[chosen].sum(axis=1))

    sets = int(np.clip(_PLAUSIBLE_VALUES // design.n_persons, 1, _MOST_SETS))
    rng = np.random.default_rng(0)
    values = draw_abilities(design, pooled_draws(fit, sets), sets, rng, progressbar=False)

    names = ("median", "lower", "upper")
    return xr.Dataset(
        {name: (("item", "threshold"), limits[k, order]) for k, name in enumerate(names)}
        | {
            "doubtful": ("item", doubtful[order]),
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


def _own_items(spec: ModelSpec, draws: Parameters, factor: int) -> list[int]:
    """List the items that load on a factor or, if all load on every factor, load most on it."""
    own = spec.map.loads[:, factor]
    if spec.map.loads.all() and (mainly := main_factors(spec, draws) == factor).any():
        own = mainly
    return np.flatnonzero(own).tolist()
