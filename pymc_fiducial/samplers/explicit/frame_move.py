"""Moves of the abilities' origin, scale and shear, which leave every logit as it was.

The items make up for each change, and the bases' determinants cancel the Jacobian of that, so
only the abilities' normal density and the support have a say. Other groups and the covariates'
coefficients move along, which leaves the residuals of the reference group.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import as_lanes
from pymc_fiducial.compiled.matrices import (
    cholesky,
    copy,
    inner,
    invert,
    lane_inner,
    solve_lower,
    solve_upper,
)
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chi_square, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Work
from pymc_fiducial.samplers.explicit.support import within_bound, within_limits


@kernel
def update_frame(layout: Layout, state: State, work: Work) -> None:
    """Redraw the frame, and with it the correlations where they are free."""
    if layout.reference[0] < 0:
        return
    if layout.lkj_eta[0] > 0:
        _redraw_means(layout, state, work)
        _redraw_covariance(layout, state, work)
    else:
        for factor in range(len(state.correlation)):
            _redraw_regression(layout, state, work, factor)


@inline
def _redraw_regression(layout: Layout, state: State, work: Work, factor: int) -> None:
    """Redraw a factor's regression on its parents, and the length of its residual."""
    rows, gram, shift, k = work.rows, work.gram, work.step, 0
    for feature in range(layout.parents.shape[1]):
        rows[k] = feature
        k += layout.parents[factor, feature]
    rows[k] = factor + 1
    for a in range(k + 1):
        for b in range(a + 1):
            gram[a, b] = _dot(layout, state, work, rows[a], rows[b])
    cholesky(gram, k + 1)

    scale = 1.0
    if layout.scalable[factor]:
        scale = math.sqrt(chi_square(state.random, float(_n_reference(layout) - k))) / gram[k, k]
    for a in range(k):
        shift[a] = normal(state.random) - scale * gram[k, a]
    solve_upper(gram, shift, k)

    mix = work.mix
    for feature in range(len(state.features)):
        mix[feature] = 0.0
    for a in range(k):
        mix[rows[a]] = shift[a]
    copy(state.values, work.saved)
    _compensate(layout, state, work, factor, scale, mix)
    if _keep_values(layout, state, work):
        _transform_all(layout, state, work, factor, scale, mix)


@inline
def _redraw_means(layout: Layout, state: State, work: Work) -> None:
    """Redraw the mean of correlated abilities from ``N(0, R / n)``."""
    n, n_factors, root = _n_reference(layout), len(state.correlation), work.matrices[0]
    for d in range(n_factors):
        copy(state.correlation[d], root[d])
        work.step[d] = normal(state.random) / math.sqrt(n)
    cholesky(root, n_factors)
    for d in range(n_factors - 1, -1, -1):
        mean = 0.0
        for e in range(d + 1):
            mean += root[d, e] * work.step[e]
        work.step[d] = mean - _dot(layout, state, work, 0, d + 1) / n
    _move_factors(layout, state, work, work.step, False)


@inline
def _redraw_covariance(layout: Layout, state: State, work: Work) -> None:
    """Redraw the factors' covariance row by row; keep its correlations and absorb its scales."""
    n_factors, gram, covariance = len(state.correlation), work.matrices[0], work.matrices[1]
    for d in range(n_factors):
        copy(state.correlation[d], covariance[d])
        for e in range(d + 1):
            gram[d, e] = _dot(layout, state, work, d + 1, e + 1)
    cholesky(gram, n_factors)
    invert(covariance, work.gram, work.precision)
    for k in range(2 * n_factors):  # there and back, so that the whole can be refused as one move
        _redraw_row(layout, state, work, min(k, 2 * n_factors - 1 - k))

    for d in range(n_factors):
        work.step[d] = 1.0 / math.sqrt(covariance[d, d])
    if _move_factors(layout, state, work, work.step, True):
        for d in range(n_factors):
            for e in range(d):
                correlation = covariance[d, e] * work.step[d] * work.step[e]
                state.correlation[d, e] = state.correlation[e, d] = correlation


@kernel
def _redraw_row(layout: Layout, state: State, work: Work, d: int) -> None:
    """Propose a factor's regression on the others from the inverse-Wishart law of the abilities.

    The LKJ law adds a power of the correlations' determinant. For a whole matrix of many factors
    that ratio would refuse nearly every proposal; for a row it is mild.
    """
    root, covariance, precision = work.matrices[0], work.matrices[1], work.precision
    size, residual, row = len(precision), work.mix, work.step
    for e in range(size):
        residual[e], row[e] = e == d, normal(state.random)
    solve_lower(root, residual, size)
    solve_upper(root, residual, size)
    solve_upper(root, row, size)
    pivot = residual[d]
    spread = 1.0 / math.sqrt(pivot * chi_square(state.random, float(_n_reference(layout))))
    for e in range(size):  # the weights of the factors in the new residual; 1 for this factor
        residual[e] = residual[e] / pivot * (1.0 + spread * row[d]) - spread * row[e]
    variance = spread**2
    for e in range(size):
        row[e] = covariance[e, d] - inner(covariance[e], residual)
        variance -= residual[e] * row[e] * (e != d)
    row[d] = variance

    ratio = spread**2 / variance * covariance[d, d] * precision[d, d]
    if uniform(state.random) < ratio ** (layout.lkj_eta[0] + 0.5 * (size - 1)):
        for e in range(size):
            covariance[d, e] = covariance[e, d] = row[e]
        copy(precision[d], row)
        for e in range(size):
            for f in range(size):
                precision[e, f] += residual[e] * residual[f] / spread**2 - row[e] * row[f] / row[d]


