"""Describing a population to the sampler."""

from typing import Any

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.model.design import Design


def covariate_scales(design: Design) -> Floats:
    """Return the (covariate, 1) sizes by which the sampler divides the covariates."""
    covariates = design.responses.covariates
    return (
        np.empty((0, 1)) if covariates is None else np.sqrt(np.mean(covariates**2, axis=0))[:, None]
    )


def scaled_covariates(design: Design) -> Floats:
    """Return the (person, covariate) covariates as the sampler has them."""
    covariates = design.responses.covariates
    return (
        np.empty((design.n_persons, 0))
        if covariates is None
        else covariates / covariate_scales(design).T
    )


def population_fields(design: Design, positions: Ints, n_shared: int) -> dict[str, Any]:
    """Return the population's fields of `Layout`. Its border columns follow `n_shared` others."""
    population, groups = design.spec.population, design.responses.groups
    r, free = population.n_factors, population.free_groups
    n_tiles = -(-design.n_persons // WIDTH)
    person_group, in_reference = np.zeros(n_tiles * WIDTH, np.int32), lane_zeros(n_tiles)
    person_group[positions], in_reference[positions] = groups, ~free[groups]

    # A factor's mean, scales and coefficients multiply the constant, abilities and covariates.
    own = np.column_stack([np.ones(r, bool), np.eye(r, dtype=bool) | population.full_covariance])
    marks = own & free[:, None, None]
    by_group = np.where(marks, marks.cumsum().reshape(marks.shape) - 1 + n_shared, -1)
    shared = n_shared + marks.sum() + np.arange(r * population.n_covariates)
    shared = np.tile(shared.reshape(r, population.n_covariates), (len(free), 1, 1))

    means = np.where(free, free.cumsum() - 1, -1)
    coefficients = np.tile(free.sum() + np.arange(population.n_covariates), (len(free), 1))
    order = np.argsort(groups, kind="stable")
    group_start = np.searchsorted(groups[order], np.arange(len(free) + 1))
    rows = np.column_stack([np.ones(design.n_persons), scaled_covariates(design)])[order]
    return {
        "person_group": person_group,
        "in_reference": in_reference,
        "group_start": group_start,
        "group_persons": positions[order],
        "reference": np.array([-1 if population.reference is None else population.reference]),
        "full_covariance": np.array([population.full_covariance]),
        "population_columns": np.ascontiguousarray(np.dstack([by_group, shared])),
        "regressors": np.column_stack([means, coefficients]),
        "grams": np.array([x.T @ x for x in np.split(rows, group_start[1:-1])]),
    }
