"""Quantiles of many nearly normal distributions, given on a grid or as weighted points."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats

#: In standard deviations. Quantiles need a finer grid than the likelihood of a short test does.
WIDEST_SPACING = 0.25
_EDGES = np.linspace(-8.0, 8.0, 161)


def grid_quantiles(nodes: Floats, masses: Floats, levels: Floats) -> Floats:
    """Return (row, level) quantiles of smooth densities, given as (row, node) positive masses.

    `nodes` is even, and `levels` is (level,) or (row, level).
    """
    # Halve the spacing by cubic interpolation of the log density, which is nearly a parabola.
    logs = np.log(masses)
    between = (9 * (logs[:, 1:-2] + logs[:, 2:-1]) - logs[:, :-3] - logs[:, 3:]) / 16
    fine = np.stack([masses[:, 1:-2], np.exp(between)], axis=-1).reshape(len(masses), -1)
    fine /= fine.sum(axis=1, keepdims=True)
    # The trapezoid rule with two end corrections, by central differences.
    slope = np.asarray(np.gradient(fine, axis=1))
    below = np.cumsum(fine, axis=1) - fine / 2 - slope / 12
    below[:, 1:-1] += 11 / 720 * np.diff(slope, 2, axis=1)
    points = nodes[1] + np.arange(fine.shape[1]) * (nodes[1] - nodes[0]) / 2
    return _invert(points, below, levels)


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return (row, level) quantiles of (row, point) z-scores whose weights sum to one."""
    n_rows, n_edges = len(values), len(_EDGES)
    scale = (n_edges - 1) / np.ptp(_EDGES)
    places = values * float(scale) + (n_edges + 1) / 2
    next_edge = places.clip(0, n_edges - 1, out=places).astype(np.int32)
    next_edge += n_edges * np.arange(n_rows, dtype=np.int32)[:, None]
    masses = np.bincount(next_edge.ravel(), weights.ravel(), n_rows * n_edges)
    return _invert(_EDGES, np.cumsum(masses.reshape(n_rows, n_edges), axis=1), levels)


def _invert(points: Floats, below: Floats, levels: Floats) -> Floats:
    """Invert (row, point) distribution functions, linearly on the normal scale."""
    levels = np.broadcast_to(levels, (len(below), np.shape(levels)[-1]))
    right = np.sum(below[:, None] < levels[..., None], axis=-1).clip(1, len(points) - 1)
    low, high = (
        special.ndtri(np.take_along_axis(below, index, axis=1).clip(1e-12, 1 - 1e-12))
        for index in (right - 1, right)
    )
    fraction = np.clip((special.ndtri(levels) - low) / np.maximum(high - low, 1e-12), 0, 1)
    return points[right - 1] + fraction * (points[1] - points[0])
