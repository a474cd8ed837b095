"""Reading a fit into a design and aligned draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, pairwise
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.order import DRAW_DIMS, WHOLE_FIT, in_order, with_dims
from pymc_fiducial.data.saved import ITEM_VARIABLES, in_saved_order, is_saved, saved_design
from pymc_fiducial.data.saved_families import saved_families
from pymc_fiducial.data.saved_population import (
    population_coordinates,
    population_dims,
    with_population,
)
from pymc_fiducial.factors.evidence import unsupported_factors
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.factors.symmetry import turned, turns_toward
from pymc_fiducial.fits.bands import quantiles
from pymc_fiducial.fits.origin import Origin, read_origin
from pymc_fiducial.fits.own_model import check_same_data, in_model_order
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.graph.translation import Reading
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.step.run_checks import checked_model

#: A fit with more values of item parameters is worked on in parts, of which it has at most so many.
_MOST_VALUES, _MOST_PARTS = 2**23, 8


@dataclass(frozen=True, eq=False)
class Fit:
    """What every result function needs to know about a fit.

    `draws` may be a copy of all that is stored. `at`, `by_draw` and `by_column` give the same
    values in parts, which is how a table of a very large fit stays within memory.
    """

    design: Design  #: without the unbounded items
    stored: Parameters  #: unaligned, with leading axes (chain, draw); may have the unbounded items
    kind: Literal["fiducial", "bayesian"]
    polytope: bool  #: whether the polytope Gibbs sampler made the draws
    max_slope: float | None  #: None in a Bayesian fit
    rotation: str | None = None  #: the method of `rotate`, after which factors may correlate
    communalities: Floats | None = None  #: (chain, draw, item), as `rotate` stored them
    reference: Floats | None = None  #: (item, factor) loadings to align with, if any

    @cached_property
    def draws(self) -> Parameters:
        """The aligned draws of the design's items, with leading axes (chain, draw)."""
        return self._aligned(self.stored, ...)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return self.stored.slopes.shape[:2]

    @property
    def has_unbounded(self) -> bool:
        """Whether draws of the unbounded items are stored too."""
        return self.stored.slopes.shape[2] > self.design.n_items

    @property
    def n_parts(self) -> int:
        """The number of parts; 1 unless the fit is very large."""
        size = sum(values.size for values in self.stored.rows)
        return min(1 + size // _MOST_VALUES, _MOST_PARTS, self.shape[1])

    def at(self, index: Any) -> Parameters:
        """Index the chains and draws of `draws`, without the abilities."""
        return self._aligned(self.stored._replace(abilities=None), index)

    def by_draw(self, function: Callable[[Parameters], np.ndarray]) -> np.ndarray:
        """Return the (chain, draw, ...) values of a function that takes each of `draws` alone."""
        return np.concatenate([function(self.at(part)) for part in self._parts], axis=1)

    def by_column(self, function: Callable[[Parameters], Floats]) -> Iterator[Floats]:
        """Yield the result of `by_draw` in parts of its third axis."""

        def columns(k: int, draws: Parameters) -> Floats:
            return np.array_split(function(draws), self.n_parts, axis=2)[k].copy()

        return (self.by_draw(partial(columns, k)) for k in range(self.n_parts))

    def quantiles(self, function: Callable[[Parameters], Floats], levels: ArrayLike) -> Floats:
        """Return the (level, ...) quantiles of a function of the draws."""
        return np.hstack([quantiles(values, levels, 2) for values in self.by_column(function)])

    @cached_property
    def turns(self) -> Floats:
        """(chain, draw, factor, factor): the matrices that align the stored draws."""
        spec, stored = self.design.spec, self.stored._replace(abilities=None)
        if self.reference is None:
            return np.broadcast_to(np.eye(spec.n_factors), stored.correlation.shape)
        parts = (self._unaligned(stored, part) for part in self._parts)
        return np.concatenate([turns_toward(spec, x, self.reference) for x in parts], axis=1)

    @cached_property
    def unsupported(self) -> Bools:
        """(factor,): which factors cannot be told from noise."""
        return unsupported_factors(self.design, self.at(np.s_[:, :: self.n_parts]))

    @property
    def reported(self) -> Design:
        """The design, with the correlations that an oblique rotation frees."""
        spec = self.design.spec
        if not self.rotation or (self.stored.correlation == np.eye(spec.n_factors)).all():
            return self.design
        population = replace(spec.population, correlated=True)
        return replace(self.design, spec=replace(spec, population=population))

    def _unaligned(self, stored: Parameters, index: Any) -> Parameters:
        draws = stored.apply(itemgetter(index))
        return draws.select(~self.design.whole.unbounded) if self.has_unbounded else draws

    def _aligned(self, stored: Parameters, index: Any) -> Parameters:
        return turned(self.design.spec, self._unaligned(stored, index), self.turns[index])

    @property
    def _parts(self) -> list[tuple[slice, slice]]:
        ends = np.linspace(0, self.shape[1], self.n_parts + 1).astype(int)
        return [np.s_[:, start:end] for start, end in pairwise(ends)]


def read_fit(
    idata: xr.DataTree, model: pm.Model | None = None, *, ability: str | None = None
) -> Fit:
    """Read a fit, which is left as it is.

    Parameters
    ----------
    idata : DataTree
        The result of sampling or of `rotate`, perhaps loaded from disk.
    model : pymc.Model, optional
        The PyMC or Bambi model, unless a builder made it; by default, that of a ``with`` block.
    ability : str, optional
        The abilities' variable, where the model leaves that open and the fit is Bayesian.

    Returns
    -------
    Fit
    """
    posterior, origin = _posterior(idata), read_origin(idata)
    rotation = posterior.attrs.get("rotation")
    reading = None if is_saved(idata) else _reading(model, ability, origin)
    design = saved_design(idata) if reading is None else reading.design
    if reading is not None and not rotation:
        draws = reading.read(in_model_order(idata, posterior, reading.model))
    else:  # the variables are named and labelled as the builders' are
        if reading is not None:
            check_same_data(idata, reading.model)
        design = _rotated(design, idata) if rotation else design
        posterior = in_order(posterior, draw_labels(design))
        draws = named_draws(design.spec, posterior)
    design, fiducial = design.estimable, origin.max_slope is not None
    shares = None
    if fiducial and rotation and "communality" in posterior:
        shares = posterior["communality"].transpose(*DRAW_DIMS, "item").values
    reference = None if rotation or not design.n_factors else reference_loadings(design)
    kind: Any = "fiducial" if fiducial else "bayesian"
    return Fit(design, draws, kind, origin.polytope, origin.max_slope, rotation, shares, reference)


def _reading(model: pm.Model | None, ability: str | None, origin: Origin) -> Reading:
    """Read a user's own model as the step did."""
    if model is None and pm.Model.get_context(error_if_none=False) is None:
        raise ValueError(
            "This fit does not come from one of pymc_fiducial's builders, or has lost its "
            "constant_data group. Pass its model as model=, or call this inside `with model:`."
        )
    model = checked_model(model)
    if ability is None and 0 <= origin.ability_index < len(model.free_RVs):
        ability = model.free_RVs[origin.ability_index].name
    return read_model(model, ability=ability)


def _rotated(design: Design, idata: xr.DataTree) -> Design:
    """Return the design of a result of `rotate`, in which every item loads on every factor."""
    factors, spec = tuple(np.atleast_1d(idata["posterior"]["factor"]).tolist()), design.spec
    if len(factors) != design.n_factors:
        raise ValueError(f"Some factor labels were selected from this fit. {WHOLE_FIT}")
    return Design.of(
        design.responses,
        np.ones_like(spec.map.free),
        factors,
        groups=spec.labels.groups,
        covariates=spec.labels.covariates,
        reference=spec.population.reference,
        lkj_eta=spec.population.lkj_eta,
        **(saved_families(in_saved_order(idata)) if is_saved(idata) else {}),
    ).estimable


def named_draws(spec: ModelSpec, posterior: xr.Dataset) -> Parameters:
    """Read the variables that the builders and `rotate` name."""
    correlated = ["correlation"] * spec.population.correlated
    nominal, fixed = spec.items_with("nominal"), spec.map.fixed
    needed = [True, not nominal.all(), fixed.guesses.size, nominal.any()]
    for name in [*compress(ITEM_VARIABLES, needed), *correlated, *population_dims(spec.population)]:
        if name not in posterior:
            raise ValueError(f"The fit does not store {name!r}. Keep it in var_names.")
    lead = (posterior.sizes["chain"], posterior.sizes["draw"])

    def values(name: str, *dims: str) -> Floats:
        variable = posterior[name]
        absent = [dim for dim in dims if dim not in variable.dims]
        return (
            variable.expand_dims(absent)
            .transpose(*DRAW_DIMS, *dims)
            .values.astype(float, copy=False)
        )

    if "correlation" in posterior:
        correlation = values("correlation", "factor", "factor_bis")
    else:
        correlation = np.tile(np.eye(spec.n_factors), (*lead, 1, 1))
    intercepts = values("intercept", "item", "threshold")
    slopes = (
        values("slope", "item", "factor") if needed[1] else np.zeros((*lead, 1, spec.n_factors))
    )
    if intercepts.shape[2:] != spec.thresholds.shape or slopes.shape[3] != spec.n_factors:
        raise ValueError(f"The draws lack items, thresholds or factors. {WHOLE_FIT}")
    if nominal.any() or slopes.shape[2] < spec.n_items:
        slopes = slopes * np.ones(fixed.slopes.shape)
    guesses = by_category = None
    if fixed.guesses.size:
        guesses = special.logit(values("guessing", "item")) + 0 * fixed.guesses[:, 0]
    if nominal.any():
        by_category = values("category_slope", "item", "threshold", "factor")
        last = spec.thresholds.cumsum(axis=1).argmax(axis=1)
        slopes[:, :, nominal] = by_category[:, :, nominal, last[nominal]]
    draws = Parameters(
        intercepts=intercepts,
        slopes=slopes,
        guesses=guesses,
        category_slopes=by_category,
        correlation=correlation,
        coefficients=np.empty((*lead, 0)),
        abilities=values("ability", "person", "factor") if "ability" in posterior else None,
    )
    return with_population(spec.population, draws, values)


def _posterior(idata: xr.DataTree) -> xr.Dataset:
    """Return the draws, by chain and draw."""
    if not isinstance(idata, xr.DataTree):
        advice = {
            "MultiTrace": " Convert it with pm.to_inference_data(trace, model=model).",
            "ZarrTrace": " Convert it with trace.to_inferencedata().",
        }
        name = type(idata).__name__
        raise TypeError(
            f"Expected the DataTree that sampling returns; got {name}.{advice.get(name, '')}"
        )
    if "posterior" not in idata.children:
        raise ValueError("This DataTree has no posterior group. Pass the result of sampling.")
    posterior = idata["posterior"].to_dataset()
    if "sample" in posterior.dims:
        raise ValueError("The chains of this fit are stacked. Pass it as sampling returned it.")
    posterior = with_dims(posterior, *DRAW_DIMS)
    if not posterior.sizes["chain"] * posterior.sizes["draw"]:
        raise ValueError("This fit has no draws.")
    floats = sorted((x for x in posterior.values() if x.dtype.kind == "f"), key=np.size)
    if floats:  # hyperparameters are NaN throughout, so they cannot tell
        _refuse_unmade(next((x for x in floats if x.notnull().any()), floats[0]))
    return posterior


def _refuse_unmade(variable: xr.DataArray) -> None:
    """Refuse the NaN draws of an interrupted ZarrTrace, or of joined chains of unequal length."""
    made = variable.notnull().any([dim for dim in variable.dims if dim not in DRAW_DIMS])
    if not made.all():
        raise ValueError(
            f"Some draws of this fit were never made: its chains have {made.sum('draw').values} "
            f"of {made.sizes['draw']}. Select finished ones with fit.isel(chain=, draw=)."
        )


def draw_labels(design: Design) -> dict[str, Any]:
    """Return the labels along each dimension of the variables that `named_draws` reads."""
    labels = design.spec.labels
    return {
        "person": design.responses.persons,
        "item": labels.items,
        "threshold": labels.categories[1:],
        "factor": labels.factors,
        "factor_bis": labels.factors,
        **population_coordinates(design),
    }
