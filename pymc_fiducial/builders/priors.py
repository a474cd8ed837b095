"""The builders' priors, and what ``priors=`` may replace them with."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.multivariate import LKJCorrRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.pymc_internals import lkj_arguments
from pymc_fiducial.graph.variables import free_variables, random_point, support
from pymc_fiducial.messages import listing

type Priors = Mapping[str, Any]

_DEFAULT_SCALES = {"intercept": 3.0, "slope": 2.5}


def check_priors(priors: Priors | None, correlated: bool, guessed: bool) -> Priors:
    """Refuse priors for variables that the model does not have."""
    names = [*_DEFAULT_SCALES, *["correlation"] * correlated, *["guessing"] * guessed]
    if priors is None:
        return {}
    if not isinstance(priors, Mapping):
        raise TypeError("priors= is a mapping, such as {'slope': pm.LogNormal.dist(0, 0.5)}.")
    unknown = [name for name in priors if name not in names]
    if unknown:
        raise ValueError(f"priors= names {listing(unknown)}; this model has {listing(names)}.")
    return priors


def lkj_eta(priors: Priors) -> float:
    """Return the shape of the correlations' LKJ law."""
    eta = priors.get("correlation", 1.0)
    if isinstance(eta, TensorVariable) and eta.owner and isinstance(eta.owner.op, LKJCorrRV):
        eta = lkj_arguments(eta)[1].eval(mode="FAST_COMPILE").item()
    if not isinstance(eta, Real) or not 0 < float(eta) < np.inf:
        raise ValueError(
            f"priors['correlation'] is the positive shape eta of an LKJ law; got {eta!r}."
        )
    return float(eta)


def item_prior(priors: Priors, role: str, dims: tuple[str, ...]) -> TensorVariable:
    """Return the distribution of a `role`'s parameters, along dimensions of the current model."""
    model = pm.modelcontext(None)
    size = [model.dim_lengths[dim] for dim in dims] or None
    if role == "guessing" and role not in priors:
        return pm.Beta.dist(5.0, 17.0, size=size)
    if role not in priors:
        return pm.Normal.dist(0.0, _DEFAULT_SCALES[role], size=size)
    prior = priors[role]
    if callable(prior) and not isinstance(prior, type):
        prior = prior()
    if not _is_scalar_distribution(prior) or prior.name is not None:
        raise TypeError(
            f"priors[{role!r}] must be a continuous, unnamed distribution of one number, such as "
            f"pm.Normal.dist(0, 2), or a function that returns one; got {prior!r}."
        )
    shape, given = tuple(len(model.coords[dim]) for dim in dims), prior.type.shape
    if len(given) > len(shape) or any(
        length not in (1, None, wanted)
        for length, wanted in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"priors[{role!r}] has shape {given}, but the {role}s have shape {shape}.")
    return change_dist_size(prior, size or ())


def prior_limits(prior: TensorVariable) -> Floats | None:
    """Return the (..., 2) limits of a prior's support, or None if it has none."""
    model = pm.modelcontext(None)
    rng = np.random.default_rng(0)
    point = (
        random_point(free_variables(model, rng), rng) if sources([prior], model.free_RVs) else {}
    )
    limits = np.stack(np.broadcast_arrays(*support(prior, point)), axis=-1)
    return limits if np.isfinite(limits).any() else None


def _is_scalar_distribution(prior: Any) -> bool:
    if not isinstance(prior, TensorVariable) or prior.owner is None:
        return False
    return getattr(prior.owner.op, "ndim_supp", None) == 0 and prior.dtype.startswith("float")
