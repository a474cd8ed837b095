"""Maximum likelihood by SciPy's trust-region Newton method, with exact derivatives."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.ml.clusters import find_clusters
from pymc_fiducial.ml.coordinates import Coordinates
from pymc_fiducial.ml.likelihood import Derivatives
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
_LEAST_ODDS = 1e-9  # of a guess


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
    point, held = coordinates.start, np.zeros(len(coordinates.start), bool)
    tolerances = _TOLERANCES[surface.dimensions]
    if not np.isfinite(surface.at(point, tolerances[0]).value):
        raise ValueError("The model's bounds leave no room for a graded item's ordered intercepts.")
    for tolerance in tolerances:
        gain = _FINAL_GAIN if tolerance == tolerances[-1] else _COARSE_GAIN
        point, held = _search(surface, point, held, tolerance, gain, max_iterations)
    derivatives = surface.at(point, tolerances[-1])
    converged = _newton_gain(derivatives, ~held, ridge=1e-5) < _CONVERGED_GAIN
    return Maximum(coordinates, point, derivatives, converged, reference)


def _search(
    surface: Surface, point: Floats, held: Bools, tolerance: float, gain: float, budget: int
) -> tuple[Floats, Bools]:
    """Climb, holding each coordinate that meets a limit for as long as it presses against it."""
    lower, upper = surface.coordinates.lower, surface.coordinates.upper
    while budget > 0:
        path = _climb(surface, point, ~held, tolerance, gain, budget)
        point, budget = path[-1], budget - len(path)
        beyond = point - np.clip(point, lower, upper)
        if beyond.any():
            # Stop at every limit that the step passed, or, if that loses height, at the first.
            step, before = point - path[-2], surface.at(path[-2], tolerance).value
            excess = np.divide(beyond, step, out=np.zeros_like(step), where=beyond != 0)
            if not surface.at(np.clip(point, lower, upper), tolerance).value > before:
                point, beyond = point - excess.max() * step, excess == excess.max()
            point, held = np.clip(point, lower, upper), held | (beyond != 0)
            continue
        outward = np.where(upper - point < point - lower, 1, -1)
        released = held & (outward * surface.at(point, tolerance).gradient < -1e-6)
        if not released.any():
            break
        held = held & ~released
    return point, held


def _climb(
    surface: Surface, start: Floats, moving: Bools, tolerance: float, gain: float, budget: int
) -> list[Floats]:
    """Return the points of a climb that ends near the top, or just after it passes a limit."""
    path = [start]
    if not moving.any():
        return path
    # The surface has tiny steps where the grid changes, so some failures in a row end the climb.
    patience = 2 if gain == _COARSE_GAIN else 8

    # A guess moves as the root of its odds, in which a maximum at zero is like any other.
    guesses = surface.coordinates.guesses[moving]
    first = start[moving]
    first[guesses] = np.sqrt(np.maximum(np.exp(first[guesses]) - _LEAST_ODDS, 0.0))

    def whole(values: Floats) -> Floats:
        point = start.copy()
        point[moving] = np.where(guesses, np.log(values**2 + _LEAST_ODDS), values)
        return point

    def at(values: Floats) -> Derivatives:
        found, odds = surface.at(whole(values), tolerance), values**2 + _LEAST_ODDS
        rates = np.where(guesses, 2 * values / odds, 1.0)
        gradient, hessian = found.gradient[moving], found.hessian[np.ix_(moving, moving)]
        hessian *= np.outer(rates, rates)
        hessian[guesses, guesses] += (gradient * (2 / odds - rates**2))[guesses]
        return found._replace(gradient=gradient * rates, hessian=hessian)

    def check(values: Floats) -> None:
        point, here = whole(values), at(values)
        stuck = len(path) >= patience and np.array_equal(point, path[-patience])
        path.append(point)
        outside = (point < surface.coordinates.lower) | (point > surface.coordinates.upper)
        # The last term is the rounding error of the log likelihood itself.
        if stuck or outside.any() or _newton_gain(here) < gain + 1e-13 * abs(here.value):
            raise StopIteration

    optimize.minimize(
        lambda values: -at(values).value,
        first,
        jac=lambda values: -at(values).gradient,
        hess=lambda values: -at(values).hessian,
        method="trust-exact",
        callback=check,
        options={
            "initial_trust_radius": np.sqrt(moving.sum()) / 2,
            "gtol": 1e-9,
            "maxiter": budget,
        },
    )
    return path


def _newton_gain(derivatives: Derivatives, moving: Any = slice(None), ridge: float = 1e-7) -> float:
    """Return what a Newton step would gain; infinity if the point is near no maximum.

    The ridge lets a model that is not identified, and so has flat directions, converge.
    """
    information, gradient = -derivatives.hessian[moving][:, moving], derivatives.gradient[moving]
    try:
        factor = linalg.cho_factor(information + ridge * np.diag(1 + np.abs(np.diag(information))))
    except linalg.LinAlgError:
        return np.inf
    return float(gradient @ linalg.cho_solve(factor, gradient)) / 2
