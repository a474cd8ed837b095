"""Draws of a basis: the planes that meet at a given vertex.

Given the vertex and the abilities, a set of planes is the basis with probability proportional to
the absolute determinant of their normals times the product of their weights. A cell gives at most
one plane, unless its faces are `joint`: then ``t`` of them also count ``t!`` times. Every function
here works on many draws at once.
"""

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints

_ROUNDS = 200
_EXCHANGES = 25  # for each shared parameter
_SMALLEST_WEIGHT = 1e-30
_NO_VERTEX = "The planes do not meet in a point, so the draw is not a vertex."


class _CategoricalSampler:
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
        levels = rows + 1j * self.totals[rows, before] * (1 - rng.random(before.shape))
        return np.searchsorted(self._ladder.ravel(), levels) - self.totals.shape[1] * rows - 1


def draw_bases(
    normals: Floats, weights: Floats, cell: Ints, rng: np.random.Generator, joint: bool = False
) -> Ints:
    """Draw (draw, axis) planes from (draw, plane, axis) `normals`, exactly.

    Sets of planes are proposed in proportion to the product of their weights and lengths, and
    accepted with the volume that their unit normals span. A linear map of the normals changes no
    probability, so after each failure one spreads the proposals more evenly over all directions.
    `cell` must be sorted.
    """
    n_draws, _, q = normals.shape
    weights = np.maximum(weights, _SMALLEST_WEIGHT)
    bases, pending = np.empty((n_draws, q), np.intp), np.arange(n_draws)
    # Picks from one cell come in any of their t! orders, and a repeated plane spans no volume.
    earlier = np.searchsorted(cell, cell, side="right" if joint else "left")
    for _ in range(_ROUNDS):
        rows = np.arange(len(pending))
        lengths = np.sqrt(np.einsum("dpa,dpa->dp", normals, normals))
        picks = _propose_sets(weights * lengths, earlier, q, 2 ** (q + 1), rng)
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
    weights: Floats, earlier: Ints, size: int, tries: int, rng: np.random.Generator
) -> Ints:
    """Draw (draw, try, size) planes in proportion to their weights' product.

    A plane can follow those below its entry in `earlier`. Sampler ``k`` weighs each plane by all
    the sets of ``k + 1`` that end in it.
    """
    samplers = [_CategoricalSampler(weights)]
    for _ in range(size - 1):
        samplers.append(_CategoricalSampler(weights * samplers[-1].totals.take(earlier, axis=1)))
    if not samplers[-1].totals[:, -1].all():
        raise ValueError(_NO_VERTEX)
    draws, before, picks = np.arange(len(weights)), np.full((len(weights), tries), len(earlier)), []
    for sampler in reversed(samplers):
        picks.append(sampler.pick(draws, before, rng))
        before = earlier[picks[-1]]
    return np.stack(picks, axis=-1)


def _whitening(units: Floats) -> Floats:
    """Return maps that even out (draw, sample, axis) directions, by a limited stretch."""
    values, vectors = np.linalg.eigh(units.mT @ units)
    stretches = np.maximum(values / values[:, -1:], 1e-4) ** -0.5
    return vectors * (stretches / stretches[:, :1] ** 0.5)[:, None]


