"""All that the package takes from PyMC beyond its public interface.

A new release of PyMC that changes any of this needs changes here alone.
"""

from typing import Any

import pymc as pm
from pymc.distributions.distribution import _support_point as support_points
from pymc.distributions.multivariate import _LKJCholeskyCovRV as LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform as default_transforms
from pymc.logprob.abstract import _logprob as log_densities
from pytensor.tensor import TensorVariable

__all__ = ["LKJCholeskyCovRV", "default_transforms", "log_densities", "support_points"]


def lkj_arguments(rv: TensorVariable) -> list[Any]:
    """Return the size and the shape ``eta`` of an LKJ variable."""
    first = 1 if isinstance(rv.owner.op, LKJCholeskyCovRV) else 2
    return rv.owner.inputs[first : first + 2]


def without_initial_values(model: pm.Model) -> pm.Model:
    """Return a view of the model that PyMC will convert to a graph."""
    view = object.__new__(type(model))
    view.__dict__.update(model.__dict__, rvs_to_initial_values={})
    return view
