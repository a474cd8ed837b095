"""Where the law lives: ordered thresholds, bounded slopes, and the user's own limits."""

from pymc_fiducial.compiled.options import compact
from pymc_fiducial.samplers.explicit.arrays import Layout, State
from pymc_fiducial.samplers.explicit.bases import intercept


@compact
def in_support(layout: Layout, state: State, first: int, end: int) -> bool:
    """Say whether the values of columns `first` to `end` are allowed. NaN is not."""
    values, n_factors = state.values, len(state.correlation)
    for column in range(first, end):
        squared_length = 0.0
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            is_slope = 1 <= layout.term_feature[t] <= n_factors
            squared_length += is_slope * values[layout.term_value[t]] ** 2
        if not squared_length <= layout.max_slope[0] ** 2:
            return False
        if layout.between[column] and not (
            values[intercept(layout, column)] > values[intercept(layout, column + 1)]
        ):
            return False
        for limit in range(layout.limit_start[column], layout.limit_start[column + 1]):
            level = 0.0
            for k in range(layout.limit_values.shape[1]):
                level += layout.limit_weights[limit, k] * values[layout.limit_values[limit, k]]
            if layout.limit_divisor[limit] >= 0:
                level /= values[layout.limit_divisor[limit]]
            if not layout.limit_range[limit, 0] < level < layout.limit_range[limit, 1]:
                return False
    return True
