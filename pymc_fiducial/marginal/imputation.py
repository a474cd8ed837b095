"""Plausible abilities, on which statistics of fit are built when responses may be missing.

Take any function of a person's abilities and complete responses, and average it over what is
unknown given the observed responses. That average has the function's own expectation, whichever
observed responses decided what else was asked. So a statistic of this form needs no routing rule.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.importance import proposal_points, sample_under_draw
from pymc_fiducial.marginal.patterns import PERSONS_AT_ONCE, Patterns, in_batches
from pymc_fiducial.marginal.quadrature import (
    ability_grid,
    ability_posteriors,
    log_prior,
    normal_statistics,
    normalize,
)
from pymc_fiducial.marginal.quantiles import WIDEST_SPACING, grid_quantiles
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.subsets import in_parts

#: Two items are compared only if this many persons answered both.
FEWEST_IN_PAIR = 20
N_SETS = 8
#: Importance sampling is slightly biased, which matters less to replicates: they give only spread.
_POINTS, _REPLICATE_POINTS = 512, 32
_SOBOL_NODES = 2**14
_VALUES_AT_ONCE = 2**18


class Imputed(NamedTuple):
    """Responses with draws of their persons' abilities, under one value of the parameters."""

    design: Design
    parameters: Parameters
    abilities: Floats  #: (set, person, factor)

    @classmethod
    def draw(
        cls,
        design: Design,
        parameters: Parameters,
        rng: np.random.Generator,
        n_points: int = _POINTS,
    ) -> Self:
        """Draw each person's abilities from equal strata of their posterior."""
        abilities = np.empty((N_SETS, design.n_persons, design.n_factors))
        for persons, patterns in in_batches(design):
            abilities[:, persons] = plausible_abilities(patterns, parameters, N_SETS, rng, n_points)
        return cls(design, parameters, abilities)

    def select(self, persons: Ints) -> Self:
        """Keep some persons, who may repeat."""
        design = replace(self.design, responses=self.design.responses.select(persons))
        return self._replace(design=design, abilities=self.abilities[:, persons])

    def batches(self, width: int) -> Iterator[Self]:
        """Yield all persons, so few at a time that each set can have `width` values for each."""
        persons = np.arange(self.design.n_persons)
        return map(self.select, in_parts(persons, batch_size(width)))

    def replicate(self, n_persons: int, rng: np.random.Generator) -> Self:
        """Simulate persons, each with the items and a plausible ability of an observed one."""
        models = self.select(rng.integers(self.design.n_persons, size=n_persons))
        abilities = models.abilities[rng.integers(N_SETS, size=n_persons), np.arange(n_persons)]
        truth = self.parameters._replace(abilities=abilities)
        design = models.design.with_categories(simulate_responses(models.design, truth, rng))
        return self.draw(design, self.parameters, rng, _REPLICATE_POINTS)


def plausible_abilities(
    patterns: Patterns,
    draw: Parameters,
    n_strata: int,
    rng: np.random.Generator,
    n_points: int = _POINTS,
    smooth: bool = False,
) -> Floats:
    """Draw (stratum, person, factor) abilities from equal strata of each person's posterior.

    Several factors take one of `n_points` weighted points. One factor takes a node of a grid, or
    any value between them if `smooth`.
    """
    n_factors, of_person = patterns.design.n_factors, patterns.of_person
    abilities = np.empty((n_strata, len(of_person), n_factors))
    if n_factors > 1:
        blocks = sample_under_draw(patterns, draw, n_points, rng)
    else:
        nodes = ability_grid(patterns, draw, widest=WIDEST_SPACING if smooth else np.inf)
        masses = ability_posteriors(patterns, draw.apply(lambda x: x[None]), nodes)
        blocks = (
            (rows, np.broadcast_to(nodes.T, (len(x), 1, len(nodes))), x) for rows, x in masses
        )
    for rows, values, weights in blocks:
        inside = (of_person >= rows.start) & (of_person < rows.stop)
        own = of_person[inside] - rows.start
        levels = (np.arange(n_strata)[:, None] + rng.random((n_strata, len(own)))) / n_strata
        if smooth and n_factors == 1:
            abilities[:, inside, 0] = grid_quantiles(nodes[:, 0], weights[own], levels.T).T
            continue
        # Each pattern's weights sum to one, so one running total serves them all.
        totals = np.cumsum(weights / weights.sum(axis=1, dtype=float, keepdims=True))
        chosen = np.searchsorted(totals, own + levels) - own * weights.shape[1]
        abilities[:, inside] = values[own, :, chosen.clip(0, weights.shape[1] - 1)]
    return abilities


def batch_size(width: int) -> int:
    """Return how many persons to take at once, if each has `width` values in each set."""
    return max(1, _VALUES_AT_ONCE // (N_SETS * width))


def respondents(design: Design) -> Design:
    """Leave out the persons who gave no response."""
    responses = design.responses
    return replace(design, responses=responses.select(np.flatnonzero(responses.answered)))


def population_nodes(design: Design, parameters: Parameters) -> tuple[Floats, Floats]:
    """Return (node, factor) abilities and (node,) weights of the mixture of the persons' laws."""
    population, patterns = design.spec.population, Patterns(design)
    if design.n_factors == 1:
        nodes = ability_grid(patterns, parameters, 1e-10)
        priors = log_prior(patterns.laws, population, parameters)
        sizes, statistics = np.bincount(patterns.law, patterns.weights), normal_statistics(nodes)
        parts = in_parts(np.arange(len(sizes)), PERSONS_AT_ONCE)
        masses = sum(sizes[own] @ normalize(priors[own] @ statistics)[0] for own in parts)
        return nodes, np.asarray(masses) / design.n_persons
    # Each law takes its share of the points, in a run of opposite pairs that is evenly spread.
    places = (np.arange(_SOBOL_NODES // 2) + 0.5) * design.n_persons / (_SOBOL_NODES // 2)
    laws = np.tile(np.sort(patterns.law[patterns.of_person])[places.astype(int)], 2)
    normals = proposal_points(1, _SOBOL_NODES, design.n_factors)[0]
    nodes = population.place(normals, patterns.laws.select(laws), parameters)
    return nodes, np.full(_SOBOL_NODES, 1 / _SOBOL_NODES)
