"""Rough loadings on one factor, where earlier responses decided which items a person was given.

Such routing can turn the correlations of items negative, and a fit that starts from them ends at a
false mode with slopes of both signs. A likelihood is not misled, so a linear model's decides.
"""

from operator import itemgetter

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.responses import Responses

_CYCLES = 30
_AGREEMENT = 0.98  # in signs, weighted by the loadings
_LEAST_VARIANCE = 0.1


def mend_signs(responses: Responses, scores: Floats, loadings: Floats) -> Floats:
    """Keep (item,) loadings, unless (cell,) standard scores are fitted best with other signs."""
    complete = len(responses) >= np.count_nonzero(responses.answered) * len(loadings)
    if complete or not loadings.min() < 0 < loadings.max():
        return loadings
    starts = (loadings, np.full(len(loadings), 0.5))
    tables = responses.table(np.ones(len(responses))), responses.table(scores)
    _, best = max((_climb(*tables, start) for start in starts), key=itemgetter(0))
    return loadings if abs(best @ loadings) > _AGREEMENT * np.abs(best * loadings).sum() else best


def _climb(
    answered: sparse.csr_array, scores: sparse.csr_array, slopes: Floats
) -> tuple[float, Floats]:
    """Fit a linear factor model by EM, and return twice its log likelihood and its loadings."""
    counts = np.maximum(answered.sum(axis=0), 1)
    means, variances = np.zeros(len(slopes)), np.ones(len(slopes))
    for _ in range(_CYCLES):
        weights = slopes / variances
        precision = 1 + answered @ (weights * slopes)
        ability = (scores @ weights - answered @ (weights * means)) / precision
        height = np.sum(precision * ability**2 - np.log(precision))
        # The scores' own sum of squares is the count, unless they are constant and stay unfitted.
        height -= np.sum(counts * (np.log(variances) + (1 + means**2) / variances))
        first, second = (x @ answered / counts for x in (ability, ability**2 + 1 / precision))
        covariances = ability @ scores / counts
        slopes = covariances / np.maximum(second - first**2, 1e-9)
        means, variances = -slopes * first, np.maximum(1 - slopes * covariances, _LEAST_VARIANCE)
    return height, slopes / np.sqrt(slopes**2 + variances)
