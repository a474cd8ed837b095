"""The families whose likelihood couples an item's columns, for packs of cells.

Each takes the signs and logits of some packs in a **table** of (field, column, pack) lanes, fills
in the other fields, and returns each lane's log-likelihood. Minus the second derivative in logits
``k`` and ``j < k`` is ``LEFT[k] * RIGHT[j]``, and in logit ``k`` alone it is ``OWN[k]``.
"""

import math

from pymc_fiducial.compiled.lanes import Lanes, broadcast, exp, log, where_positive
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.model import families
from pymc_fiducial.samplers.explicit.arrays import ADJACENT, GUESSING, LOGISTIC, PROBIT

#: The kernel of each family, by name.
KERNELS = {
    families.CumulativeLogit.name: LOGISTIC,
    families.CumulativeProbit.name: PROBIT,
    families.Guessing.name: GUESSING,
    families.PartialCredit.name: ADJACENT,
    families.RatingScale.name: ADJACENT,
    families.Nominal.name: ADJACENT,
}
SIGN, LOGIT, RESIDUAL, WEIGHT, LEFT, RIGHT, OWN = FIELDS = range(7)
PACKS_PER_TABLE = 16  #: few enough for the fastest cache, and for a product of their sums of odds
_UNBOUNDED = 1e3  # stands for the missing threshold of a lowest or highest category
ROOT_TWO_PI = math.sqrt(2 * math.pi)


@inline
def fill_table(kind: int, table: Lanes, n_columns: int, n_packs: int) -> Lanes:
    """Complete the table by its family's function."""
    if kind == PROBIT:
        return _probit(table, n_columns, n_packs)
    if kind == GUESSING:
        return _guessing(table, n_packs)
    return _adjacent(table, n_columns, n_packs)


@kernel
def _adjacent(table: Lanes, n_columns: int, n_packs: int) -> Lanes:
    """Serve log odds of each category against the one below. A face weighs its rival's chance."""
    result, product = broadcast(0.0), broadcast(1.0)
    for p in range(n_packs):
        utility = highest = chosen = broadcast(0.0)
        for k in range(n_columns):
            utility += table[LOGIT, k, p]
            chosen = where_positive(table[SIGN, k, p], utility, chosen)
            highest, table[LOGIT, k, p] = max(highest, utility), utility
        whole = below = exp(-highest)
        for k in range(n_columns):
            table[LEFT, k, p] = odds = exp(table[LOGIT, k, p] - highest)
            whole += odds
        answered = min(abs(table[SIGN, 0, p]), 1.0)
        result += answered * (chosen - highest)
        product *= where_positive(answered, whole, 1.0)

        scale = answered / whole
        chance = lower = below * scale
        for k in range(n_columns):
            sign, following = table[SIGN, k, p], table[LEFT, k, p] * scale
            higher = max(answered - lower, 0.0)
            table[WEIGHT, k, p] = where_positive(sign, chance, following)
            table[RESIDUAL, k, p] = where_positive(sign, lower, -higher)
            table[LEFT, k, p], table[RIGHT, k, p], table[OWN, k, p] = higher, lower, higher * lower
            chance, lower = following, lower + following
    return result - log(product)


@kernel
def _guessing(table: Lanes, n_packs: int) -> Lanes:
    """Serve the logits of knowing and of guessing, with the expected curvature."""
    result = broadcast(0.0)
    for p in range(n_packs):
        sign = table[SIGN, 0, p]
        knows, ignorant = _both_sides(table[LOGIT, 0, p])
        guesses, unlucky = _both_sides(table[LOGIT, 1, p])
        wrong, right = max(ignorant * unlucky, 1e-20), knows + ignorant * guesses
        result += abs(sign) * log(where_positive(sign, right, wrong))
        odds = abs(sign) * wrong / right
        share = where_positive(sign, odds, abs(sign))
        for k in range(2):
            chance = guesses if k else knows
            table[WEIGHT, k, p], table[RESIDUAL, k, p] = share * chance, sign * share * chance
            table[LEFT, k, p], table[RIGHT, k, p] = odds * chance, chance
            table[OWN, k, p] = odds * chance * chance
    return result


@inline
def _both_sides(logit: Lanes) -> tuple[Lanes, Lanes]:
    odds = exp(-abs(logit))
    likelier = 1.0 / (1.0 + odds)
    rarer = odds * likelier
    return where_positive(logit, likelier, rarer), where_positive(logit, rarer, likelier)


@kernel
def _probit(table: Lanes, n_columns: int, n_packs: int) -> Lanes:
    """Serve normal ogives. Chances are in units of the greatest density within the category."""
    result = broadcast(0.0)
    for p in range(n_packs):
        upper, lower = broadcast(_UNBOUNDED), broadcast(-_UNBOUNDED)
        for k in range(n_columns):
            upper = where_positive(0.5 - abs(table[SIGN, k, p] - 1.0), table[LOGIT, k, p], upper)
            lower = where_positive(0.5 - abs(table[SIGN, k, p] + 1.0), table[LOGIT, k, p], lower)
        near, far = max(lower, -upper), max(upper, -lower)
        peak = 0.5 * max(near, 0.0) * near
        at_near, at_far = exp(peak - 0.5 * near * near), exp(peak - 0.5 * far * far)
        tail = at_near * mills_ratio(abs(near))
        chance = where_positive(near, tail, ROOT_TWO_PI - tail)
        if n_columns > 1:
            chance = max(chance - at_far * mills_ratio(far), 1e-9)
        result += log(chance * (1 / ROOT_TWO_PI)) - peak
        scale = 1.0 / chance
        for k in range(n_columns):
            sign, logit = table[SIGN, k, p], table[LOGIT, k, p]
            density = where_positive(sign * (upper + lower), at_far, at_near)
            table[WEIGHT, k, p] = weight = where_positive(
                0.5 - abs(abs(sign) - 1.0), density * scale, 0.0
            )
            table[RESIDUAL, k, p] = table[LEFT, k, p] = table[RIGHT, k, p] = score = sign * weight
            table[OWN, k, p] = score * (score + logit)
    return result


@inline
def mills_ratio(x: Lanes) -> Lanes:
    """Return the normal tail above ``x >= 0`` over the density there, to single precision."""
    t = 4.0 / (4.0 + x)
    # Chebyshev interpolation on (0, 1].
    tail = -0.099630612 + t * (0.260185152 + t * (-0.214039058 + t * 0.0521751879))
    middle = 0.205266866 + t * (0.143996415 + t * (0.171137528 + t * tail))
    return t * (0.249999977 + t * (0.250004579 + t * (0.23421813 + t * middle)))
