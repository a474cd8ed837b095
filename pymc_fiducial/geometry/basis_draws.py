"""Exact draws of a basis: the planes that meet at a given vertex.

Given the vertex and the abilities, a set of planes is the basis with probability proportional to
the absolute determinant of their normals times the product of their weights. Every function here
works on many draws at once.
"""

import numpy as np

from pymc_fiducial.array_types import Floats, Ints

_ROUNDS = 200
_SMALLEST_WEIGHT = 1e-30
_NO_VERTEX = "The planes do not meet in a point, so the draw is not a vertex."


class _Lottery:
    """Picks columns of a (draw, column) array in proportion to their weights."""

    def __init__(self, weights: Floats) -> None:
        # Complex numbers sort by their real part first, so one search serves all draws.
        self._ladder = np.zeros((len(weights), weights.shape[1] + 1), complex)
        self._ladder.real = np.arange(len(weights))[:, None]
        self.totals = self._ladder.imag  #: (draw, column + 1): the weight before each column
        np.cumsum(weights, axis=1, out=self.totals[:, 1:])

    def pick(self, draws: Ints, before: Ints, rng: np.random.Generator) -> Ints:
        """Pick, for each of `draws`, a column below each in its row of `before`."""
        rows = draws[:, None]
        tickets = rows + 1j * self.totals[rows, before] * (1 - rng.random(before.shape))
        return np.searchsorted(self._ladder.ravel(), tickets) - self.totals.shape[1] * rows - 1


def draw_bases(normals: Floats, weights: Floats, cell: Ints, rng: np.random.Generator) -> Ints:
    """Draw (draw, axis) planes from (draw, plane, axis) `normals`, no two of the same `cell`.

    Sets of planes are proposed in proportion to the product of their weights and lengths, and
    accepted with the volume that their unit normals span. A linear map of the normals changes no
    probability, so after each failure one spreads the proposals more evenly over all directions.
    `cell` must be sorted.
    """
    n_draws, _, q = normals.shape
    weights = np.maximum(weights, _SMALLEST_WEIGHT)
    bases, pending = np.empty((n_draws, q), np.intp), np.arange(n_draws)
    for _ in range(_ROUNDS):
        rows = np.arange(len(pending))
        lengths = np.sqrt(np.einsum("dpa,dpa->dp", normals, normals))
        picks = _propose_sets(weights * lengths, cell, q, 2 ** (q + 1), rng)
        chosen = rows[:, None, None], picks
        units = normals[chosen] / lengths[chosen][..., None]
        accepted = rng.random(picks.shape[:2]) < np.abs(np.linalg.det(units))
        bases[pending] = picks[rows, accepted.argmax(axis=1)]
        failed = ~accepted.any(axis=1)
        if not failed.any():
            return bases
        pending, weights = pending[failed], weights[failed]
        normals = normals[failed] @ _whitening(units[failed].reshape(len(pending), -1, q))
    raise ValueError(_NO_VERTEX)


def _propose_sets(
    weights: Floats, cell: Ints, size: int, tries: int, rng: np.random.Generator
) -> Ints:
    """Draw (draw, try, size) planes of distinct cells, in proportion to their weights' product.

    Lottery ``k`` weighs each plane by all the sets of ``k + 1`` that end in it.
    """
    earlier = np.searchsorted(cell, cell)
    lotteries = [_Lottery(weights)]
    for _ in range(size - 1):
        lotteries.append(_Lottery(weights * lotteries[-1].totals.take(earlier, axis=1)))
    if not lotteries[-1].totals[:, -1].all():
        raise ValueError(_NO_VERTEX)
    draws, before, picks = np.arange(len(weights)), np.full((len(weights), tries), len(cell)), []
    for lottery in reversed(lotteries):
        picks.append(lottery.pick(draws, before, rng))
        before = earlier[picks[-1]]
    return np.stack(picks, axis=-1)


def _whitening(units: Floats) -> Floats:
    """Return maps that even out (draw, sample, axis) directions, by a limited stretch."""
    values, vectors = np.linalg.eigh(units.mT @ units)
    stretches = np.maximum(values / values[:, -1:], 1e-4) ** -0.5
    return vectors * (stretches / stretches[:, :1] ** 0.5)[:, None]


def draw_shared_bases(
    abilities: Floats, weights: Floats, column: Ints, cell: Ints, rng: np.random.Generator
) -> Ints:
    """Draw (draw, intercept + 1) planes for items that share a slope.

    A basis has one plane for each intercept, which `column` names for every plane, and a second
    for one of them. Its determinant is the distance between that pair's (draw, plane) `abilities`.
    """
    order = np.argsort(column, kind="stable")
    groups = [*np.split(order, np.cumsum(np.bincount(column))[:-1]), order]
    lotteries = [_Lottery(np.maximum(weights[:, group], _SMALLEST_WEIGHT)) for group in groups]
    widest = np.ptp(abilities, axis=1)
    bases, pending = np.empty((len(weights), len(groups)), np.intp), np.arange(len(weights))
    for _ in range(_ROUNDS**2):
        anywhere = np.full((len(pending), 16), -1)
        pairs = zip(groups, lotteries, strict=True)
        picks = np.stack([group[lot.pick(pending, anywhere, rng)] for group, lot in pairs], axis=-1)
        second = picks[..., -1]
        first = np.take_along_axis(picks, column[second][..., None], axis=-1)[..., 0]
        distances = np.abs(abilities[pending[:, None], first] - abilities[pending[:, None], second])
        accepted = rng.random(distances.shape) * widest[pending, None] < distances
        accepted &= np.all(np.diff(np.sort(cell[picks])) != 0, axis=-1)
        bases[pending] = picks[np.arange(len(pending)), accepted.argmax(axis=1)]
        pending = pending[~accepted.any(axis=1)]
        if not len(pending):
            return bases
    raise ValueError(_NO_VERTEX)
