"""The law of the persons' abilities."""

from dataclasses import dataclass

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.parameters import Parameters


@dataclass(frozen=True)
class Population:
    """One normal law for all persons, with means of 0 and variances of 1."""

    n_factors: int
    correlated: bool = False  #: whether the factors' correlations are free
    lkj_eta: float | None = None  #: the shape of their LKJ law, unless a rotation made them

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The two factors of each free correlation."""
        return np.triu_indices(self.n_factors if self.correlated else 0, 1)

    def correlation(self, free: Floats) -> Floats:
        """Return the (..., factor, factor) matrices that have these (..., pair) correlations."""
        matrix = np.tile(np.eye(self.n_factors), (*free.shape[:-1], 1, 1))
        rows, columns = self.pairs
        matrix[..., rows, columns] = matrix[..., columns, rows] = free
        return matrix

    def root(self, parameters: Parameters) -> Floats:
        """Return (..., factor, factor) symmetric maps from independent normals to abilities."""
        values, vectors = np.linalg.eigh(parameters.correlation)
        return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT

    def simulate(self, n_persons: int, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """Draw (person, factor) abilities under one value of the parameters."""
        return rng.standard_normal((n_persons, self.n_factors)) @ self.root(parameters)

    def log_weights(self, nodes: Floats, parameters: Parameters) -> Floats:
        """Return the (node,) log probabilities of a lattice's (node, factor) points."""
        return lattice_log_weights(nodes, nodes @ np.linalg.inv(parameters.correlation))


def lattice_log_weights(nodes: Floats, scaled: Floats) -> Floats:
    """Return normal log weights that sum to one, given the nodes times the precision matrix."""
    logs = -0.5 * np.sum(scaled * nodes, axis=1)
    return logs - np.log(np.exp(logs).sum())