@kernel
def _move_factors(
    layout: Layout, state: State, work: Work, amounts: ndarray, stretch: bool
) -> bool:
    """Shift or `stretch` all factors by these amounts, unless that leaves the support."""
    mix = work.mix
    for feature in range(len(state.features)):
        mix[feature] = 0.0
    copy(state.values, work.saved)
    for factor in range(len(state.correlation)):
        scale, mix[0] = (amounts[factor], 0.0) if stretch else (1.0, amounts[factor])
        _compensate(layout, state, work, factor, scale, mix)
    if not _keep_values(layout, state, work):
        return False
    for factor in range(len(state.correlation)):
        scale, mix[0] = (amounts[factor], 0.0) if stretch else (1.0, amounts[factor])
        _transform_all(layout, state, work, factor, scale, mix)
    return True


@kernel
def _compensate(
    layout: Layout, state: State, work: Work, factor: int, scale: float, mix: ndarray
) -> None:
    """Change the values so that `transform` with the same arguments will keep every logit."""
    before = work.trial
    copy(state.values, before)
    for column in range(len(layout.column_item)):
        terms = range(layout.term_start[column], layout.term_start[column + 1])
        slope = 0.0
        for t in terms:
            if layout.term_feature[t] == factor + 1:
                state.values[layout.term_value[t]] = before[layout.term_value[t]] / scale
                slope += layout.term_weight[t] * state.values[layout.term_value[t]]
        for t in terms:
            value, share = layout.term_value[t], mix[layout.term_feature[t]]
            leads = t == layout.term_start[column] or layout.term_feature[t] > 0
            if share != 0.0 and leads:
                state.values[value] = before[value] - slope * share / layout.term_weight[t]


@kernel
def _transform_all(
    layout: Layout, state: State, work: Work, factor: int, scale: float, mix: ndarray
) -> None:
    """`transform` the abilities, and the population with them."""
    n_groups, n_factors = len(state.covariance), len(state.correlation)
    transform(state.features, factor, scale, mix[: n_factors + 1])
    if len(work.shifts) == 0:
        return
    transform(work.means, factor, scale, mix[: n_factors + 1])  # right for the reference alone
    for row, values in enumerate(state.regression):
        values[factor] = scale * values[factor] + inner(values, mix[1:])
        if row < n_groups and row != layout.reference[0]:
            values[factor] += mix[0]
            covariance = state.covariance[row]
            for d in range(n_factors):
                covariance[d, factor] = scale * covariance[d, factor] + inner(
                    covariance[d], mix[1:]
                )
            variance = scale * covariance[factor, factor]
            for d in range(n_factors):
                variance += mix[d + 1] * covariance[d, factor]
                covariance[factor, d] = covariance[d, factor]
            covariance[factor, factor] = variance


@kernel
def transform(rows: ndarray, factor: int, scale: float, mix: ndarray) -> None:
    """Scale a factor's row of some features, and add the first ones to it in proportions `mix`."""
    features = as_lanes(rows)
    abilities = features[factor + 1]
    for tile in range(len(abilities)):
        abilities[tile] *= scale
    for feature, share in enumerate(mix):
        if share != 0.0:
            for tile in range(len(abilities)):
                abilities[tile] += share * features[feature, tile]


@kernel
def _keep_values(layout: Layout, state: State, work: Work) -> bool:
    """Go back to the saved values unless the present ones are in the support."""
    end, reference = len(layout.column_item), layout.reference[0]
    if within_limits(layout, state, 0, end) and within_bound(layout, state, 0, end, reference):
        return True
    copy(work.saved, state.values)
    return False


@kernel
def _dot(layout: Layout, state: State, work: Work, a: int, b: int) -> float:
    """Sum over the reference group the product of two features, each less its mean."""
    features, means, counted = (
        as_lanes(state.features),
        as_lanes(work.means),
        as_lanes(layout.in_reference),
    )
    first, second = as_lanes(work.margins), as_lanes(work.proposals)[1]
    for tile in range(len(counted)):
        first[tile] = counted[tile] * (features[a, tile] - means[a, tile])
        second[tile] = features[b, tile] - means[b, tile]
    return lane_inner(first, second)


@inline
def _n_reference(layout: Layout) -> int:
    reference = layout.reference[0]
    return int(layout.group_start[reference + 1] - layout.group_start[reference])
