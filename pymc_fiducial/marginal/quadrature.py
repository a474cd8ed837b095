"""Abilities on a grid: the posterior of each response pattern, and its marginal likelihood.

The trapezoid rule on an even grid converges geometrically here. For a posterior with standard
deviation ``sd`` and no pole within ``d`` of the real line, spacing ``h`` errs by about
``exp(d^2 / (2 sd^2) - 2 pi d / h)``. An item has its poles at ``d = pi / slope``, so the spacing
follows both the steepest item and the narrowest posterior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal.patterns import Block, Patterns
from pymc_fiducial.model.parameters import Parameters

#: The most dimensions that a grid may have.
MAX_DIMENSIONS = 3
_MAX_NODES = 40_000


class Curves(NamedTuple):
    """One value of the item parameters, tabulated at some abilities."""

    slopes: Floats  #: (logit, factor)
    nodes: Floats  #: (node, factor)
    values: Floats  #: (term, node)
    log_prior: Floats  #: (node,)


def log_joint(block: Block, curves: Curves) -> Floats:
    """Return (pattern, node) log prior times likelihood, less the intercepts' linear part."""
    scores = np.column_stack([block.linear @ curves.slopes, np.ones(len(block.weights))])
    curved = block.counts @ curves.values
    if len(curved) == 1:
        return scores @ np.vstack([curves.nodes.T, curved + curves.log_prior])
    curved += scores @ np.vstack([curves.nodes.T, curves.log_prior])
    return curved


def normalize(log_values: Floats) -> tuple[Floats, Floats]:
    """Turn logs into shares along the last axis, in place. Also return the logs of the totals."""
    top = log_values.max(axis=-1, keepdims=True)
    log_values -= top
    # The floor keeps later products clear of subnormal numbers, which are very slow.
    shares = np.exp(np.maximum(log_values, -200.0, out=log_values), out=log_values)
    total = shares.sum(axis=-1, keepdims=True)
    shares *= 1 / total
    return shares, (top + np.log(total))[..., 0]


def grid_spacing(patterns: Patterns, slopes: Floats, tolerance: float) -> Floats:
    """Return (factor,) spacings at which no pattern's likelihood errs by much over `tolerance`.

    `slopes` is (logit, factor), on independent standard normal factors.
    """
    digits = -np.log(tolerance)
    # A face informs by at most a quarter of its squared slope, and seldom do all at once.
    precision = 1 + patterns.largest_sum(slopes**2) / 5
    steepest = np.abs(slopes).max(axis=0, initial=1e-3)
    strip = np.minimum(np.pi / steepest, np.sqrt(2 * digits / precision))
    return 2 * np.pi * strip / (digits + precision * strip**2 / 2)


def grid_radius(tolerance: float) -> float:
    """Return how far a grid must reach, with room for persons who have extreme scores."""
    return float(np.sqrt(-2 * np.log(tolerance)) + 1)


def widening(spacing: Floats, radius: float) -> float:
    """Return the factor that (factor,) spacings need for their grid to be of a workable size."""
    ball = (1.0, 2.0, np.pi, 4 * np.pi / 3)[len(spacing)]
    excess = ball * np.prod(radius / spacing) / _MAX_NODES
    return float(excess ** (1 / len(spacing))) if excess > 1 else 1.0


def grid_nodes(spacing: Floats, radius: float) -> Floats:
    """Return the (node, factor) points of a centred lattice that lie in a ball, in order."""
    half = (radius / spacing).astype(int)
    steps = np.indices(tuple(2 * half + 1)).reshape(len(half), np.prod(2 * half + 1)).T
    nodes = (steps - half) * spacing
    return nodes[np.sum(nodes**2, axis=1) <= radius**2]


def ability_grid(patterns: Patterns, draws: Parameters, tolerance: float = 1e-6) -> Floats:
    """Return (node, factor) abilities fine enough for all `draws`, of up to three factors."""
    n_factors = draws.slopes.shape[-1]
    if n_factors > MAX_DIMENSIONS:
        raise ValueError(f"A grid serves at most {MAX_DIMENSIONS} factors, not {n_factors}.")
    steepest = np.abs(draws.slopes).reshape(-1, *draws.slopes.shape[-2:]).max(axis=0)
    spacing = grid_spacing(patterns, steepest[patterns.terms.logit_item], tolerance)
    # Correlated factors narrow the prior of each, given the others.
    precisions = np.diagonal(np.linalg.inv(draws.correlation), axis1=-2, axis2=-1)
    extra = precisions.reshape(-1, n_factors).max(axis=0) - 1
    spacing = (spacing**-2 - extra * np.log(tolerance) / (2 * np.pi**2)) ** -0.5
    radius = grid_radius(tolerance)
    return grid_nodes(spacing * widening(spacing, radius), radius)


def ability_posteriors(
    patterns: Patterns, draws: Parameters, nodes: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Yield, block by block, the patterns' rows and their (pattern, node) posterior masses.

    `draws` has one leading axis, and the posteriors are averaged over it.
    """
    spec, terms, tables = patterns.design.spec, patterns.terms, []
    for draw in draws.each():
        slopes = draw.slopes[terms.logit_item]
        values = terms.values(draw.intercepts[spec.thresholds, None] + slopes @ nodes.T)
        tables.append(Curves(slopes, nodes, values, spec.population.log_weights(nodes, draw)))
    for block in patterns.blocks(len(nodes)):
        total = np.zeros((len(block.weights), len(nodes)))
        for curves in tables:
            total += normalize(log_joint(block, curves))[0]
        yield block.rows, total / len(tables)
