"""A distribution whose entries descend within each item, for the intercepts of graded items."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, support_point
from pymc.distributions.transforms import Transform
from pymc.logprob.basic import logp
from pytensor.tensor import TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from pymc_fiducial.array_types import Ints
from pymc_fiducial.graph.pymc_internals import default_transforms, log_densities, support_points


class DescendingRV(SymbolicRandomVariable):
    """Draws of a scalar distribution, sorted within each item.

    The entries are read in C order, item after item. The second input has the shape of the first
    and counts how many entries of the same item come before each one.
    """

    inline_logprob = False
    extended_signature = "(),()->()"
    _print_name = ("Descending", "\\operatorname{Descending}")

    def __init__(self, *args: Any, transform: "_LogGaps", **kwargs: Any) -> None:
        self.transform = transform
        super().__init__(*args, **kwargs)


def descending(prior: TensorVariable, rank: TensorSharedVariable) -> TensorVariable:
    """Return the variable that `DescendingRV` describes."""
    draw, counts = prior.type(), rank.type()
    order = pt.argsort(-draw.ravel())
    by_item = pt.argsort(_first(counts)[order] * order.size + pt.arange(order.size))
    ordered = draw.ravel()[order[by_item]].reshape(draw.shape)
    op = DescendingRV(
        inputs=[draw, counts], outputs=[ordered], transform=_LogGaps(rank.get_value())
    )
    return op(prior, rank)


class _LogGaps(Transform):
    """Each item's first entry, then the logarithms of the gaps between its entries."""

    name = "ordered"
    ndim_supp = 1

    def __init__(self, rank: Ints) -> None:
        self.width = int(rank.max()) + 1
        self.rank = rank

    def _rank(self, inputs: Any) -> TensorVariable:
        """Take the counts from a `DescendingRV`, or hold them where a flat prior replaced it."""
        return inputs[1] if isinstance(inputs[0], TensorVariable) else pt.constant(self.rank)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        flat, rank = value.ravel(), self._rank(inputs).ravel()
        steps = np.arange(self.width - 1)
        gaps = pt.exp(flat)[pt.maximum(pt.arange(rank.size)[:, None] - steps, 0)]
        drop = pt.where(steps < rank[:, None], gaps, 0.0).sum(axis=-1)
        return (flat[_first(rank)] - drop).reshape(value.shape)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        flat, later = value.ravel(), self._rank(inputs).ravel() > 0
        gaps = pt.where(later, flat[pt.arange(flat.size) - 1] - flat, 1.0)
        return pt.where(later, pt.log(gaps), flat).reshape(value.shape)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.where(self._rank(inputs) > 0, value, 0.0).sum(axis=-1)


def _first(rank: TensorVariable) -> TensorVariable:
    """Return the flat position at which each entry's item begins."""
    return pt.arange(rank.size) - rank.ravel()


@default_transforms.register(DescendingRV)
def _transform(op: DescendingRV, rv: TensorVariable) -> Transform:
    return op.transform


@support_points.register(DescendingRV)
def _start(
    op: DescendingRV, rv: TensorVariable, prior: TensorVariable, rank: TensorVariable
) -> Any:
    centre = support_point(prior).ravel()[_first(rank)].reshape(rank.shape)
    return centre + (op.transform.width - 1) / 2 - rank


@log_densities.register(DescendingRV)
def _log_density(
    op: DescendingRV, values: Any, prior: TensorVariable, rank: TensorVariable, **kwargs: Any
) -> TensorVariable:
    [value] = values
    before = value.ravel()[pt.arange(value.size) - 1].reshape(value.shape)
    # An item's k entries have k! orders.
    density = logp(prior, value) + pt.log1p(rank.astype(value.dtype))
    return pt.where(pt.eq(rank, 0) | (value <= before), density, -np.inf)
