"""Which models maximum likelihood serves, and the stages of its search."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.ml.clusters import find_clusters
from pymc_fiducial.ml.coordinates import Coordinates
from pymc_fiducial.ml.likelihood import Derivatives
from pymc_fiducial.ml.search import climb
from pymc_fiducial.ml.surface import Surface
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import Feature, ModelSpec

#: With these go any item family, and ties unless they enter a bounded number.
SUPPORTS = frozenset(
    {
        Feature.PREDICTORS,
        Feature.GRADED,
        Feature.FACTORS,
        Feature.CORRELATIONS,
        Feature.COMMON_SLOPE,
        Feature.FIXED_SLOPES,
        Feature.FIXED_INTERCEPTS,
        Feature.GROUPS,
        Feature.COVARIATES,
        Feature.BOUNDS,
    }
)
MAX_PARAMETERS = 4000
#: By the dimension of the grid: its tolerance in each stage. Coarse stages save time.
_TOLERANCES = ((0.0,), (1e-8,), (3e-3, 1e-5), (1e-2, 1e-5))
#: A stage ends when a Newton step would add less than this to the log likelihood.
_COARSE_GAIN, _FINAL_GAIN = 0.05, 1e-9
#: Within this gain, no estimate is a hundredth of its standard error from the maximum.
_CONVERGED_GAIN = 5e-5


class Maximum(NamedTuple):
    """Where the search for the maximum ended."""

    coordinates: Coordinates
    point: Floats
    derivatives: Derivatives  #: at `point`, in its coordinates
    converged: bool
    reference: Floats  #: (item, factor) loadings that orient the factors, as in a sampled fit


def check_feasible(spec: ModelSpec) -> None:
    """Refuse a design that is not covered, or whose integral or information would be too large."""
    if spec.labels.terms and not spec.n_factors:
        raise ValueError(
            "Maximum likelihood covers no ordinal or probit regression. Sampling does."
        )
    supported = SUPPORTS | {family.name for family in spec.families}
    # A bound on a number is a limit of a coordinate only if that coordinate is the number.
    rows, bounds = spec.map, spec.bounds
    terms, offsets = np.diff(rows.weights.indptr), rows.fixed.join() != 0
    mixed = rows.fixed.split((terms > 0) & ((terms > 1) | (rows.weights.sum(1) != 1) | offsets))
    limits = [x for x in (bounds.intercepts, bounds.difficulties) if x is not None]
    if not mixed.slopes.any() and not any(np.isfinite(x[mixed.intercepts]).any() for x in limits):
        supported |= {Feature.TIES}
    spec.require(supported, "Maximum likelihood", "Fiducial and Bayesian sampling do.")
    find_clusters(spec)
    # A bank's items count too: the information on the groups passes through theirs.
    slopes = spec.map.free | spec.map.loads & spec.given[:, None]
    per_slope = np.where(spec.items_with("nominal"), spec.thresholds.sum(axis=1), 1)
    size = spec.has_logit.sum() + per_slope @ slopes.sum(axis=1) + spec.size - spec.map.size
    if size > MAX_PARAMETERS:
        raise ValueError(
            f"Maximum likelihood serves up to {MAX_PARAMETERS:,} intercepts and slopes, and this "
            f"model has {size:,}. Fiducial and Bayesian sampling have no such limit."
        )


def maximize(design: Design, max_slope: float = 20.0, max_iterations: int = 500) -> Maximum:
    """Maximize the marginal likelihood, with every slope between ``-max_slope`` and `max_slope`."""
    check_feasible(design.spec)
    reference = reference_loadings(design)
    coordinates = Coordinates(design, reference, max_slope)
    surface = Surface(design, coordinates)
    point, tolerances = coordinates.start, _TOLERANCES[surface.dimensions]
    for tolerance in tolerances:
        gain = _FINAL_GAIN if tolerance == tolerances[-1] else _COARSE_GAIN
        point, derivatives, left = climb(surface, point, tolerance, gain, max_iterations)
    return Maximum(coordinates, point, derivatives, left < _CONVERGED_GAIN, reference)
