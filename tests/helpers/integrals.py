"""Arbitrary small designs, and their integrals over abilities by brute force."""

import numpy as np
import pytest

from helpers.designs import design_from_table
from pymc_fiducial.model import families
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.model.population import symmetric_root
from pymc_fiducial.model.probabilities import category_probabilities

MIXED = [
    families.Guessing(),
    families.CumulativeProbit(),
    families.Nominal(),
    families.PartialCredit(),
    families.RatingScale(),
    families.RatingScale(),
]
FREE = {
    "one": np.ones((6, 1)),
    "full": np.ones((6, 2)),
    "separate": np.repeat(np.eye(2), 3, axis=0),
    "bifactor": [[1, 1, 0], [1, 1, 0], [1, 0, 1], [1, 0, 1], [1, 0, 1], [1, 0, 0]],
}


def random_case(seed, free, n_categories, missing, n_persons=14, groups=0, covariates=0, **more):
    """Return arbitrary responses, often with unused categories, and arbitrary parameters."""
    rng = np.random.default_rng(seed)
    table = rng.integers(n_categories, size=(n_persons, len(free))).astype(float)
    table[2:][rng.random(table[2:].shape) < missing] = np.nan
    table[0], table[1] = 0, 1
    for column, family in zip(table.T, more.get("family", []), strict=False):
        column[family.guessed & (column > 1)] = 1
    design = design_from_table(
        table,
        free,
        group=np.arange(n_persons) % groups if groups else None,
        covariates=rng.integers(3, size=(n_persons, covariates)) if covariates else None,
        **more,
    )
    spec = design.spec
    intercepts = -np.cumsum(rng.uniform(0.3, 1.2, spec.thresholds.shape), axis=1) + 1
    slopes = rng.uniform(-1.2, 1.2, spec.map.free.shape) * spec.map.free
    population = spec.population.unpack(rng.uniform(0.3, 0.7, spec.population.size))
    intercepts = np.where(spec.thresholds, intercepts, np.nan)
    parameters = Parameters(intercepts, slopes, coefficients=np.zeros(0), **population)
    if "family" not in more:
        return design, parameters
    others = (rng.uniform(-1.2, 1.2, x.shape) for x in spec.map.fixed[2:])
    rows = Rows(np.nan_to_num(intercepts), slopes, *others)
    return design, parameters.with_rows(spec.map.rows(spec.map.parameters(rows)))


def joint_masses(design, parameters, n_points=26):
    """Yield each person's (node, factor) abilities and joint masses, by Gauss-Hermite's rule."""
    points, weights = np.polynomial.hermite_e.hermegauss(n_points)
    index = np.indices((n_points,) * design.n_factors).reshape(design.n_factors, -1).T
    prior = (weights / weights.sum())[index].prod(axis=1)
    population, responses = design.spec.population, design.responses
    roots, chances = symmetric_root(population.moments(parameters)[1]), {}
    for person, mean in enumerate(population.person_means(responses, parameters)):
        group, own = responses.groups[person], responses.person == person
        nodes, law = mean + points[index] @ roots[group], (group, *mean)
        if law not in chances:
            chances[law] = category_probabilities(design.spec, parameters, nodes)
        yield nodes, prior * chances[law][:, responses.item[own], responses.category[own]].prod(1)


def person_log_likelihoods(design, parameters):
    return np.log([masses.sum() for _, masses in joint_masses(design, parameters)])


def assert_derivatives(found, along, design, moved, step):
    """Check derivatives `along` a direction, given the parameters at -1, 0 and 1 steps on it."""
    before, here, after = (person_log_likelihoods(design, parameters) for parameters in moved)
    scores = (after - before) / (2 * step)
    assert found.value == pytest.approx(here.sum(), abs=1e-4)
    assert found.gradient @ along == pytest.approx(scores.sum(), abs=5e-3, rel=1e-3)
    assert along @ found.cross_product @ along == pytest.approx(scores @ scores, rel=1e-3)
    curvature = np.sum(after - 2 * here + before) / step**2
    assert along @ found.hessian @ along == pytest.approx(curvature, abs=5e-3, rel=1e-3)


def coefficients(likelihood, spec, parameters):
    """Return the argument of a `MarginalLikelihood`, for independent factors."""
    return np.column_stack(spec.logit_rows(parameters))[likelihood.row, likelihood.feature]
