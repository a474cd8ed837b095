"""The logistic likelihood of packs of cells, which ability and item moves both rest on."""

from pymc_fiducial.compiled.lanes import Lanes, as_lanes, broadcast, exp, log, where_positive
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.arrays import Work

# Each cell multiplies a running product by at most 2, so this many cannot overflow it.
CELLS_PER_LOGARITHM = 96


@inline
def logistic_cell(sign: Lanes, logit: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return ``a`` and ``b`` for a log probability ``a - log(b)``, and the opposite probability."""
    signed = sign * logit
    odds = exp(-abs(signed)) * abs(sign)
    return min(signed, 0.0), 1.0 + odds, where_positive(-signed, 1.0, odds) / (1.0 + odds)


@kernel
def add_cells(
    work: Work, signs: Lanes, x: Lanes, offset: int, n_terms: int, n_free: int, opposite: Lanes
) -> Lanes:
    """Return each lane's log-likelihood, and add to its gradient.

    The logit of pack ``k`` is the sum over terms ``t`` of
    ``work.multipliers[t] * x[work.rows[t], offset + k]``. Derivatives in the first `n_free`
    multipliers are added to ``work.lane_gradient`` at ``work.targets``. The probabilities of the
    opposite responses go to `opposite`.
    """
    multipliers, logits = as_lanes(work.multipliers), as_lanes(work.logits)
    rows, last, n = work.rows, n_terms - 1, len(signs)

    # The first two terms, which are often all, go straight to the link.
    for t in range(2, n_terms, 2):
        row_a, row_b = rows[t], rows[min(t + 1, last)]
        a, b = multipliers[t], multipliers[t + 1] if t < last else broadcast(0.0)
        for k in range(n):
            earlier = logits[k] if t > 2 else broadcast(0.0)
            logits[k] = earlier + a * x[row_a, offset + k] + b * x[row_b, offset + k]

    row_a, row_b = rows[0], rows[min(1, last)]
    a, b = multipliers[0], multipliers[1] if last else broadcast(0.0)
    result = score_a = score_b = broadcast(0.0)
    for first in range(0, n, CELLS_PER_LOGARITHM):
        product = broadcast(1.0)
        for k in range(first, min(first + CELLS_PER_LOGARITHM, n)):
            x_a, x_b, sign = x[row_a, offset + k], x[row_b, offset + k], signs[k]
            logit = (logits[k] if last > 1 else broadcast(0.0)) + a * x_a + b * x_b
            linear, divisor, other = logistic_cell(sign, logit)
            result += linear
            product *= divisor
            opposite[k] = other
            score_a += sign * other * x_a
            score_b += sign * other * x_b
        result -= log(product)

    gradient = as_lanes(work.lane_gradient)
    for t in range(0, n_free, 2):
        if t:
            row_a, row_b = rows[t], rows[min(t + 1, last)]
            score_a = score_b = broadcast(0.0)
            for k in range(n):
                residual = signs[k] * opposite[k]
                score_a += residual * x[row_a, offset + k]
                score_b += residual * x[row_b, offset + k]
        gradient[work.targets[t]] += score_a
        if t + 1 < n_free:
            gradient[work.targets[t + 1]] += score_b
    return result


@kernel
def add_curvature(work: Work, opposite: Lanes, x: Lanes, offset: int, n_free: int) -> None:
    """After `add_cells`, add minus the second derivatives to ``work.lane_hessian``'s lower half."""
    hessian, rows, targets = as_lanes(work.lane_hessian), work.rows, work.targets
    for t in range(0, n_free, 2):
        t_next = min(t + 1, n_free - 1)
        for u in range(0, t + 1, 2):
            row_a, row_b, row_c, row_d = rows[t], rows[t_next], rows[u], rows[min(u + 1, t_next)]
            ac = ad = bc = bd = broadcast(0.0)
            for k in range(len(opposite)):
                other = opposite[k]
                weight = other - other * other
                a, b = weight * x[row_a, offset + k], weight * x[row_b, offset + k]
                c, d = x[row_c, offset + k], x[row_d, offset + k]
                ac, ad, bc, bd = ac + a * c, ad + a * d, bc + b * c, bd + b * d
            hessian[targets[t], targets[u]] += ac
            if u < t:
                hessian[targets[t], targets[u + 1]] += ad
            if t_next > t:
                hessian[targets[t_next], targets[u]] += bc
                hessian[targets[t_next], targets[u + 1]] += bd
