"""Persons' log likelihoods under many draws, with their abilities integrated out."""

from operator import itemgetter

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal.importance import point_sets
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.quadrature import ability_grid, log_joints, log_prior, normal_statistics
from pymc_fiducial.marginal.tabulated import weighted_points
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.subsets import in_parts

_DRAWS_AT_ONCE = 50
_TOLERANCES = {1: 1e-6, 2: 1e-4}  # by the number of factors
_MOST_NODES = 1500  # on two factors; beyond them importance sampling is the faster
#: Points for each pattern and draw: as many as this many evaluations of a response allow.
_FEWEST_POINTS, _MOST_POINTS, _EVALUATIONS = 16, 2048, 2**29
_PILOT_DRAWS, _PILOT_POINTS = 4, 1024


def log_likelihoods(patterns: Patterns, draws: Parameters) -> Floats:
    """Return the (draw, pattern) marginal log likelihoods under `draws`, which has one axis."""
    (n_draws, _, n_factors), design = draws.slopes.shape, patterns.design
    result, sampled = np.empty((n_draws, len(patterns))), []
    for some in in_parts(np.arange(n_draws), _DRAWS_AT_ONCE):
        own, tolerance = draws.apply(itemgetter(some)), _TOLERANCES.get(n_factors)
        nodes = ability_grid(patterns, own, tolerance) if tolerance else None
        if nodes is not None and (n_factors == 1 or len(nodes) <= _MOST_NODES):
            result[some] = _on_grid(patterns, own, nodes)
        else:
            sampled.append(some)
    if sampled:
        work = sum(map(len, sampled)) * design.responses.answered[patterns.examples].sum()
        n_points = 2 ** int(
            np.log2(np.clip(_EVALUATIONS / max(int(work), 1), _FEWEST_POINTS, _MOST_POINTS))
        )
        for some in sampled:
            result[some] = _by_sampling(patterns, draws.apply(itemgetter(some)), n_points, 0)
        if n_points < _PILOT_POINTS:
            # A pattern keeps its points in all draws, so its error is nearly the same in all.
            some = np.concatenate(sampled)
            pilot = some[:: -(-len(some) // _PILOT_DRAWS)]
            accurate = _by_sampling(patterns, draws.apply(itemgetter(pilot)), _PILOT_POINTS, 1)
            result[some] += np.mean(accurate - result[pilot], axis=0)
    return result


def _on_grid(patterns: Patterns, draws: Parameters, nodes: Floats) -> Floats:
    spec, result = patterns.design.spec, np.empty((len(draws.slopes), len(patterns)))
    intercepts, statistics = spec.logit_rows(draws)[0], normal_statistics(nodes)
    for block, span, joints in log_joints(patterns, draws, nodes):
        laws, law = np.unique(patterns.law[block.rows], return_inverse=True)
        priors = log_prior(
            patterns.laws.select(laws), spec.population, draws.apply(itemgetter(span))
        )
        for row, joint, prior in zip(result[span], joints, priors, strict=True):
            row[block.rows] = _log_totals(joint) - _log_totals(prior @ statistics)[law]
        result[span, block.rows] += (block.linear @ intercepts[span].T).T
    return result


def _log_totals(logs: Floats) -> Floats:
    """Add up each row's exponentials in single precision, which halves the time; spoil `logs`."""
    top = logs.max(axis=1)
    logs -= top[:, None]
    shares = logs.astype(np.float32)
    return top + np.log(np.exp(np.maximum(shares, -60, out=shares), out=shares).sum(axis=1))


def _by_sampling(patterns: Patterns, draws: Parameters, n_points: int, stride: int) -> Floats:
    normals = point_sets(n_points, draws.slopes.shape[-1])
    blocks = weighted_points(patterns, draws, normals, stride * np.arange(len(draws.slopes)))
    return np.vstack([special.logsumexp(logs, axis=2) for *_, logs in blocks]).T - np.log(n_points)
