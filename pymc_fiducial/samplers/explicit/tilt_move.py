"""Tilting a correlated factor toward or away from the others, with its abilities.

Given the abilities, a correlation near 1 can move only by tiny steps, though the responses say
far less about it. This move holds each person's residual on the factor instead, so that only the
responses resist.
"""

import math

from pymc_fiducial.compiled.matrices import cholesky, copy, inner, solve_upper
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chance_of, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Tuning, Work
from pymc_fiducial.samplers.explicit.determinants import invert_basis
from pymc_fiducial.samplers.explicit.frame_move import transform
from pymc_fiducial.samplers.explicit.item_move import gather_features, log_density

ACCEPTANCE = 0.3  #: about the best for a random walk in few dimensions


@kernel
def tilt_factors(layout: Layout, state: State, tuning: Tuning, work: Work) -> None:
    """Try each factor's number of tilts."""
    for factor, attempts in enumerate(tuning.tilts):
        density = _density(layout, state, work, factor) if attempts else 0.0
        for _ in range(attempts):
            density = _tilt(layout, state, tuning, work, factor, density)


@inline
def _tilt(
    layout: Layout, state: State, tuning: Tuning, work: Work, factor: int, density: float
) -> float:
    """Take a random step on the sphere of unit-variance mixtures; return the new density."""
    correlation, root, row = state.correlation, work.matrices[0], work.matrices[1, 0]
    size, mix = len(correlation), work.mix
    weights = mix[1 : size + 1]
    for d in range(size):
        copy(correlation[d], root[d])
        weights[d] = tuning.tilt_steps[factor] * normal(state.random)
    cholesky(root, size)
    solve_upper(root, weights, size)
    weights[factor] += 1.0
    for d in range(size):
        row[d] = inner(correlation[d], weights)
    length = math.sqrt(inner(row, weights))
    for d in range(size):
        weights[d], row[d] = weights[d] / length, row[d] / length
    scale, mix[0], weights[factor] = weights[factor], 0.0, 0.0

    copy(state.features[factor + 1], work.proposals[factor + 1])
    transform(state.features, factor, scale, mix[: size + 1])
    proposed = _density(layout, state, work, factor)
    # The residual's spread changes by `scale`, and on the sphere the LKJ law is a power of that.
    chance = chance_of(proposed - density + (2.0 * layout.lkj_eta[0] - 1.0) * math.log(abs(scale)))
    tuning.tilt_steps[factor] *= 1.0 + tuning.learning_rate[0] * (chance - ACCEPTANCE)
    if not uniform(state.random) < chance:
        copy(work.proposals[factor + 1], state.features[factor + 1])
        return density
    for d in range(size):
        if d != factor:
            correlation[factor, d] = correlation[d, factor] = row[d]
    return proposed


@kernel
def _density(layout: Layout, state: State, work: Work, factor: int) -> float:
    """Return the log density of the items that load on a factor, with their determinants."""
    result = 0.0
    for block in range(len(layout.block_columns)):
        first = layout.block_columns[block, 0]
        for t in range(layout.term_start[first], layout.term_start[first + 1]):
            if layout.term_feature[t] == factor + 1:
                gather_features(layout, state, work, block)
                result += log_density(layout, state, work, block, False)
                result += math.log(invert_basis(layout, state, first))
    return result