def draw_tied_bases(
    own: list[Floats],
    shared: list[Floats],
    weights: list[Floats],
    cells: list[Ints],
    joint: Bools,
    rng: np.random.Generator,
) -> Ints:
    """Draw the basis of items that share some axes, numbering their planes one after another.

    The lists go by item, and its normals are split into its `own` axes and all `shared` ones. Each
    item holds a basis for its own, drawn exactly, and one extra plane for each shared axis lies
    anywhere. A Markov chain then adds a random plane, and drops one from its law given that set.
    """
    (n_draws, _, k), q = shared[0].shape, max(x.shape[-1] for x in own)
    sizes = [len(x) for x in cells]
    starts, n_planes = np.cumsum([0, *sizes]), sum(sizes)
    # Past the planes come the axes. They pad the items' bases, and are the first extras.
    normals = np.tile(np.eye(n_planes + q + k, q + k, -n_planes), (n_draws, 1, 1))
    bases = np.tile(n_planes + np.arange(q), (n_draws, len(own), 1))
    extras = np.tile(n_planes + q + np.arange(k), (n_draws, 1))
    boosts = np.full(normals.shape[:2], 1e30)
    for j, (mine, common) in enumerate(zip(own, shared, strict=True)):
        rows, width = slice(*starts[j : j + 2]), mine.shape[-1]
        normals[:, rows, :width], normals[:, rows, q:] = mine, common
        boosts[:, rows] = _leverages(normals[:, rows], weights[j])
        if width:
            bases[:, j, :width] = starts[j] + draw_bases(mine, weights[j], cells[j], rng, joint[j])
    item = np.r_[np.repeat(np.arange(len(own)), sizes), np.zeros(q + k, int)]
    cell = np.r_[np.concatenate(cells) + starts[item[:n_planes]], n_planes : n_planes + q + k]
    sampler = _CategoricalSampler(
        np.maximum(np.hstack(weights), _SMALLEST_WEIGHT) * boosts[:, :n_planes]
    )

    draws = np.arange(n_draws)
    for step in range(_ROUNDS * _EXCHANGES):
        if step >= _EXCHANGES * k and extras.max() < n_planes:
            return np.hstack([bases.reshape(n_draws, -1), extras])
        extras = np.hstack([extras, sampler.pick(draws, np.full((n_draws, 1), -1), rng)])
        # Each extra, followed by its item's basis.
        sets = np.dstack([extras, bases[draws[:, None], item[extras]]])
        chances = _minors(normals[draws[:, None, None], sets], item[extras])
        chances *= boosts[draws[:, None, None], sets]
        places = cell[sets]
        counts = (places[..., None] == places[:, None, None, :, 0]).sum(axis=-1)
        counts += (places[..., None] == places[:, :, None, 1:]).sum(axis=-1)
        clash = (counts[:, -1, 0] > 1) & ~joint[item[extras[:, -1]]]
        chances *= np.where(clash[:, None, None], places == places[:, -1:, :1], 1 / counts)
        totals = chances.reshape(n_draws, -1).cumsum(axis=1)
        chosen = np.argmax(totals > totals[:, -1:] * rng.random((n_draws, 1)), axis=1)
        extra, place = np.divmod(chosen, 1 + q)
        sets[draws, extra, place] = sets[draws, extra, 0]
        bases[draws, item[extras[draws, extra]]] = sets[draws, extra, 1:]
        extras[draws, extra] = extras[:, -1]
        extras = extras[:, :-1]
    raise ValueError(_NO_VERTEX)


def _leverages(normals: Floats, weights: Floats) -> Floats:
    """Return (draw, plane) factors on the weights that give all directions an equal share."""
    inverse = np.linalg.pinv(normals.mT @ (weights[..., None] * normals), 1e-9, hermitian=True)
    return np.maximum(np.einsum("dpa,dpa->dp", normals @ inverse, normals), 1e-9)


def _minors(normals: Floats, item: Ints) -> Floats:
    """Return relative determinants without each plane of (draw, extra, 1 + own axis, axis) sets.

    They are the planes' coefficients in their one linear dependence. A plane of a basis is listed
    with each extra of its `item`, and these share its value by how well they can take its place.
    """
    q = normals.shape[2] - 1
    mixes = np.linalg.solve(normals[:, :, 1:, :q].mT, normals[:, :, 0, :q, None])[..., 0]
    rest = normals[:, :, 0, q:] - (mixes[:, :, None] @ normals[:, :, 1:, q:])[:, :, 0]
    solution = np.linalg.solve(rest[:, :-1].mT, -rest[:, -1, :, None])
    solution = np.insert(solution, solution.shape[1], 1.0, axis=1)
    same = 1.0 * (item[:, :, None] == item[:, None])
    shares = mixes**2 / np.maximum(same @ mixes**2, _SMALLEST_WEIGHT)
    minors = np.abs(np.dstack([solution, same @ (solution * mixes) * shares]))
    return minors * (minors > 1e-9)
