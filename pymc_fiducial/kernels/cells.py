"""The logistic likelihood of packs of cells, which ability and item moves both rest on."""

from numpy import uint64

from pymc_fiducial.kernels.arrays import Work
from pymc_fiducial.kernels.compiled import inline, kernel
from pymc_fiducial.kernels.lanes import Lanes, as_lanes, broadcast, exp, log, where_positive

# Each cell multiplies a running product by at most 2, so this many cannot overflow it.
_PACKS_PER_LOGARITHM = 96


@kernel
def add_cells(
    work: Work, signs: Lanes, x: Lanes, offset: int, n_terms: int, n_free: int, keep: int
) -> Lanes:
    """Return each lane's log-likelihood, up to a constant, and add to its derivatives.

    The logit of pack ``k`` is the sum over terms ``t`` of
    ``work.multipliers[t] * x[work.rows[t], offset + k]``. Derivatives in the first `n_free`
    multipliers are added to ``work.lane_gradient`` and, negated, to the lower triangle of
    ``work.lane_hessian``, at ``work.targets``. The probabilities of the opposite responses are
    left in ``work.opposite`` from pack `keep` on.
    """
    multipliers, weights = as_lanes(work.multipliers), as_lanes(work.weights)
    opposite, rows = as_lanes(work.opposite)[keep:], work.rows
    n, at = len(signs), uint64(offset)  # unsigned indices skip the check for negative ones
    packs = range(uint64(n))

    for t in range(0, n_terms, 2):
        row_a, row_b = rows[t], rows[min(t + 1, n_terms - 1)]
        a, b = multipliers[t], multipliers[t + 1] if t + 1 < n_terms else broadcast(0.0)
        for k in packs:
            earlier = weights[k] if t else broadcast(0.0)
            weights[k] = earlier + a * x[row_a, at + k] + b * x[row_b, at + k]

    result = broadcast(0.0)
    for first in range(0, n, _PACKS_PER_LOGARITHM):
        end = first + _PACKS_PER_LOGARITHM
        result += _link(signs[first:end], weights[first:end], opposite[first:end])

    gradient, hessian = as_lanes(work.lane_gradient), as_lanes(work.lane_hessian)
    for t in range(n_free):
        row, target = rows[t], work.targets[t]
        for u in range(0, t + 1, 3):
            row_0, row_1, row_2 = rows[u], rows[min(u + 1, t)], rows[min(u + 2, t)]
            score = h_0 = h_1 = h_2 = broadcast(0.0)
            for k in packs:
                score += signs[k] * opposite[k] * x[row, at + k]
                weighted = weights[k] * x[row, at + k]
                h_0 += weighted * x[row_0, at + k]
                h_1 += weighted * x[row_1, at + k]
                h_2 += weighted * x[row_2, at + k]
            if u == 0:
                gradient[target] += score
            hessian[target, work.targets[u]] += h_0
            if u + 1 <= t:
                hessian[target, work.targets[u + 1]] += h_1
            if u + 2 <= t:
                hessian[target, work.targets[u + 2]] += h_2
    return result


@inline
def _link(signs: Lanes, logits: Lanes, opposite: Lanes) -> Lanes:
    """Sum ``log F(sign * logit)``, replacing each logit by its curvature."""
    linear, product = broadcast(0.0), broadcast(1.0)
    for k in range(len(signs)):
        signed, present = signs[k] * logits[k], abs(signs[k])
        odds = exp(-abs(signed)) * present
        likelier = 1.0 / (1.0 + odds)
        linear += min(signed, 0.0)
        product *= 1.0 + odds
        opposite[k] = where_positive(-signed, likelier, odds * likelier)
        logits[k] = odds * likelier * likelier
    return linear - log(product)
