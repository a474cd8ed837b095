"""Where the law lives: ordered thresholds, bounded slopes, and the user's own limits."""

from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.arrays import Layout, State
from pymc_fiducial.samplers.explicit.bases import gap


@inline
def in_support(layout: Layout, state: State, first: int, end: int) -> bool:
    """Say whether the values of columns `first` to `end` are allowed. NaN is not."""
    allowed = within_limits(layout, state, first, end)
    for group in range(len(state.covariance)):
        allowed = allowed and within_bound(layout, state, first, end, group)
    return allowed


@kernel
def within_bound(layout: Layout, state: State, first: int, end: int, group: int) -> bool:
    """Say whether the slopes are short enough on a group's scale.

    Where correlations have an LKJ law, only the variances count, in every group. A nominal item
    has a bound on the slopes between any two categories, so that their order has no say.
    """
    covariance, crossed = state.covariance[group], layout.lkj_eta[0] == 0
    for column in range(first, end if len(covariance) else first):
        for after in range(column + 1, layout.bounded_end[column] + 1):
            squared_length, terms = 0.0, range(layout.slope_start[column], layout.term_start[after])
            for t in terms:
                d, slope = (
                    layout.term_feature[t],
                    layout.term_weight[t] * state.values[layout.term_value[t]],
                )
                for u in terms:
                    e = layout.term_feature[u]
                    if d and e and (crossed or e == d):
                        other = layout.term_weight[u] * state.values[layout.term_value[u]]
                        squared_length += slope * other * covariance[d - 1, e - 1]
            if not squared_length <= (layout.max_slope[0] * layout.slope_unit[column]) ** 2:
                return False
    return True


@kernel
def within_limits(layout: Layout, state: State, first: int, end: int) -> bool:
    """Say whether the thresholds are in order, and the values within the model's own limits."""
    for column in range(first, end):
        if layout.ordered[column] and not gap(layout, state, column) > 0:
            return False
        for limit in range(layout.limit_start[column], layout.limit_start[column + 1]):
            level = 0.0
            for k in range(layout.limit_values.shape[1]):
                level += (
                    layout.limit_weights[limit, k] * state.values[layout.limit_values[limit, k]]
                )
            if layout.limit_divisor[limit] >= 0:
                level /= state.values[layout.limit_divisor[limit]]
            if not layout.limit_range[limit, 0] < level < layout.limit_range[limit, 1]:
                return False
    return True
