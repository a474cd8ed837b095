"""P-values from draws of the gaps between two calibrations' items."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats, Ints

_LEAST_ERROR = 0.05  # in nominal errors; what is left of a lone anchor's is rounding


def holm(p_values: Floats) -> Floats:
    """Adjust p-values for their number, by Holm's method. NaN is no test."""
    order, count = np.argsort(p_values), np.isfinite(p_values).sum()
    adjusted = np.maximum.accumulate(p_values[order] * (count - np.arange(len(order))))
    return np.minimum(adjusted, 1)[order.argsort()]


def gap_p_values(levels: Floats, gaps: Floats, freedom: Ints, answered: Floats) -> Floats:
    """Test each item's (draw, item) gap in level and its (draw, item, coordinate) gaps together.

    The first test has the most power against uniform DIF, and the second finds any other. Its
    variances rest on the responses of the smaller group, so it takes an F law.
    """
    mean = gaps.mean(axis=0)
    deviations = (gaps - mean).transpose(1, 0, 2)
    variances, axes = np.linalg.eigh(deviations.mT @ deviations / len(gaps))
    kept = np.arange(mean.shape[1], 0, -1) <= freedom[:, None]
    direction = np.matvec(axes, kept * np.vecmat(mean, axes) / (variances + _LEAST_ERROR**2))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
    signed = special.chdtrc(1, _normal_scores(levels) ** 2)
    squares = _normal_scores(np.vecdot(gaps, direction)) ** 2
    overall = special.fdtrc(freedom, np.maximum(answered - freedom, 1), squares / freedom)
    # The chance of so small a p-value in either test, the first being one axis of the second.
    least = np.minimum(signed, overall).clip(1e-300)[:, None]
    reach, others = np.sqrt(special.chdtri(1, least)), freedom.clip(2)[:, None] - 1
    scores = reach * (np.arange(32) + 0.5) / 32
    beyond = special.chdtrc(others, special.chdtri(others + 1, least) - scores**2)
    second = np.sqrt(2 / np.pi) * np.mean(reach * np.exp(-(scores**2) / 2) * beyond, axis=1)
    return np.where(freedom > 1, np.minimum(least[:, 0] + second, 1), signed)


def _normal_scores(values: Floats) -> Floats:
    """Return how far zero lies in the tail of each column's draws, as a normal deviate.

    Beyond the draws the tail is continued as a normal one, which matches their outer tenth.
    """
    middle, count = np.median(values, axis=0), -(-len(values) // 10)
    values = values * np.sign(middle)
    outer = np.partition(values, count - 1, axis=0)[:count].mean(axis=0)
    scales = np.maximum((np.abs(middle) - outer) / 1.755, _LEAST_ERROR)
    # Doubt about the anchors can leave a second, small mode on the other side of zero.
    across = np.maximum(np.sum(values <= 0, axis=0) - 4, 0) / len(values)
    return np.minimum(np.abs(middle) / scales, -special.ndtri(np.minimum(across, 0.5)))
