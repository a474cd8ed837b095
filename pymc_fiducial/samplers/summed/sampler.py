"""Tuning and calling the vertex sampler that sums the bases out, and what it covers."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.explicit.joint_move import BEND
from pymc_fiducial.samplers.explicit.sampler import ACCEPTANCE_STATS
from pymc_fiducial.samplers.protocol import OVERHEAD, SECOND, Batch, Sampler
from pymc_fiducial.samplers.summed.arrays import Sheet, SheetDraws
from pymc_fiducial.samplers.summed.item_move import ITEM_STEPS
from pymc_fiducial.samplers.summed.sweep import run_summed

SUPPORTS = frozenset({CumulativeLogit.name, Feature.BOUNDS})
_MOST_PERSONS = 400  # the abilities' work grows with their square
_TURNS = 2  # of each person in a sweep, as abilities are the slower to mix
_PASSING, _PACK = 0.75, 9  # operations in one turn: for each other person, and for a pack of items
_ADAPTING, _ADAPTING_SWEEPS = 30e-3 * SECOND, 400  # the most work and sweeps beyond those asked for
# Pair sums push very few persons apart, who then change places too seldom for a pilot to see.
_PASSING_LAG = 70  # sweeps, times the items over the persons cubed
_OLD_TUNING = 10  # the sweeps that earlier proposals count for


def can_sum(design: Design) -> bool:
    """Say whether a design has few persons, and one response at most in a cell."""
    spec = design.spec
    if not (spec.features <= SUPPORTS and design.n_persons <= _MOST_PERSONS):
        return False
    return bool(spec.size == 2 * design.n_items and design.responses.table().max() == 1)


def summed_cost(design: Design) -> float:
    """Count the operations of a sweep, in which the sampler decorrelates on an easy design."""
    n, n_packs = design.n_persons, -(-design.n_items // WIDTH)
    items = (ITEM_STEPS + 2) * n_packs * (n + OVERHEAD / 3)
    return items + _TURNS * n * (_PASSING * n + _PACK * n_packs + 2 * OVERHEAD)


class SummedSampler(Sampler):
    """One chain on the Lemma 1 law of items and abilities alone."""

    def __init__(
        self, design: Design, start: Parameters, rng: np.random.Generator, max_slope: float
    ) -> None:
        assert start.abilities is not None
        self.design, self.cost, n = design, summed_cost(design), design.n_persons
        responses, n_packs = design.responses, -(-design.n_items // WIDTH)
        self._items = np.minimum(np.arange(n_packs * WIDTH), design.n_items - 1)
        lowest = design.spec.possible.argmax(axis=1)[responses.item]
        signs = responses.table(np.where(responses.category > lowest, 1.0, -1.0)).toarray()
        anchor = signs @ np.sign(start.slopes[:, 0])
        self.sheet = sheet = Sheet(
            signs=lane_zeros(n_packs, n),
            counted=lane_zeros(n_packs),
            limits=lane_zeros(3, 2, n_packs),
            anchor=anchor,
            values=lane_zeros(2, n_packs),
            abilities=start.abilities[:, 0].copy(),
            order=np.arange(n),
            random=seed_state(rng),
            sweeps=np.ones(1, np.intp),
            turns=np.tile(np.argsort(anchor), _TURNS),
            proposals=lane_zeros(5, n_packs),
            standardized=np.zeros(n),
            weights=lane_zeros(n_packs, n),
            sides=np.zeros(n, np.intp),
            sums=lane_zeros(6, n_packs),
            trial=lane_zeros(2, n_packs),
            noise=lane_zeros(3),
            newton=np.zeros((3, 1, 1)),
        )
        by_pack = signs[:, self._items].reshape(n, n_packs, WIDTH).swapaxes(0, 1)
        sheet.signs[:], sheet.counted[: design.n_items] = by_pack.reshape(n_packs, -1), 1
        sheet.limits[:] = _limits(design, max_slope)[..., self._items]
        values = np.array([start.intercepts[design.spec.thresholds], start.slopes[:, 0]])
        sheet.values[:] = values[:, self._items]
        self._covariance = np.eye(2) * 4 / responses.counts.sum(axis=1)[:, None, None]
        self._fit_proposals(values[None], sheet.abilities[None])

    def tune(self, n_sweeps: int) -> None:
        """Fit each item's proposals to its draws."""
        n_sweeps = max(n_sweeps, min(int(_ADAPTING / self.cost), _ADAPTING_SWEEPS))
        draws = self._run(n_sweeps, 1)
        self._fit_proposals(draws.values, draws.abilities)

    def _fit_proposals(self, values: Floats, abilities: Floats) -> None:
        origin = abilities.mean(axis=1, keepdims=True)
        unit = abilities.std(axis=1) * np.sign((abilities - origin) @ self.sheet.anchor)
        u = np.arcsinh(values[:, 1] * unit[:, None] / BEND)
        points = np.array([(values[:, 0] + origin * values[:, 1]) / np.cosh(u), u])
        centre = points.mean(axis=1, keepdims=True)
        squares = np.einsum("adj,bdj->jab", points - centre, points - centre)
        self._covariance = (squares + _OLD_TUNING * self._covariance) / (len(u) + _OLD_TUNING)
        root = np.linalg.cholesky(self._covariance)[:, *np.tril_indices(2)]
        self.sheet.proposals[:] = np.vstack([centre[:, 0], root.T])[:, self._items]

    def follow(self, pilot: "SummedSampler") -> None:
        """Take over another sampler's proposals."""
        self.sheet.proposals[:], self.sheet.anchor[:] = pilot.sheet.proposals, pilot.sheet.anchor

    def least_lag(self, draws: Parameters) -> float:
        """Allow for persons who change places."""
        return _PASSING_LAG * self.design.n_items / self.design.n_persons**3

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return parameter vectors, abilities if wanted, and statistics, none of them aligned."""
        draws, spec = self._run(n_draws, sweeps), self.design.spec
        intercepts = np.where(spec.thresholds, draws.values[:, 0, :, None], np.nan)
        ones, none = np.ones((n_draws, 1, 1)), np.empty((n_draws, 0))
        vectors = spec.pack(Parameters(intercepts, draws.values[:, 1, :, None], ones, none))
        rates = draws.acceptance[:, 0], np.ones(n_draws), draws.acceptance[:, 1]
        latent = draws.abilities[..., None] if abilities else None
        return vectors, latent, dict(zip(ACCEPTANCE_STATS, rates, strict=True))

    def _run(self, n_draws: int, sweeps: int) -> SheetDraws:
        self.sheet.sweeps[0] = sweeps
        draws = SheetDraws(
            values=np.empty((n_draws, 2, self.design.n_items)),
            abilities=np.empty((n_draws, self.design.n_persons)),
            acceptance=np.zeros((n_draws, 2)),
        )
        run_kernel(run_summed, self.sheet, draws)
        return draws


def _limits(design: Design, max_slope: float) -> Floats:
    """Return the (quantity, lower or upper, item) supports."""
    spec, limits = design.spec, np.tile([[-np.inf], [np.inf]], (3, 1, design.n_items))
    masks = spec.thresholds, spec.map.free, spec.thresholds
    for own, bounds, mask in zip(limits, spec.bounds, masks, strict=False):
        if bounds is not None:
            own[:] = bounds[mask].T
    limits[1] = limits[1].clip(-max_slope, max_slope)
    return limits
