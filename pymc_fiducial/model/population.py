"""The law of the persons' abilities."""

from dataclasses import dataclass
from math import prod

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses


@dataclass(frozen=True)
class Population:
    """Normal abilities, whose mean is their group's plus a regression on the person's covariates.

    The reference group has means of 0 and variances of 1. Every other group's are free.
    """

    n_factors: int
    correlated: bool = False  #: whether the reference's correlations are free
    lkj_eta: float | None = None  #: the shape of their LKJ law, unless a rotation made them
    n_groups: int = 1
    reference: int | None = 0  #: None where fixed items set the scale
    full_covariance: bool = False  #: whether the other groups' factors correlate
    n_covariates: int = 0

    @property
    def is_standard(self) -> bool:
        """Whether all persons have the reference's law."""
        return not (self.free_groups.any() or self.n_covariates)

    @property
    def any_correlated(self) -> bool:
        """Whether factors may correlate, in the reference or in the other groups."""
        return self.correlated or self.full_covariance

    @property
    def free_groups(self) -> Bools:
        """(group,): all but the reference."""
        return np.arange(self.n_groups) != self.reference

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The two factors of each free correlation of the reference."""
        return np.triu_indices(self.n_factors if self.correlated else 0, 1)

    @property
    def group_pairs(self) -> tuple[Ints, Ints]:
        """The same for each other group."""
        return np.triu_indices(self.n_factors if self.full_covariance else 0, 1)

    @property
    def size(self) -> int:
        """The number of free parameters."""
        each = 2 * self.n_factors + len(self.group_pairs[0])
        shared = len(self.pairs[0]) + self.n_covariates * self.n_factors
        return int(shared + each * self.free_groups.sum())

    def pack(self, parameters: Parameters) -> Floats:
        """List the correlations, the groups' means, scales and correlations, and the regression."""
        parts = [parameters.correlation[..., *self.pairs][..., None]]
        if not self.is_standard:
            means, covariances, regression = self.moments(parameters)
            scales, correlations = scales_and_correlations(covariances)
            by_group = means, scales, correlations[..., *self.group_pairs]
            parts += [*(values[..., self.free_groups, :] for values in by_group), regression]
        return np.concatenate([x.reshape(*x.shape[:-2], prod(x.shape[-2:])) for x in parts], -1)

    def unpack(self, vector: Floats) -> dict[str, Floats]:
        """Invert `pack`, to fields of `Parameters`."""
        pairs, rest = np.split(vector, [len(self.pairs[0])], axis=-1)
        fields = {"correlation": self.correlation(pairs)}
        if self.is_standard:
            return fields
        lead, free, r = vector.shape[:-1], self.free_groups, self.n_factors
        shapes = [(free.sum(), r)] * 2 + [(free.sum(), len(self.group_pairs[0]))]
        parts = np.split(rest, np.cumsum([prod(shape) for shape in shapes]), axis=-1)
        means, scales, pairs, regression = (
            part.reshape(lead + shape)
            for part, shape in zip(parts, [*shapes, (self.n_covariates, r)], strict=True)
        )
        fields["group_means"] = np.zeros((*lead, self.n_groups, r))
        fields["group_means"][..., free, :] = means
        covariances = np.repeat(fields["correlation"][..., None, :, :], self.n_groups, axis=-3)
        correlations = Population(r, self.full_covariance).correlation(pairs)
        covariances[..., free, :, :] = correlations * scales[..., None] * scales[..., None, :]
        return fields | {"group_covariances": covariances, "regression": regression}

    def moments(self, parameters: Parameters) -> tuple[Floats, Floats, Floats]:
        """Return the groups' means and covariances and the regression; standard ones if unset."""
        means, covariances = parameters.group_means, parameters.group_covariances
        if means is not None and covariances is not None and parameters.regression is not None:
            return means, covariances, parameters.regression
        covariances = np.repeat(parameters.correlation[..., None, :, :], self.n_groups, axis=-3)
        regression = np.zeros((*covariances.shape[:-3], self.n_covariates, self.n_factors))
        return np.zeros(covariances.shape[:-1]), covariances, regression

    def person_means(self, responses: Responses, parameters: Parameters) -> Floats:
        """Return the (..., person, factor) means of the abilities."""
        means, _, regression = self.moments(parameters)
        means = means[..., responses.groups, :]
        return means if responses.covariates is None else means + responses.covariates @ regression

    def place(self, normals: Floats, responses: Responses, parameters: Parameters) -> Floats:
        """Turn (person, factor) independent normals into these persons' abilities."""
        if self.is_standard:
            return normals @ self.root(parameters)
        roots = symmetric_root(self.moments(parameters)[1])[responses.groups]
        return self.person_means(responses, parameters) + np.einsum("pd,pde->pe", normals, roots)

    def correlation(self, free: Floats) -> Floats:
        """Return the (..., factor, factor) matrices that have these (..., pair) correlations."""
        matrix = np.tile(np.eye(self.n_factors), (*free.shape[:-1], 1, 1))
        rows, columns = self.pairs
        matrix[..., rows, columns] = matrix[..., columns, rows] = free
        return matrix

    def root(self, parameters: Parameters) -> Floats:
        """Return (..., factor, factor) maps from normals to the reference's abilities."""
        return symmetric_root(parameters.correlation)


def symmetric_root(matrices: Floats) -> Floats:
    """Return the symmetric square roots of covariance matrices, singular or not."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT


def scales_and_correlations(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the (..., factor) standard deviations and the correlations of covariance matrices."""
    scales = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    return scales, covariances / (scales[..., None] * scales[..., None, :])
