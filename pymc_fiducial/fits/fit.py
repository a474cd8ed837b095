"""Reading a fit into a design and aligned draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.saved import is_saved, saved_design
from pymc_fiducial.factors.evidence import unsupported_factors
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.factors.symmetry import align
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Fit:
    """What every result function needs to know about a fit."""

    design: Design  #: without the unbounded items, as are the draws
    draws: Parameters  #: aligned, with leading axes (chain, draw)
    kind: Literal["fiducial", "bayesian"]
    polytope: bool  #: whether the polytope Gibbs sampler made the draws
    max_slope: float | None  #: None in a Bayesian fit
    rotation: str | None = None  #: the method of `rotate`, after which factors may correlate
    stored: Parameters | None = None  #: unaligned draws of all items, unless the fit is rotated
    communalities: Floats | None = None  #: (chain, draw, item), as `rotate` stored them

    @cached_property
    def unsupported(self) -> Bools:
        """(factor,): which factors cannot be told from noise."""
        return unsupported_factors(self.design, self.draws)

    @property
    def reported(self) -> Design:
        """The design, with the correlations that an oblique rotation frees."""
        spec = self.design.spec
        if not self.rotation or (self.draws.correlation == np.eye(spec.n_factors)).all():
            return self.design
        population = replace(spec.population, correlated=True)
        return replace(self.design, spec=replace(spec, population=population))


def read_fit(
    idata: xr.DataTree, model: pm.Model | None = None, *, ability: str | None = None
) -> Fit:
    """Read a fit, which is left as it is.

    Parameters
    ----------
    idata : DataTree
        The result of sampling or of `rotate`, perhaps loaded from disk.
    model : pymc.Model, optional
        The model, unless a builder made it.
    ability : str, optional
        The abilities' variable, where the model leaves that open and the fit is Bayesian.

    Returns
    -------
    Fit
    """
    if not isinstance(idata, xr.DataTree):
        raise TypeError(f"Expected the DataTree that sampling returns; got {type(idata).__name__}.")
    if "posterior" not in idata.children:
        raise ValueError("This DataTree has no posterior group. Pass the result of sampling.")
    posterior = _by_chain_and_draw(idata["posterior"].to_dataset())
    stats = idata["sample_stats"].to_dataset() if "sample_stats" in idata.children else xr.Dataset()
    rotation = posterior.attrs.get("rotation")
    if is_saved(idata):
        design, reading = saved_design(idata), None
    elif model is None:
        raise ValueError(
            "This fit does not come from one of pymc_fiducial's builders, or has lost its "
            "constant_data group. Pass its model as model=."
        )
    else:
        reading = read_model(model, ability=ability or _ability_name(stats, model))
        design = reading.design
    if rotation:
        factors = tuple(posterior["factor"].values.tolist())
        free = np.ones_like(design.spec.map.free)
        design = Design.of(design.responses, free, factors, lkj_eta=design.spec.population.lkj_eta)
        design = design.estimable
    if rotation or reading is None:
        posterior = _in_order(posterior, design)
    draws = (
        named_draws(design.spec, posterior) if rotation or not reading else reading.read(posterior)
    )
    stored = None if rotation else draws._replace(abilities=None)
    if design.unbounded.any():
        design, draws = design.estimable, draws.select(~design.unbounded)
    if not rotation and design.n_factors:
        draws = align(design.spec, draws, reference_loadings(design))
    if "max_slope" not in stats:
        return Fit(design, draws, "bayesian", False, None, rotation, stored)
    polytope = "polytope" in stats and bool(stats["polytope"].values.any())
    fit = Fit(design, draws, "fiducial", polytope, float(stats["max_slope"].values.max()), rotation)
    if rotation and "communality" in posterior:
        shares = posterior["communality"].transpose("chain", "draw", "item").values
        return replace(fit, communalities=shares)
    return fit


def named_draws(spec: ModelSpec, posterior: xr.Dataset) -> Parameters:
    """Read the variables that the builders and `rotate` name."""
    for name in ["intercept", "slope", *["correlation"] * spec.population.correlated]:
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
        correlation = np.tile(np.eye(spec.n_factors), (*lead, 1, 1))
    return Parameters(
        intercepts=values("intercept", "item", "threshold"),
        slopes=values("slope", "item", "factor") * np.ones(spec.map.free.shape),
        correlation=correlation,
        coefficients=np.empty((*lead, 0)),
        abilities=values("ability", "person", "factor") if "ability" in posterior else None,
    )


def _by_chain_and_draw(posterior: xr.Dataset) -> xr.Dataset:
    """Restore a dimension that selecting one chain or one draw has dropped."""
    if "sample" in posterior.dims:
        raise ValueError("The chains of this fit are stacked. Pass it as sampling returned it.")
    posterior = posterior.expand_dims([d for d in ("chain", "draw") if d not in posterior.dims])
    if not posterior.sizes["chain"] * posterior.sizes["draw"]:
        raise ValueError("This fit has no draws.")
    return posterior


def _in_order(posterior: xr.Dataset, design: Design) -> xr.Dataset:
    """Put the posterior's labels in the design's order, which sorting it may have changed."""
    labels = design.spec.labels
    wanted = {
        "person": design.responses.persons,
        "item": labels.items,
        "threshold": labels.categories[1:],
        "factor": labels.factors,
        "factor_bis": labels.factors,
    }
    for dim in wanted.keys() & posterior.indexes.keys():
        positions = posterior.indexes[dim].get_indexer(wanted[dim])
        if (positions < 0).any():
            raise ValueError(
                f"The posterior lacks {listing(wanted[dim], where=positions < 0, noun=dim)}. "
                "Pass the whole fit, and select from the result."
            )
        if not np.array_equal(positions, np.arange(posterior.sizes[dim])):
            posterior = posterior.isel({dim: positions})
    return posterior


def _ability_name(stats: xr.Dataset, model: pm.Model) -> str | None:
    """Name the variable that the step took for the abilities, which a model may leave open."""
    index = int(stats["ability_index"].values.max()) if "ability_index" in stats else -1
    variables = getattr(model, "free_RVs", [])
    return variables[index].name if 0 <= index < len(variables) else None
