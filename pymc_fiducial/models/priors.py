"""The builders' priors, and what ``priors=`` may replace them with."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import LKJCorrRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Ordered
from pytensor.tensor import TensorVariable

from pymc_fiducial.numerics.naming import listing

type Priors = Mapping[str, Any]

_DEFAULT_SCALES = {"intercept": 3.0, "slope": 2.5}


def check_priors(priors: Priors | None, correlated: bool) -> Priors:
    """Refuse priors for variables that the model does not have."""
    names = [*_DEFAULT_SCALES, *["correlation"] * correlated]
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
        eta = eta.owner.inputs[-1].eval(mode="FAST_COMPILE").item()
    if not isinstance(eta, Real) or not 0 < float(eta) < np.inf:
        raise ValueError(
            f"priors['correlation'] is the positive shape eta of an LKJ law; got {eta!r}."
        )
    return float(eta)


def item_variable(
    priors: Priors, role: str, name: str, dims: tuple[str, ...], **options: Any
) -> TensorVariable:
    """Add the free variable `name` to the current model, with the prior of its `role`."""
    model = pm.modelcontext(None)
    prior = priors.get(role, None)
    if prior is None:
        return pm.Normal(name, 0.0, _DEFAULT_SCALES[role], dims=dims or None, **options)
    if not isinstance(prior, TensorVariable):
        if not callable(prior) or isinstance(prior, type):
            raise TypeError(
                f"priors[{role!r}] must be a distribution, such as pm.Normal.dist(0, 2), or a "
                f"function that returns one; got {prior!r}."
            )
        return item_variable({role: prior()}, role, name, dims, **options)
    shape = tuple(len(model.coords[dim]) for dim in dims)
    given = tuple(prior.shape.eval(mode="FAST_COMPILE").tolist())
    if len(given) > len(shape) or any(
        length not in (1, wanted) for length, wanted in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"priors[{role!r}] has shape {given}, but {name} has shape {shape}.")
    variable = change_dist_size(prior, [model.dim_lengths[dim] for dim in dims])
    return model.register_rv(variable, name, dims=dims or None, **options)


class DescendingByItem(Ordered):
    """Keep each item's intercepts in descending order, in a vector that lists item after item.

    Parameters
    ----------
    first : tensor of int, (intercept,)
        Where the item of each intercept begins.
    """

    def __init__(self, first: TensorVariable) -> None:
        super().__init__(ascending=False)
        self.first = first

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Turn each item's first intercept and log gaps into its intercepts."""
        drop = pt.cumsum(pt.where(self._begins(), 0.0, pt.exp(value)), axis=-1)
        return value[..., self.first] - (drop - drop[..., self.first])

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Invert `backward`."""
        before = value[..., pt.arange(self.first.shape[0]) - 1]
        begins = self._begins()
        return pt.where(begins, value, pt.log(pt.where(begins, 1.0, before - value)))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the logarithm of the Jacobian determinant of `backward`."""
        return pt.where(self._begins(), 0.0, value).sum(axis=-1)

    def _begins(self) -> TensorVariable:
        return pt.eq(self.first, pt.arange(self.first.shape[0]))
