"""Telling how a fit's draws were made."""

import logging
from typing import NamedTuple

import numpy as np
import xarray as xr

from pymc_fiducial.data.order import DRAW_DIMS
from pymc_fiducial.step.fiducial_step import FiducialStep

_log = logging.getLogger("pymc.fiducial")


class Origin(NamedTuple):
    """The constants that `FiducialStep` adds to the statistics, and `sample` to the attributes."""

    max_slope: float | None = None  #: None in a Bayesian fit
    polytope: bool = False
    ability_index: int = -1


def sampler_stats(idata: xr.DataTree) -> xr.Dataset:
    """Return the statistics of the posterior's draws, without the prefix that ZarrTrace adds."""
    if "sample_stats" not in idata.children:
        return xr.Dataset()
    stats, posterior = idata["sample_stats"].to_dataset(), idata["posterior"]
    for dim in stats.indexes.keys() & posterior.coords.keys() & set(DRAW_DIMS):
        if (kept := np.isin(stats[dim], posterior[dim])).any():
            stats = stats.isel({dim: kept})
    return stats.rename({name: str(name).removeprefix("sampler_0__") for name in stats})


def read_origin(idata: xr.DataTree) -> Origin:
    """Read the step's constants from the statistics, or else from the posterior's attributes."""
    stats, attrs = sampler_stats(idata), idata["posterior"].attrs
    source = stats if "max_slope" in stats else attrs
    if "max_slope" not in source:
        if not stats and attrs.get("inference_library") == "pymc" and "tuning_steps" in attrs:
            _doubt(attrs["tuning_steps"] == FiducialStep.default_tune_steps)
        return Origin()
    values = {name: np.unique(source[name]) for name in Origin._fields if name in source}
    if any(len(found) != 1 for found in values.values()):
        raise ValueError(
            "This fit joins fiducial and Bayesian draws, or draws made with different options, "
            "such as max_slope. Pass one run at a time."
        )
    origin = Origin(**{name: found.item() for name, found in values.items()})
    return Origin(origin.max_slope, bool(origin.polytope), int(origin.ability_index))


def _doubt(looks_fiducial: bool) -> None:
    """Speak up for a fit of `pm.sample` itself, which marks nothing but the statistics."""
    message = (
        "This fit has lost its sample_stats group, which tells a fiducial fit from a Bayesian "
        "one. If FiducialStep made it, set fit.posterior.attrs['max_slope'] to the step's bound, "
        "which is 20 by default."
    )
    if looks_fiducial:
        raise ValueError(f"{message} If not, delete fit.posterior.attrs['tuning_steps'].")
    _log.warning(f"{message} It is read as Bayesian.")
