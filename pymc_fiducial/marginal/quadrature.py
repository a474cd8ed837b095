"""Abilities on a grid: the posterior of each response pattern, and its marginal likelihood.

The trapezoid rule on an even grid converges geometrically here. For a posterior with standard
deviation ``sd`` and no pole within ``d`` of the real line, spacing ``h`` errs by about
``exp(d^2 / (2 sd^2) - 2 pi d / h)``. An item has its poles at ``d = pi / slope``, so the spacing
follows both the steepest item and the narrowest posterior.
"""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal.patterns import Block, Patterns
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.population import Population, scales_and_correlations
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import ModelSpec

#: The most dimensions that a grid may have.
MAX_DIMENSIONS = 3
_MAX_NODES = 40_000
_MEANS_AT_ONCE, _CURVES_AT_ONCE = 2**20, 2**23
_NARROWEST = 0.25  # of a group's usual scale: rarer draws than that do not refine a grid


class Curves(NamedTuple):
    """One value of the item parameters, tabulated at some abilities."""

    slopes: Floats  #: (logit, factor)
    nodes: Floats  #: (node, factor)
    values: Floats  #: (term, node)


def log_joint(block: Block, curves: Curves, weights: Floats, statistics: Floats) -> Floats:
    """Return (pattern, node) log prior times likelihood, less the intercepts' linear part.

    The log prior is (pattern, statistic) `weights` times (statistic, node) `statistics`.
    """
    scores = np.column_stack([block.linear @ curves.slopes, weights, np.ones(len(weights))])
    features, curved = np.vstack([curves.nodes.T, statistics]), block.counts @ curves.values
    if len(curved) == 1:
        return scores @ np.vstack([features, curved])
    curved += scores[:, :-1] @ features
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


def steepness(spec: ModelSpec, slopes: Floats) -> Floats:
    """Return (..., logit, factor) sizes of logistic slopes that ask as much of a grid as these."""
    sizes = np.abs(slopes) * (LOGISTIC_SCALE / spec.link_scales[spec.logit_item])
    for family, _, categories, logits in spec.formats:
        if len(categories) > 2 and (weights := family.log_odds(len(categories))) is not None:
            # At worst the two outermost categories compete, as if they were one binary item.
            by_category = np.einsum("cl,...lif->...cif", weights, slopes[..., logits, :])
            sizes[..., logits, :] = np.ptp(by_category, axis=-3, keepdims=True) / len(logits) ** 0.5
    return sizes


def grid_spacing(patterns: Patterns, slopes: Floats, tolerance: float) -> Floats:
    """Return (factor,) spacings at which no pattern's likelihood errs by much over `tolerance`.

    `slopes` is the (logit, factor) `steepness`, on independent standard normal factors.
    """
    digits = -np.log(tolerance)
    # A face informs by at most a quarter of its squared slope, and seldom do all at once.
    precision = 1 + patterns.largest_sum(slopes**2) / 5
    steepest = slopes.max(axis=0, initial=1e-3)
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


def ability_grid(
    patterns: Patterns, draws: Parameters, tolerance: float = 1e-6, widest: float = np.inf
) -> Floats:
    """Return (node, factor) abilities that serve every pattern's law under all `draws`.

    There may be up to three factors. Nodes are at most `widest` standard deviations apart.
    """
    n_factors = draws.slopes.shape[-1]
    if n_factors > MAX_DIMENSIONS:
        raise ValueError(f"A grid serves at most {MAX_DIMENSIONS} factors, not {n_factors}.")
    draws = draws if draws.slopes.ndim == 3 else draws.apply(lambda values: values[None])
    spec = patterns.design.spec
    covariances = spec.population.moments(draws)[1][:, np.unique(patterns.laws.groups)]
    # The lattice is laid out in units of the widest law, and refined for the narrowest.
    scales = scales_and_correlations(covariances)[0]
    unit, usual = scales.max(axis=(0, 1)), np.median(scales, axis=0)
    steepest = unit * steepness(spec, spec.logit_rows(draws)[1]).max(axis=0)
    spacing = grid_spacing(patterns, steepest, tolerance)
    # Correlated factors narrow the prior of each, given the others.
    precisions = np.diagonal(np.linalg.inv(covariances), axis1=-2, axis2=-1)
    precisions = precisions * np.minimum(scales / (_NARROWEST * usual), 1) ** 2
    extra = precisions.max(axis=(0, 1)) * unit**2 - 1
    spacing = (spacing**-2 - extra * np.log(tolerance) / (2 * np.pi**2)) ** -0.5
    spacing = np.minimum(spacing, widest * usual.min(axis=0) / unit)
    low, high = range_of_means(patterns, draws)
    radius = grid_radius(tolerance) + float(np.linalg.norm((high - low) / 2 / unit))
    return (low + high) / 2 + unit * grid_nodes(spacing * widening(spacing, radius), radius)


