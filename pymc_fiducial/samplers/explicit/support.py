"""Where the law lives: ordered thresholds, bounded slopes, and the user's own limits."""

from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.samplers.explicit.arrays import Layout, State
from pymc_fiducial.samplers.explicit.bases import gap


@inline
def in_support(layout: Layout, state: State, first: int, end: int) -> bool:
    """Say whether the values of columns `first` to `end` are allowed. NaN is not."""
    allowed = within_limits(layout, state, first, end)
    for group in range(len(state.covariance)):
        allowed = allowed and within_bound(layout, state, first, end, group)
    return allowed


@compact
def within_bound(layout: Layout, state: State, first: int, end: int, group: int) -> bool:
    """Say whether the slopes are short enough on a group's scale.

    Where correlations have an LKJ law, only the variances count, in every group.
    """
    covariance, crossed = state.covariance[group], layout.lkj_eta[0] == 0
    for column in range(first, end if len(covariance) else first):
        squared_length, stop = 0.0, layout.term_start[column + 1]
        for t in range(layout.slope_start[column], stop):
            slope, d = (
                layout.term_weight[t] * state.values[layout.term_value[t]],
                layout.term_feature[t],
            )
            for u in range(layout.slope_start[column], stop):
                if crossed or layout.term_feature[u] == d:
                    other = layout.term_weight[u] * state.values[layout.term_value[u]]
                    squared_length += slope * other * covariance[d - 1, layout.term_feature[u] - 1]
        if not squared_length <= layout.max_slope[0] ** 2:
            return False
    return True


@compact
def within_limits(layout: Layout, state: State, first: int, end: int) -> bool:
    """Say whether the thresholds are in order, and the values within the model's own limits."""
    for column in range(first, end):
        if layout.between[column] and not gap(layout, state, column) > 0:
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
