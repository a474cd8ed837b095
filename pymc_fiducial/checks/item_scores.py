"""What a response scores, and how the scores and their sums are distributed under a model."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.quadrature import ability_grid
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import symmetric_root
from pymc_fiducial.model.probabilities import sum_probabilities
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.subsets import evenly_spaced, in_parts

_MOST_NODES, _FEWEST_NODES = 2**14, 2**10
_NODES_AT_ONCE = 256


class ItemScores(NamedTuple):
    """A category scores its position or, if the item is nominal, the rank of its slope."""

    values: Ints  #: (item, category); zero where the item lacks the category
    slopes: Floats  #: (item, factor): a direction in which the item's score rises

    @classmethod
    def of(cls, spec: ModelSpec, parameters: Parameters) -> Self:
        """Score the categories under one value of the parameters."""
        slopes = spec.item_slopes(parameters).copy()
        values = spec.possible * np.arange(spec.possible.shape[1])
        by_logit = spec.logit_rows(parameters)[1]
        for j in np.flatnonzero(spec.items_with("nominal")):
            slopes[j] *= -1 if slopes[j].sum() < 0 else 1
            own = np.r_[0.0, by_logit[spec.logit_item == j] @ slopes[j]]
            values[j, spec.possible[j]] = np.argsort(np.argsort(own))
        return cls(values, slopes)


def sum_score_shares(design: Design, parameters: Parameters, scores: Ints, tests: Ints) -> Floats:
    """Return the (group, score) chances of each sum of scores.

    `scores` is (item, category), and `tests` lists (group, column) items, with -1 for none.
    """
    tops = np.r_[scores.max(axis=1), 0]
    total = np.zeros((len(tests), tops[tests].sum(axis=1).max() + 1))
    for group, nodes, weights in _group_nodes(design, parameters):
        items = tests[group][tests[group] >= 0]
        spec, own = design.spec.select(items), parameters.select(items)
        for some in in_parts(np.arange(len(nodes)), _NODES_AT_ONCE):
            shares = sum_probabilities(spec, own, nodes[some], scores[items]) @ weights[some]
            total[group, : len(shares)] += shares
    return total


def _group_nodes(design: Design, parameters: Parameters) -> list[tuple[int, Floats, Floats]]:
    """Return each group with (node, factor) abilities and weights that mix its persons' laws."""
    population, groups, found = design.spec.population, design.responses.groups, []
    roots = symmetric_root(population.moments(parameters)[1])
    means = population.person_means(design.responses, parameters)
    grid = ability_grid(Patterns(design), parameters, 1e-10) if design.n_factors == 1 else None
    for group in np.unique(groups):
        own = means[groups == group]
        count = max(_FEWEST_NODES, 2 ** int(np.log2(_MOST_NODES * len(own) / len(means))))
        own = own[np.argsort(own.sum(axis=1))[evenly_spaced(count, len(own))]]
        if grid is None:
            nodes = own + proposal_points(1, count, design.n_factors)[0] @ roots[group]
            found.append((group, nodes, np.full(count, 1 / count)))
        else:
            centres, sizes = np.unique(own, return_counts=True)
            logs = -0.5 * ((grid - centres) / roots[group]) ** 2
            found.append((group, grid, special.softmax(logs, axis=0) @ sizes / count))
    return found
