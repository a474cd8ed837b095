"""One value of the parameters that stands for a fit's draws."""

from collections.abc import Callable

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import scales_and_correlations


def point_estimates(draws: Parameters, average: Callable[..., Floats] = np.mean) -> Parameters:
    """Return the medians of draws on one axis, but the `average` of their correlation matrices.

    Unlike their median, the mean of correlation matrices is always one itself.
    """
    estimates = draws.apply(lambda values: np.median(values, axis=0))
    estimates = estimates._replace(correlation=average(draws.correlation, axis=0))
    if draws.group_covariances is None:
        return estimates
    scales, correlations = scales_and_correlations(draws.group_covariances)
    scales, correlations = np.median(scales, axis=0), average(correlations, axis=0)
    return estimates._replace(group_covariances=correlations * scales[..., None] * scales[:, None])
