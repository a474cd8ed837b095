"""The abilities of persons taken together, whatever their groups and covariates."""

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters

_WIDEST = 100  # times the median scale


def mixtures(
    design: Design, draws: Parameters, person: Ints, owner: Ints, n_sets: int
) -> tuple[Floats, Floats]:
    """Return the (draw, set, factor) means and the covariances of sets of persons.

    Each entry of `person` belongs to the set numbered in `owner`. In a standard population one
    set stands for all.
    """
    population, responses = design.spec.population, design.responses
    means, covariances, regression = population.moments(draws)
    if population.is_standard:
        return means, covariances
    ends = np.bincount(owner, minlength=n_sets).cumsum()
    covariates = responses.covariates
    covariates = np.empty((design.n_persons, 0)) if covariates is None else covariates
    members, found = sparse.eye_array(population.n_groups, format="csr"), []
    for persons in np.split(person[np.argsort(owner, kind="stable")], ends[:-1]):
        groups, values, size = responses.groups[persons], covariates[persons], max(len(persons), 1)
        counts = np.bincount(groups, minlength=population.n_groups)
        usual = members[groups].T @ values / np.maximum(counts, 1)[:, None]
        centres, apart, shares = means + usual @ regression, values - usual[groups], counts / size
        mean = shares @ centres
        centres -= mean[:, None]
        within = np.tensordot(covariances, shares, (1, 0))
        explained = regression.mT @ (apart.T @ apart / size) @ regression
        found.append((mean, within + explained + centres.mT * shares @ centres))
    means, covariances = (np.stack(values, axis=1) for values in zip(*found, strict=True))
    return means, covariances


def sample_moments(design: Design, draws: Parameters) -> tuple[Floats, Floats]:
    """Return the (draw, factor) means and standard deviations of all the persons.

    A fit whose scale runs away is refused, since no grid of abilities could serve its draws.
    """
    persons = np.arange(design.n_persons)
    means, covariances = mixtures(design, draws, persons, np.zeros_like(persons), 1)
    scales = np.sqrt(np.diagonal(covariances[:, 0], axis1=1, axis2=2))
    if (scales > _WIDEST * np.median(scales, axis=0)).any():
        raise ValueError(
            f"The draws' scales of ability differ more than {_WIDEST} times, so there is none to "
            "report on. The reference group is too small, or varies too little beyond any "
            "covariates. Refit with a larger group as reference=, or with fewer covariates."
        )
    return means[:, 0], scales


def typical_moments(design: Design, draws: Parameters) -> Floats:
    """Return the (2, factor) medians of `sample_moments`, by which grids and axes are laid out."""
    return np.median(sample_moments(design, draws), axis=1)
