"""A model's free variables: their shapes, transforms and supports, and random values for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.multivariate import LKJCorrRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from pytensor.tensor.random.op import RandomVariable

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.lkj import LKJRatiosRV
from pymc_fiducial.graph.pymc_internals import LKJCholeskyCovRV, default_transforms, lkj_arguments

#: Values of random variables, on their own scale.
type Point = dict[Any, Any]

_OPAQUE = (CustomDistRV, CustomSymbolicDistRV, CensoredRV)


@dataclass(eq=False)
class FreeVariable:
    """A continuous free variable, which is a function of an unconstrained one."""

    rv: TensorVariable
    shape: tuple[int, ...]
    value: TensorVariable  #: what PyMC's steps sample
    transform: Any  #: the model's, or the distribution's own if the model switched it off
    default_transform: Any
    transformed: bool  #: whether `value` is unconstrained, rather than the variable itself
    dims: tuple[str | None, ...]
    parents: list[Variable]  #: the free variables in its prior's parameters

    @property
    def name(self) -> str:
        """The name in the model."""
        return str(self.rv.name)

    @cached_property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def is_lkj(self) -> bool:
        """Whether it stands for a correlation or covariance matrix."""
        return isinstance(self.rv.owner.op, LKJCorrRV | LKJRatiosRV | LKJCholeskyCovRV)

    @property
    def is_normal(self) -> bool:
        """Whether its prior is an unrestricted normal one."""
        return type(self.rv.owner.op) in (NormalRV, MvNormalRV) and self.transform is None

    @cached_property
    def is_standard(self) -> bool:
        """Whether its prior is the standard normal one."""
        if not self.is_normal or self.parents:
            return False
        node = self.rv.owner
        mean, spread = evaluate(node.op.dist_params(node), {})
        unit = np.eye(self.shape[-1]) if isinstance(node.op, MvNormalRV) else 1.0
        return bool((mean == 0).all() and (spread == unit).all())

    @property
    def hides_support(self) -> bool:
        """Whether its prior may have limits that no transform shows."""
        return self.transform is None and isinstance(self.rv.owner.op, _OPAQUE)

    @property
    def distribution(self) -> str:
        """The name of its prior."""
        return distribution_name(self.rv)

    @cached_property
    def unconstrained_shape(self) -> tuple[int, ...]:
        """The shape of the unconstrained variable."""
        if self.transform is None or self.transform.ndim_supp == 0:
            return self.shape
        forward = self.transform.forward(self.rv, *self.rv.owner.inputs)
        return evaluate([forward], {self.rv: np.ones(self.shape)})[0].shape

    @cached_property
    def backward(self) -> tuple[TensorVariable, TensorVariable]:
        """The unconstrained variable, and the graph that computes this one from it."""
        if self.transform is None:
            return self.value, self.value
        return self.value, self.transform.backward(self.value, *self.rv.owner.inputs)

    def constrain(self, unconstrained: Any, point: Point) -> Floats:
        """Compute the variable from its unconstrained form, given the variables before it."""
        source, graph = self.backward
        return evaluate([graph], point | {source: np.asarray(unconstrained, source.dtype)})[0]

    def random(self, point: Point, rng: np.random.Generator, spread: float = 1.0) -> Floats:
        """Draw some value in the support."""
        if isinstance(self.rv.owner.op, LKJCorrRV):  # its transform takes long to build
            rows = np.tril(rng.normal(size=self.shape), -1) + np.eye(self.shape[-1])
            return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
        return self.constrain(rng.normal(0.0, spread, self.unconstrained_shape), point)


def free_variables(model: pm.Model, rng: np.random.Generator) -> dict[Variable, FreeVariable]:
    """Describe the model's continuous free variables, parents first."""
    variables: dict[Variable, FreeVariable] = {}
    point: Point = {}
    for rv in model.free_RVs:
        if not rv.dtype.startswith("float"):
            continue
        transform, default = model.rvs_to_transforms[rv], default_transforms(rv.owner.op, rv)
        variables[rv] = variable = FreeVariable(
            rv=rv,
            shape=_shape(rv, point),
            value=model.rvs_to_values[rv],
            transform=transform or default,
            default_transform=default,
            transformed=transform is not None,
            dims=tuple(model.named_vars_to_dims.get(rv.name) or (None,) * rv.ndim),
            parents=sources(rv.owner.inputs, variables),
        )
        point[rv] = variable.random(point, rng)
    return variables


def random_point(
    variables: dict[Variable, FreeVariable], rng: np.random.Generator, spread: float = 1.0
) -> Point:
    """Draw values whose unconstrained forms have standard deviation `spread`."""
    point: Point = {}
    for rv, variable in variables.items():
        point[rv] = variable.random(point, rng, spread)
    return point


def ancestry(
    below: Iterable[FreeVariable], variables: dict[Variable, FreeVariable]
) -> list[FreeVariable]:
    """List the variables that the priors of those `below` depend on, directly or not."""
    above = {rv for variable in below for rv in variable.parents}
    for variable in reversed(variables.values()):
        if variable.rv in above:
            above.update(variable.parents)
    return [variable for variable in variables.values() if variable.rv in above]


def support(rv: TensorVariable, point: Point | None = None) -> tuple[Floats, Floats]:
    """Return the lower and upper limits of a scalar distribution, which broadcast to its shape."""
    transform = default_transforms(rv.owner.op, rv)
    if transform is None or transform.ndim_supp != 0:
        return np.array(-np.inf), np.array(np.inf)
    ends = [np.full((1,) * rv.ndim, end) for end in (-np.inf, np.inf)]
    graphs = [transform.backward(pm.math.constant(end), *rv.owner.inputs) for end in ends]
    first, second = evaluate(graphs, point or {})
    return np.minimum(first, second), np.maximum(first, second)


def distribution_name(rv: Variable) -> str:
    """Name a random variable's distribution."""
    op = rv.owner.op
    name = getattr(op, "_print_name", ("Unknown",))[0]
    return type(op).__name__.removesuffix("RV") if name == "Unknown" else name


def _shape(rv: TensorVariable, point: Point) -> tuple[int, ...]:
    if None not in rv.type.shape:
        return rv.type.shape
    op, inputs = rv.owner.op, rv.owner.inputs
    if isinstance(op, LKJCholeskyCovRV):
        n = int(evaluate(lkj_arguments(rv)[:1], point)[0])
        return (n * (n + 1) // 2,)
    if isinstance(op, RandomVariable | TruncatedRV):
        size = inputs[1]
    else:
        size = op.size_param(rv.owner) if getattr(op, "extended_signature", None) else None
    batch = None if size is None else evaluate([size], point)[0]
    if isinstance(op, LKJCorrRV):
        n = int(evaluate(lkj_arguments(rv)[:1], point)[0])
        return (*(() if batch is None else batch.tolist()), n, n)
    if batch is not None and len(batch) == rv.ndim:
        return tuple(batch.tolist())
    return np.shape(evaluate([rv], point)[0])
