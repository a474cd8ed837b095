"""Abilities as the residuals of groups and covariates, and a builder's variables for those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.lkj import ratios_from_root, root_from_ratios
from pymc_fiducial.graph.variables import FreeVariable, Point
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import Population, scales_and_correlations

_MEAN, _SD, _RATIOS = "free_group_mean", "free_group_sd", "group_correlation_ratio"
_EFFECT = "standardized_coefficient"


@dataclass(frozen=True, eq=False)
class PopulationVariables:
    """A person's abilities are their mean, plus their group's Cholesky factor times whitened ones.

    Values have one leading axis, of draws.
    """

    design: Design
    variables: dict[str, FreeVariable]  #: a builder's, in the order of `Population.pack`

    @staticmethod
    def names(population: Population) -> list[str]:
        """Name the free variables that a builder gives this population."""
        by_group = [_MEAN, _SD, *[_RATIOS] * population.full_covariance]
        return by_group * bool(population.free_groups.any()) + [_EFFECT] * bool(
            population.n_covariates
        )

    def packed(self, point: Point) -> list[Floats]:
        """Return what follows the reference's correlations in a packed vector."""
        parts = {name: point[variable.rv] for name, variable in self.variables.items()}
        if _RATIOS in parts:
            roots = root_from_ratios(parts[_RATIOS], self.design.n_factors)
            parts[_RATIOS] = (roots @ roots.mT)[..., *self.design.spec.population.group_pairs]
        if _EFFECT in parts:
            effects = parts[_EFFECT]
            parts[_EFFECT] = effects.reshape(*effects.shape[:2], -1) / self._spreads
        return [values.reshape(len(values), -1) for values in parts.values()]

    def place(self, standard: Floats, parameters: Parameters, point: Point) -> Floats:
        """Turn the whitened abilities into those on the common scale."""
        population, responses = self.design.spec.population, self.design.responses
        scales = scales_and_correlations(population.moments(parameters)[1])[0]
        roots = np.repeat(np.linalg.cholesky(parameters.correlation)[:, None], len(scales[0]), 1)
        if _RATIOS in self.variables:
            ratios = point[self.variables[_RATIOS].rv]
            roots[:, population.free_groups] = root_from_ratios(ratios, population.n_factors)
        deviations = np.matvec((scales[..., None] * roots)[:, responses.groups], standard)
        return population.person_means(responses, parameters) + deviations

    def whiten(self, parameters: Parameters) -> Floats:
        """Invert `place`."""
        assert parameters.abilities is not None
        population, responses = self.design.spec.population, self.design.responses
        inverses = np.linalg.inv(np.linalg.cholesky(population.moments(parameters)[1]))
        deviations = parameters.abilities - population.person_means(responses, parameters)
        return np.matvec(inverses[:, responses.groups], deviations)

    def write(self, parameters: Parameters) -> dict[FreeVariable, Floats]:
        """Return the values that PyMC samples."""
        population = self.design.spec.population
        means, covariances, regression = population.moments(parameters)
        covariances = covariances[:, population.free_groups]
        scales = scales_and_correlations(covariances)[0]
        logged = _SD in self.variables and self.variables[_SD].transformed
        values = {
            _MEAN: means[:, population.free_groups],
            _SD: np.log(scales) if logged else scales,
            _RATIOS: ratios_from_root(np.linalg.cholesky(covariances)),
            _EFFECT: regression * self._spreads,
        }
        return {v: values[name].reshape(len(means), *v.shape) for name, v in self.variables.items()}

    @cached_property
    def _spreads(self) -> Floats:
        covariates = self.design.responses.covariates
        return np.ones((1, 1)) if covariates is None else covariates.std(axis=0)[:, None]
