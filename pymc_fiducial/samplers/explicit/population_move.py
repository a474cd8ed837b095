"""Moves of the population, given the abilities: Fisher's fiducial law for a normal regression.

Each is an exact draw, refused where a slope would pass its bound on a group's scale. The border's
determinant has a say only where there are both groups and covariates, in the coefficients.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import as_lanes, broadcast, total
from pymc_fiducial.compiled.matrices import cholesky, copy, inner, invert, solve_lower, solve_upper
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chi_square, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import FIXED, RANDOM, Layout, State, Work
from pymc_fiducial.samplers.explicit.determinants import invert_bases
from pymc_fiducial.samplers.explicit.support import within_bound

_LEAST_VARIANCE = 1e-6  # left by the other factors, over its own or 1: single precision fails there


@kernel
def update_population(layout: Layout, state: State, work: Work) -> None:
    """Redraw the means, the regression and the covariances, and any random effects' law."""
    if len(work.shifts):
        place_persons(layout, state, work)
        _redraw_regression(layout, state, work)
        place_persons(layout, state, work)
        for group in range(len(state.covariance)):
            if group != layout.reference[0]:
                _redraw_covariance(layout, state, work, group)
    if layout.value_start[RANDOM] < layout.value_start[FIXED]:
        _redraw_effects(layout, state)


@kernel
def place_persons(layout: Layout, state: State, work: Work) -> None:
    """Set each person's means and precision matrix; one tile of those if all have the same."""
    n_groups, n_factors = len(state.covariance), len(state.correlation)
    for group in range(n_groups):
        invert(state.covariance[group], work.hessian, work.group_precisions[group])
    means, covariates = as_lanes(work.means), as_lanes(state.features)[n_factors + 1 :]
    for d in range(n_factors):
        for e in range(n_factors):
            for person in range(work.precisions.shape[2]):
                group = layout.person_group[person]
                work.precisions[d, e, person] = work.group_precisions[group, d, e]
        for person in range(len(layout.positions) if len(work.shifts) else 0):
            work.means[d + 1, person] = state.regression[layout.person_group[person], d]
        for k in range(len(state.regression) - n_groups):
            for tile in range(means.shape[1]):
                means[d + 1, tile] += state.regression[n_groups + k, d] * covariates[k, tile]


@inline
def _redraw_regression(layout: Layout, state: State, work: Work) -> None:
    """Draw the groups' means and the coefficients together, by weighted least squares."""
    n_groups, r, unknown = len(state.covariance), len(state.correlation), layout.regressors
    shifts, information, size = work.shifts, work.information, len(work.shifts)
    features, means, pulls = as_lanes(state.features), as_lanes(work.means), work.proposals
    precisions, n_covariates = as_lanes(work.precisions), len(state.regression) - n_groups
    for a in range(size):
        shifts[a] = 0.0
        for b in range(size):
            information[a, b] = 0.0

    for d in range(r):
        for tile in range(features.shape[1]):
            pull = broadcast(0.0)
            for e in range(r):
                precision = precisions[d, e, min(tile, precisions.shape[2] - 1)]
                pull += precision * (features[e + 1, tile] - means[e + 1, tile])
            as_lanes(pulls)[d + 1, tile] = pull
        for person in range(len(layout.positions)):
            mean = unknown[layout.person_group[person], 0]
            if mean >= 0:
                shifts[mean * r + d] += pulls[d + 1, person]
        for k in range(n_covariates):
            score = broadcast(0.0)
            for tile in range(features.shape[1]):
                score += as_lanes(pulls)[d + 1, tile] * features[r + 1 + k, tile]
            shifts[unknown[0, k + 1] * r + d] = total(score)
    for group, own in enumerate(unknown):
        for a in range(own[0] < 0, len(own)):
            for b in range(own[0] < 0, a + 1):
                for d in range(r):
                    for e in range(r):
                        product = layout.grams[group, a, b] * work.group_precisions[group, d, e]
                        information[own[a] * r + d, own[b] * r + e] += product

    cholesky(information, size)
    solve_lower(information, shifts, size)
    for a in range(size):
        shifts[a] += normal(state.random)
    solve_upper(information, shifts, size)
    both = n_groups > 1 and n_covariates > 0
    level = invert_bases(layout, state) + math.log(uniform(state.random)) if both else 0.0
    _shift_regression(layout, state, shifts, 1.0)
    if both and not invert_bases(layout, state) > level:
        _shift_regression(layout, state, shifts, -1.0)


@kernel
def _shift_regression(layout: Layout, state: State, shifts: ndarray, multiple: float) -> None:
    n_groups, r, unknown = len(state.covariance), len(state.correlation), layout.regressors
    for row in range(len(state.regression)):
        index = unknown[row, 0] if row < n_groups else unknown[0, row - n_groups + 1]
        for d in range(r if index >= 0 else 0):
            state.regression[row, d] += multiple * shifts[index * r + d]


@inline
def _redraw_covariance(layout: Layout, state: State, work: Work, group: int) -> None:
    """Draw from the inverse-Wishart law of the residuals (Bartlett), or from its diagonal's."""
    covariance, scatter, noise = state.covariance[group], work.matrices[0], work.hessian
    persons = layout.group_persons[layout.group_start[group] : layout.group_start[group + 1]]
    z, means, r, full = state.features, work.means, len(covariance), layout.full_covariance[0]
    for d in range(r):
        copy(covariance[d], work.matrices[1, d])
        for e in range(r):
            scatter[d, e] = 0.0
            for i in persons[: len(persons) * (e == d or (full and e < d))]:
                scatter[d, e] += (z[d + 1, i] - means[d + 1, i]) * (z[e + 1, i] - means[e + 1, i])
            noise[d, e] = normal(state.random) if full and e < d else 0.0
        noise[d, d] = math.sqrt(chi_square(state.random, float(len(persons) - full * d)))
    cholesky(scatter, r)
    for d in range(r):
        solve_lower(noise, scatter[d], r)
        for e in range(d + 1):
            covariance[d, e] = covariance[e, d] = inner(scatter[d], scatter[e])
    invert(covariance, noise, scatter)
    allowed = within_bound(layout, state, 0, len(layout.column_item), group)
    for d in range(r):
        own = max(covariance[d, d], 1.0 * (layout.reference[0] >= 0))
        allowed = allowed and _LEAST_VARIANCE * own * scatter[d, d] < 1.0
    if not allowed:
        for d in range(r):
            copy(work.matrices[1, d], covariance[d])


@inline
def _redraw_effects(layout: Layout, state: State) -> None:
    """Redraw the random effects' scale, and their mean where a shared value can make up for it."""
    effects = state.values[layout.value_start[RANDOM] : layout.value_start[FIXED]]
    if layout.effect_mean[0] >= 0:
        shift = state.effect_sd[0] * normal(state.random) / math.sqrt(len(effects))
        for effect in effects:
            shift += effect / len(effects)
        for k in range(len(effects)):
            effects[k] -= shift
        state.values[layout.effect_mean[0]] += shift
    spread = math.sqrt(inner(effects, effects) / chi_square(state.random, float(len(effects))))
    if spread <= layout.max_slope[0]:
        state.effect_sd[0] = spread
