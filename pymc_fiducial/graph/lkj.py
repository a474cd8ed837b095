"""The LKJ law as a vector in which no entry is constant.

``pm.LKJCorr`` is a triangular matrix, whose zeros make PyMC's convergence checks divide by zero.
Here the variable lists, row by row, the entries below the diagonal of that Cholesky factor, each
divided by its row's diagonal entry. These ratios are unbounded, and the rows are independent: with
``n`` factors, row ``i`` is a standard normal vector over the root of a chi-square with
``2 eta + n - 1 - i`` degrees of freedom.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_fiducial.array_types import Floats


class LKJRatiosRV(SymbolicRandomVariable):
    """Draws of `LKJRatios`. The inputs are those of ``pm.LKJCorr``."""

    name = "lkj_ratios"
    extended_signature = "[rng],[size],(),()->[rng],(p)"
    _print_name = ("LKJRatios", "\\operatorname{LKJRatios}")

    @classmethod
    def rv_op(cls, n: Any, eta: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Build the graph of a draw."""
        n, eta = pt.as_tensor(n), pt.as_tensor(eta)
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        batch = () if rv_size_is_none(size) else tuple(size)
        rows = _rows(n)
        after, normal = pt.random.normal(size=(*batch, len(rows)), rng=rng, return_next_rng=True)
        after, chi_square = pt.random.gamma(
            _freedom(n, eta) / 2, scale=2.0, size=(*batch, n), rng=after, return_next_rng=True
        )
        ratios = normal / pt.sqrt(chi_square[..., rows])
        return cls(inputs=[rng, size, n, eta], outputs=[after, ratios])(rng, size, n, eta)

    def update(self, node: Apply) -> dict[Variable, Variable]:
        """Say which output is the generator's next state."""
        return {node.inputs[0]: node.outputs[0]}


class LKJRatios(Continuous):
    """The ratios that stand for an ``n`` by ``n`` LKJ(``eta``) correlation matrix."""

    rv_type = LKJRatiosRV
    rv_op = LKJRatiosRV.rv_op

    @classmethod
    def dist(cls, n: int, eta: float, **kwargs: Any) -> TensorVariable:  # type: ignore[override]
        """Return the distribution outside a model."""
        return super().dist([n, np.float64(eta)], **kwargs)

    @staticmethod
    def support_point(rv: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the ratios of the identity matrix."""
        return pt.zeros_like(rv)

    @staticmethod
    def logp(value: TensorVariable, n: TensorConstant, eta: TensorVariable) -> TensorVariable:
        """Return the sum of the rows' multivariate t log densities."""
        lengths, freedom = np.arange(int(n.data)), _freedom(n, eta)
        squares = value**2 @ (_rows(n)[:, None] == lengths).astype(float)
        power = (freedom + lengths) / 2
        constant = pt.gammaln(power) - pt.gammaln(freedom / 2) - lengths / 2 * np.log(np.pi)
        return pt.sum(constant - power * pt.log1p(squares), axis=-1)


def root_from_ratios(ratios: Any, n: int) -> Any:
    """Return the (..., n, n) Cholesky factors that (..., pair) ratios stand for, array or graph."""
    places = np.zeros((n, n), int)
    places[np.tril_indices(n, -1)] = np.arange(n * (n - 1) // 2)
    rows = ratios[..., places] * np.tri(n, k=-1, dtype=ratios.dtype) + np.eye(n, dtype=ratios.dtype)
    return rows / np.sqrt((rows**2).sum(axis=-1, keepdims=True))


def ratios_from_root(root: Floats) -> Floats:
    """Invert `root_from_ratios`."""
    rows, columns = np.tril_indices(root.shape[-1], -1)
    return root[..., rows, columns] / root[..., rows, rows]


def _rows(n: TensorConstant) -> np.ndarray:
    return np.tril_indices(int(n.data), -1)[0]


def _freedom(n: TensorConstant, eta: TensorVariable) -> TensorVariable:
    return 2 * eta + np.arange(int(n.data))[::-1]
