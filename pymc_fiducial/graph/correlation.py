"""The three ways in which a variable can hold an LKJ correlation matrix."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import LKJCorrRV
from pytensor.tensor import TensorVariable

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.lkj import LKJRatiosRV, ratios_from_root, root_from_ratios
from pymc_fiducial.graph.pymc_internals import lkj_arguments
from pymc_fiducial.graph.variables import FreeVariable, Point

USE_LKJ = (
    'Write `chol = pm.LKJCorr("chol", n=..., eta=1)` and give the abilities '
    "`pm.MvNormal(mu=0, chol=chol)`."
)


@dataclass(eq=False)
class Correlation:
    """A variable of LKJCorr, of LKJRatios, or of LKJCholeskyCov with standard deviations of 1."""

    variable: FreeVariable

    @property
    def n(self) -> int:
        """The size of the matrix."""
        length = self.variable.shape[-1]
        return length if self._is(LKJCorrRV) else int(np.sqrt(2 * length)) + self._is(LKJRatiosRV)

    @property
    def eta(self) -> TensorVariable:
        """The shape parameter."""
        return lkj_arguments(self.variable.rv)[1]

    def from_root(self, root: Floats) -> Floats:
        """Return the variable's value for (..., n, n) Cholesky factors."""
        if self._is(LKJRatiosRV):
            return ratios_from_root(root)
        return root if self._is(LKJCorrRV) else root[..., *np.tril_indices(self.n)]

    def to_root(self, value: Floats) -> Floats:
        """Return the Cholesky factors of the correlation matrices."""
        if self._is(LKJRatiosRV):
            return root_from_ratios(value, self.n)
        if self._is(LKJCorrRV):
            return value
        root = np.zeros((*value.shape[:-1], self.n, self.n))
        root[..., *np.tril_indices(self.n)] = value
        return root / np.linalg.norm(root, axis=-1, keepdims=True)

    def unconstrained(self, root: Floats) -> Floats:
        """Return what PyMC samples, for (draw, n, n) Cholesky factors."""
        if not self.variable.transformed:
            return self.from_root(root)
        source, graph = self._forward
        return evaluate([graph], {source: self.from_root(root)})[0]

    @cached_property
    def _forward(self) -> tuple[TensorVariable, TensorVariable]:
        source = pt.tensor(dtype="float64", shape=(None, *self.variable.shape))
        return source, self.variable.transform.forward(source, *self.variable.rv.owner.inputs)

    def _is(self, kind: type) -> bool:
        return isinstance(self.variable.rv.owner.op, kind)


def held_correlations(variables: Iterable[FreeVariable]) -> Point:
    """Hold every LKJ variable at the identity, where it leaves the slopes in plain view."""
    matrices = [Correlation(variable) for variable in variables if variable.is_lkj]
    return {x.variable.rv: x.from_root(np.eye(x.n)) for x in matrices}
