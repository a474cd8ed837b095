"""Reading a fit into a design and aligned draws."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.data.saved import is_saved, saved_design
from pymc_fiducial.design import Design, Floats, Parameters
from pymc_fiducial.numerics.reference import reference_loadings
from pymc_fiducial.numerics.symmetry import align


@dataclass(frozen=True, eq=False)
class Fit:
    """What every result function needs to know about a fit."""

    design: Design
    draws: Parameters  #: aligned, with leading axes (chain, draw)
    kind: Literal["fiducial", "bayesian"]
    polytope: bool  #: whether the polytope Gibbs sampler made the draws
    max_slope: float | None  #: None in a Bayesian fit
    rotation: str | None = None  #: the method of `rotate`, after which factors may correlate


def read_fit(idata: xr.DataTree, model: pm.Model | None = None) -> Fit:
    """Read a fit, which is left as it is.

    Parameters
    ----------
    idata : DataTree
        The result of sampling or of `rotate`, perhaps loaded from disk.
    model : pymc.Model, optional
        The model, unless a builder made it.

    Returns
    -------
    Fit
    """
    if not isinstance(idata, xr.DataTree):
        raise TypeError(f"Expected the DataTree that sampling returns; got {type(idata).__name__}.")
    if "posterior" not in idata.children:
        raise ValueError("This DataTree has no posterior group. Pass the result of sampling.")
    posterior = idata["posterior"].to_dataset()
    rotation = posterior.attrs.get("rotation")
    if is_saved(idata):
        design = saved_design(idata)
        draws = named_draws(design, posterior)
    elif model is None:
        raise ValueError(
            "This fit does not come from one of pymc_fiducial's builders, or has lost its "
            "constant_data group. Pass its model as model=."
        )
    else:
        from pymc_fiducial.graph.reader import read_model

        reading = read_model(model)
        design = reading.design
        draws = named_draws(design, posterior) if rotation else reading.read(posterior)
    stats = idata["sample_stats"].to_dataset() if "sample_stats" in idata.children else xr.Dataset()
    if not rotation and design.n_factors:
        draws = align(design, draws, reference_loadings(design))
    if "max_slope" not in stats:
        return Fit(design, draws, "bayesian", False, None, rotation)
    polytope = "polytope" in stats and bool(stats["polytope"].values.any())
    return Fit(
        design, draws, "fiducial", polytope, float(stats["max_slope"].values.max()), rotation
    )


def named_draws(design: Design, posterior: xr.Dataset) -> Parameters:
    """Read the variables that the builders and `rotate` name."""
    for name in ["intercept", "slope", *["correlation"] * design.correlated]:
        if name not in posterior:
            raise ValueError(f"The fit does not store {name!r}. Keep it in var_names.")
    lead = (posterior.sizes["chain"], posterior.sizes["draw"])

    def values(name: str, *dims: str) -> Floats:
        variable = posterior[name]
        absent = [dim for dim in dims if dim not in variable.dims]
        return variable.expand_dims(absent).transpose("chain", "draw", *dims).values

    if "correlation" in posterior:
        correlation = posterior["correlation"].transpose("chain", "draw", ...).values
    else:
        correlation = np.tile(np.eye(design.n_factors), (*lead, 1, 1))
    return Parameters(
        intercepts=values("intercept", "item", "threshold"),
        slopes=values("slope", "item", "factor") * np.ones(design.free.shape),
        correlation=correlation,
        coefficients=np.empty((*lead, 0)),
        abilities=values("ability", "person", "factor") if "ability" in posterior else None,
    )