def range_of_means(patterns: Patterns, draws: Parameters) -> tuple[Floats, Floats]:
    """Return the (factor,) least and greatest mean of any pattern's law under any draw."""
    step, ends = max(1, _MEANS_AT_ONCE // len(patterns.laws.persons)), []
    for start in range(0, len(draws.slopes), step):
        means = patterns.means(draws.apply(itemgetter(slice(start, start + step))))
        ends += [means.min(axis=(0, 1)), means.max(axis=(0, 1))]
    return np.min(ends, axis=0), np.max(ends, axis=0)


def log_prior(laws: Responses, population: Population, draws: Parameters) -> Floats:
    """Return (..., law, statistic) weights that make `normal_statistics` each law's log density.

    A constant for each law is left out.
    """
    precisions = np.linalg.inv(population.moments(draws)[1])[..., laws.groups, :, :]
    linear = np.sum(precisions * population.person_means(laws, draws)[..., None, :], axis=-1)
    return np.concatenate([linear, precisions.reshape(*linear.shape[:-1], -1)], axis=-1)


def normal_statistics(nodes: Floats) -> Floats:
    """Return the (statistic, node) sufficient statistics of a normal law."""
    return np.vstack([nodes.T, -0.5 * (nodes.T * nodes.T[:, None]).reshape(-1, len(nodes))])


def log_joints(
    patterns: Patterns, draws: Parameters, nodes: Floats
) -> Iterator[tuple[Block, slice, Iterator[Floats]]]:
    """Yield blocks of patterns and of draws, with a `log_joint` under one draw after another."""
    spec, terms, statistics = patterns.design.spec, patterns.terms, normal_statistics(nodes)

    def each_draw(block: Block, some: Parameters, tables: list[Curves]) -> Iterator[Floats]:
        laws, law = np.unique(patterns.law[block.rows], return_inverse=True)
        priors = log_prior(patterns.laws.select(laws), spec.population, some)
        for curves, prior in zip(tables, priors, strict=True):
            yield log_joint(block, curves, prior.take(law, axis=0), statistics)

    step = max(1, _CURVES_AT_ONCE // (len(terms.term_item) * len(nodes)))
    for start in range(0, len(draws.slopes), step):
        some = draws.apply(itemgetter(span := slice(start, start + step)))
        tables = [
            Curves(slopes, nodes, terms.values(intercepts[:, None] + slopes @ nodes.T))
            for intercepts, slopes in zip(*spec.logit_rows(some), strict=True)
        ]
        for block in patterns.blocks(len(nodes)):
            yield block, span, each_draw(block, some, tables)


def ability_posteriors(
    patterns: Patterns, draws: Parameters, nodes: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Yield, block by block, the patterns' rows and their (pattern, node) posterior masses.

    `draws` has one leading axis, and the posteriors are averaged over it.
    """
    totals: dict[slice, Floats] = {}
    for block, span, joints in log_joints(patterns, draws, nodes):
        total = totals.setdefault(block.rows, np.zeros((len(block.weights), len(nodes))))
        for joint in joints:
            total += normalize(joint)[0]
        if span.stop >= len(draws.slopes):
            yield block.rows, totals.pop(block.rows) / len(draws.slopes)
