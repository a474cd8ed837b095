"""The reflections and rotations that leave a design's law unchanged, and undoing them."""

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.factors.rotation import consensus, nearest_orthogonal
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec


def bounded_slopes(spec: ModelSpec) -> Bools:
    """(item, factor): which free slopes have a restricted support."""
    if spec.bounds.slopes is None:
        return np.zeros_like(spec.map.free)
    return spec.map.free & np.isfinite(spec.bounds.slopes).any(axis=-1)


def symmetric_groups(spec: ModelSpec) -> list[Ints]:
    """List the sets of factors that any orthogonal matrix may turn without changing the law.

    A set of one can be reflected. A factor pinned by a fixed slope, a link or a lopsided support
    is in no set.
    """
    rows, population = spec.map, spec.population
    pinned = (np.nan_to_num(rows.fixed.category_slopes) != 0).any(axis=(0, 1))
    pinned |= (rows.fixed_slopes != 0).any(axis=0) | (population.reference is None)
    for factor in np.flatnonzero(rows.tied.any(axis=0)):
        # A shared parameter can change its sign only if it enters nothing else.
        own = abs(rows.weights[rows.entries.slopes[:, factor]]).sum(axis=0)
        pinned[factor] |= (rows.shared & (own > 0) & (abs(rows.weights).sum(axis=0) > own)).any()
    if spec.bounds.slopes is not None:
        lower, upper = np.moveaxis(spec.bounds.slopes, -1, 0)
        pinned |= (spec.map.free & (lower != -upper)).any(axis=0)
    if spec.bounds.difficulties is not None:
        lower, upper = spec.bounds.difficulties[spec.thresholds].T
        pinned |= (lower != -upper).any()
    alone = (bounded_slopes(spec) | rows.tied).any(axis=0) | population.correlated
    # Factors that are uncorrelated in every group would not stay so.
    alone |= population.free_groups.any() and not population.full_covariance
    groups: dict[object, list[int]] = {}
    for factor in np.flatnonzero(~pinned):
        key = factor if alone[factor] else spec.map.free[:, factor].tobytes()
        groups.setdefault(key, []).append(int(factor))
    return [np.array(group) for group in groups.values()]


def align(spec: ModelSpec, parameters: Parameters, reference: Floats) -> Parameters:
    """Turn each draw so that its loadings come nearest to the `reference` loadings."""
    return turned(spec, parameters, turns_toward(spec, parameters, reference))


def turns_toward(spec: ModelSpec, parameters: Parameters, reference: Floats) -> Floats:
    """Return the (..., factor, factor) matrices by which `align` turns the draws."""
    overlap = spec.loadings(parameters).mT @ reference
    matrix = np.broadcast_to(np.eye(spec.n_factors), overlap.shape).copy()
    for group in symmetric_groups(spec):
        block = (..., group[:, None], group)
        if len(group) == 1:
            matrix[block] = np.where(overlap[block] < 0, -1.0, 1.0)
        else:
            matrix[block] = nearest_orthogonal(overlap[block])
    return matrix


def turned(spec: ModelSpec, parameters: Parameters, turns: Floats) -> Parameters:
    """Apply orthogonal matrices. Draws that need no turning are not copied."""
    if (turns == np.eye(spec.n_factors)).all():
        return parameters
    result = parameters.transform(turns, turns.mT)
    fixed = not spec.population.correlated
    return result._replace(correlation=parameters.correlation) if fixed else result


def on_principal_axes(spec: ModelSpec, draws: Parameters) -> Parameters:
    """Undo any rotation of draws on one axis, turning them to the axes of their own mean."""
    for group in symmetric_groups(spec):
        if len(group) > 1:
            root = np.linalg.cholesky(draws.correlation)
            identity = np.broadcast_to(np.eye(spec.n_factors), root.shape)
            draws = draws._replace(abilities=None).transform(np.linalg.inv(root).mT, root.mT)
            turn = identity.copy()
            turn[..., group[:, None], group] = consensus(spec.loadings(draws)[..., group])[0]
            draws = draws.transform(turn, turn.mT)._replace(correlation=identity)
    return draws
