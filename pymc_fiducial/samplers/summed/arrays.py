"""The arrays of the summed sampler, in which items lie sixteen to a pack.

With one factor, a binary item's basis is a pair of persons. All its bases add up to its **pair
sum**, ``sum(w[i] * w[k] * |z[i] - z[k]|)`` over ``i < k``, where ``w`` is the chance of the
response not given. That multiplies the likelihood, and no person is pinned by a basis.
"""

from typing import NamedTuple

from numpy import ndarray


class Sheet(NamedTuple):
    """The data, a chain's state and its tuning. A pack's spare lanes repeat the last item."""

    signs: ndarray  # lanes (pack, person): 0 for no response
    counted: ndarray  # lanes (pack,): 0 in the spare lanes
    limits: ndarray  # lanes (3, 2, pack): of the intercepts, slopes and difficulties
    anchor: ndarray  # (person,): scores that tell the factor's two directions apart

    values: ndarray  # lanes (2, pack): intercepts and slopes
    abilities: ndarray  # (person,)
    order: ndarray  # (person,): by ability
    random: ndarray  # (1,)

    sweeps: ndarray  # (1,): for each draw
    turns: ndarray  # persons, as they move in a sweep; neighbours in ability pass few others
    proposals: ndarray  # lanes (5, pack): two coordinates' centre, and their covariance's root

    standardized: ndarray  # (person,); this and the rest are scratch space
    weights: ndarray  # lanes (pack, person): ``w``
    sides: ndarray  # (person,): their sign in the partners' sums
    sums: ndarray  # lanes (6, pack): as listed below
    trial: ndarray  # lanes (2, pack), like values
    noise: ndarray  # lanes (3,)
    newton: ndarray  # (3, 1, 1): one ability's gradient, curvature's root, and step


#: Of `sums`: the pair sum, that without one person, their proposal's ``w`` and pair sum, and their
#: partners' line.
PAIRS, OTHERS, NEW_WEIGHT, NEW_PAIRS, TILT, LEVEL = range(6)


class SheetDraws(NamedTuple):
    """Where a call records its draws."""

    values: ndarray  # (draw, 2, item)
    abilities: ndarray  # (draw, person)
    acceptance: ndarray  # (draw, 2): for abilities and for items
