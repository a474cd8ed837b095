"""Tuning and calling the vertex sampler that integrates one factor's abilities out."""

import numpy as np
from scipy import linalg, special, stats
from scipy.linalg import blas

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.explicit.arrays import (
    ABILITY_RATE,
    ITEM_RATE,
    SHARED,
    Draws,
    Layout,
)
from pymc_fiducial.samplers.explicit.effort import exchange_rates
from pymc_fiducial.samplers.explicit.joint_move import BEND
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.sampler import blank_draws, finished_batch
from pymc_fiducial.samplers.explicit.state import first_state, scratch
from pymc_fiducial.samplers.integrated.approximation import covariance_root, find_mode
from pymc_fiducial.samplers.integrated.coordinates import coordinates, find_roles
from pymc_fiducial.samplers.integrated.grid import COARSER, CONCAVE, EVERYWHERE, PERSONS, SPACING
from pymc_fiducial.samplers.integrated.grid_setup import USUAL_STEPS, PatternTiles
from pymc_fiducial.samplers.integrated.hmc import KEPT, HMCState, run_integrated
from pymc_fiducial.samplers.integrated.ridges import straighten
from pymc_fiducial.samplers.protocol import Batch, Sampler

_EXCHANGES = 0.2  # beyond the explicit sampler's, as basis persons move in no other way
_CLIMBING_ROUNDS = 6  # of exchanges, which replace most of the abilities that a start brought
# Where nearly all trajectories are accepted, they go on past a quarter turn. Draws then alternate
# sides, which sharpens medians and costs the limits nothing.
_TURNS, _SURE = (0.45, 0.54), 0.9
# The acceptance that makes so many steps enough. Rejections come in runs, so another step soon
# repays its work; a law that needs more than five is far from normal.
_ENOUGH = (0.88, 0.85, 0.75, 0.75, 0)
# A nominal category with few responses has a skewed law, which follows the persons in its basis.
_RARE, _RARE_EXCHANGES = 10, 20
# Such a category makes excursions that a pilot is too short to see. So does a 3PL's slope whose
# coordinate has this spread; over 70 simulated tests, the lag rose about with the spread's cube.
_LOOSE_SLOPE, _HIDDEN_LAG = 0.25, 12
_SHORT = 10  # items; with fewer, carrying the basis persons gains nothing and bends the tails
_FAR = 1.5  # standard deviations, on average over all directions, to another mode
_FLATTEST = 2.0  # the least curvature that the normal approximation may have
_LOOSEST = 0.25  # the spread of a group's log scale; past it, a funnel opens toward a scale of zero
_COARSER = (1.2, 1.4, 1.6, 1.8, 2, 2.4, 2.8)  # factors by which to widen the grid's spacing
_GRID_ERROR = 0.005  # the most by which that may move a coordinate, in its spreads
_LEAST_ACCEPTANCE = 0.5
_NEAR_BOUND = 0.6  # of the greatest slope
_SPILT, _NORMAL_TAILS = 1e-3, 2e-7  # persons at the grid's ends, and the share that belongs there


class IntegratedSampler(Sampler):
    """One chain on the Lemma 1 law, in which only the bases' persons have abilities."""

    def __init__(
        self,
        numbering: Numbering,
        layout: Layout,
        patterns: PatternTiles,
        start: Parameters,
        rng: np.random.Generator,
    ) -> None:
        self.numbering, self.layout, size = numbering, layout, numbering.design.spec.size
        self.patterns, self.acceptance, self.cost = patterns, 1.0, patterns.cost(USUAL_STEPS)
        self.state = first_state(numbering, layout, start, rng)
        self.roles = find_roles(numbering, layout)
        self.carrying = float(numbering.design.n_items >= _SHORT)  #: how far basis persons follow
        exchanges = exchange_rates(numbering.design.responses, layout, _EXCHANGES)
        spec, counts = numbering.design.spec, numbering.design.responses.counts
        rare = ((counts < _RARE) & spec.possible).any(axis=1) & spec.items_with("nominal")
        exchanges[rare[layout.column_item[layout.block_columns[:, 0]]]] = _RARE_EXCHANGES
        self._rare = bool(rare.any())
        self.grid, self.basis = patterns.allocate(self.state, exchanges)
        self.work = scratch(layout, self.state)
        self.state.tallies[ABILITY_RATE, -1] = 1  # abilities are drawn exactly
        self.hmc = HMCState(
            sweeps=np.ones(1, np.intp),
            age=np.zeros(1, np.intp),
            steps=np.zeros(1, np.intp),
            turn=np.array([_TURNS[0]]),
            random=seed_state(rng),
            centre=np.zeros(size),
            root=lane_zeros(2, 0, 0),
            point=np.zeros(2 * size + 1),
            trial=np.zeros(2 * size + 1),
            phase=lane_zeros(5, -(-size // WIDTH)),
            probes=np.empty((0, 2 * size + 1)),
        )
        self.position, self._loose = self.hmc.point[:size], False
        self._left_at = np.empty(0)  #: the position, if the kernel can go on from it
        self._tried: dict[int, float] = {}  #: acceptance rates, by the steps in a trajectory
        self.root = np.empty((0, 0))  #: the Cholesky factor of the normal approximation
        self.position[: numbering.n_free] = self.coordinates(self.state.values)
        #: A coordinate's spread, roughly. The population's start at zero, as standard normal.
        self._scale = np.full(size, 2 / np.sqrt(len(layout.positions)))
        free = slice(numbering.n_free)
        self._scale[free] = 2 / np.sqrt(patterns.answered[free])
        spreads, own = np.diff(layout.group_start) ** -0.5, layout.population_columns[:, 0, :2]
        group, moment = np.nonzero(own >= 0)
        places = layout.value_start[SHARED] + own[group, moment]
        self._scale[places] = spreads[group]
        #: The reference's own mean and scale are as loose, and move all other groups' together.
        self._together = np.zeros((size, 2))
        self._together[places, moment] = spreads[layout.reference[0]]

    def coordinates(self, values: Floats) -> Floats:
        """Return the coordinates in which the Hamiltonian move sees these values."""
        bent = coordinates(self.roles, values, *self.grid.pooled)
        return straighten(self.roles, bent)[: self.numbering.n_free]

    def tune(self, n_sweeps: int) -> None:
        """Fit the normal approximation if there is none, then fit the moves to some sweeps."""
        skewed = self._rare or bool(self.layout.is_guess.any())
        if self.hmc.steps[0] == 0:
            self._carry()  # or the basis persons would hold the scale where it started
            self._climb(np.c_[np.diag(self._scale), self._together])
            self._level()
            self._carry()
            self._coarsen(np.diag(self._scale))
            self._approximate()
            self._coarsen(self.root)
            self.hmc.steps[0] = USUAL_STEPS + skewed
        self.draw(1, n_sweeps, False)
        # The spread of the energy's error falls with about the cube of so few steps.
        errors, hmc = -special.ndtri(np.clip(self.acceptance, 0.05, 0.995) / 2), self.hmc
        self._tried[hmc.steps[0]] = self.acceptance
        for steps in range(3 if skewed else 1, len(_ENOUGH) + 1):
            rate = self._tried.get(steps, 2 * special.ndtr(-errors * (hmc.steps[0] / steps) ** 3))
            if rate > _ENOUGH[steps - 1]:
                break
        hmc.steps[0], self.acceptance = steps, rate
        hmc.turn[0] = _TURNS[int(self._tried.get(steps, 0) > _SURE)]
        self.cost = self.patterns.cost(hmc.steps[0])

    def follow(self, pilot: "IntegratedSampler") -> None:
        """Come in from the start, and take over a pilot's tuning unless it is for another mode."""
        tuned = pilot.hmc
        self.grid.spacing[COARSER] = pilot.grid.spacing[COARSER]
        self._level(pilot.roles.level)
        self._carry(pilot.basis.weights)
        self._climb(pilot.root)
        offset = self.position - tuned.centre
        if np.mean(linalg.solve_triangular(pilot.root, offset, lower=True) ** 2) > _FAR**2:
            self._level()
            self._carry()
            self._approximate()
        else:
            self.hmc, self.root = (
                self.hmc._replace(centre=tuned.centre, root=tuned.root),
                pilot.root,
            )
        self.hmc.steps[:], self.hmc.turn[:], self.cost = tuned.steps, tuned.turn, pilot.cost

    def least_lag(self, draws: Parameters) -> float:
        """Allow for the excursions of rare categories, and of the slopes of items with guessing."""
        slopes = draws.slopes[:, self.numbering.design.spec.items_with("guessed")]
        spread = np.arcsinh(slopes / BEND).std(axis=0).max(initial=0)
        return float(_HIDDEN_LAG * (1 if self._rare else min(spread / _LOOSE_SLOPE, 1) ** 3))

    def is_sound(self) -> bool:
        """Say whether the tuned chain moves, clear of the bound, on a grid that suffices."""
        self.probe(self.position[None])
        n_packs, n_copies = self.grid.n_packs
        persons = self.grid.nodes[PERSONS, : n_copies * n_packs * WIDTH]
        at_the_ends = persons.reshape(n_copies, -1)[:, [0, -1]]
        spilt = at_the_ends.sum() > _SPILT + _NORMAL_TAILS * len(self.layout.positions)
        (middle, reach, _), held = self.grid.extent, self.state.features[1, self.state.slot_person]
        spilt |= np.abs(held - middle).max() > reach  # the grid does not count the basis persons
        slopes = (
            self.grid.columns[1] / self.layout.slope_unit * np.sqrt(self.state.covariance.max())
        )
        cornered = np.abs(slopes).max() > _NEAR_BOUND * self.layout.max_slope[0]
        return self.acceptance > _LEAST_ACCEPTANCE and not (spilt or cornered or self._loose)

    def probe(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at (probe, value) points, given the bases."""
        probes = np.zeros((len(coordinates), len(self.hmc.point)))
        probes[:, : coordinates.shape[1]] = coordinates
        self._run(0, 0, False, probes)
        return probes[:, -1], probes[:, coordinates.shape[1] : -1]

    def _climb(self, root: Floats) -> None:
        """Go to the items' mode, given a basis that suits them and a rough covariance's `root`."""
        self.basis.rounds[0] = 1
        for _ in range(2):
            self.draw(1, _CLIMBING_ROUNDS, False)
            self.position[:] = find_mode(self.probe, self.position.copy(), root)
        self.basis.rounds[0] = self.patterns.rounds

    def _level(self, levels: Floats | None = None) -> None:
        """Take the intercepts at these abilities, or at the means of those who gave the items."""
        self.probe(self.position[None])
        if levels is None:
            origin, unit = self.grid.pooled
            abilities = self._run(1, 0, True).abilities[0, :, 0] / unit - origin
            responses, layout = self.numbering.design.responses, self.layout
            sums = np.bincount(responses.item, abilities[responses.person] - abilities.mean())
            means, levels = sums / responses.counts.sum(axis=1), np.zeros(len(self.roles.level))
            levels[layout.term_value] = means[layout.column_item[layout.term_column]]
        self.roles.level[:] = levels * (self.roles.side == 0)
        self.position[: self.numbering.n_free] = self.coordinates(self.state.values)

    def _carry(self, weights: Floats | None = None) -> None:
        """Standardize by these weights, or by how much each logit counts toward an ability."""
        self.probe(self.position[None])
        intercepts, slopes = values = self.grid.columns
        if weights is None:
            answered = np.diff(self.basis.side_start[self.basis.column_sides]) / len(
                self.layout.positions
            )
            density = stats.norm.pdf(intercepts, scale=np.hypot(BEND, slopes))
            weights = self.carrying * answered * slopes * density
        self.basis.weights[:], self.basis.frame[:] = weights, values @ weights

    def _coarsen(self, root: Floats) -> None:
        """Widen the spacing, which a bound sets, while that leaves the law where it is."""
        spacing = self.grid.spacing
        spacing[COARSER] = 1
        finest = self.probe(self.position[None])[1]
        for factor in _COARSER:
            kept, spacing[COARSER] = spacing.copy(), factor
            shifts = (self.probe(self.position[None])[1] - finest) @ root
            # While a steep item holds the spacing, a greater factor goes untested.
            if spacing[SPACING] <= kept[SPACING] or not np.abs(shifts).max() < _GRID_ERROR:
                spacing[COARSER] = kept[COARSER]
                break

    def _approximate(self) -> None:
        """Fit the normal approximation here."""
        flattest = _FLATTEST / len(self.state.covariance)  # all groups move with the reference
        flattest /= 4 if self.roles.side.any() else 1  # a rare category is looser still
        central = bool(self.layout.moving[0])  # or groups' flat directions would be lost in error
        root = covariance_root(self.probe, self.position, self._scale, flattest, central)
        self.set_normal(self.position, root)

    def set_normal(self, centre: Floats, root: Floats) -> None:
        """Set the normal approximation, by its mean and the Cholesky factor of its covariance."""
        self.root, size = root.astype(np.float32), self.hmc.phase.shape[1]
        padded, strips = (
            np.pad(self.root, (0, size - len(root))),
            lane_zeros(2, size // WIDTH, size),
        )
        for out, matrix in zip(strips, (padded, padded.T), strict=True):
            out[:] = matrix.reshape(-1, WIDTH, size).mT.reshape(out.shape)
        self.hmc, self._left_at = self.hmc._replace(centre=centre.copy(), root=strips), np.empty(0)

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return parameter vectors, abilities if wanted, and statistics, none of them aligned."""
        draws = self._run(n_draws, sweeps, abilities)
        self.acceptance = draws.acceptance[:, ITEM_RATE].sum() / max(n_draws, 1)
        if self.layout.moving[0] and n_draws > 1:
            values = np.hstack([draws.values, np.tile(self.numbering.fixed, (n_draws, 1))])
            squares = np.sum(values[:, self.roles.is_slope] ** 2, axis=1, keepdims=True)
            scales = np.log(squares * draws.covariance[:, :, 0, 0]) / 2
            self._loose = scales.std(axis=0).max() > _LOOSEST
        return finished_batch(self.numbering, draws)

    def _run(
        self, n_draws: int, sweeps: int, abilities: bool, probes: Floats | None = None
    ) -> Draws:
        self.hmc.sweeps[0] = sweeps
        if probes is not None or not np.array_equal(self.position, self._left_at):
            self.hmc.age[0] = 0
            if n_draws and len(self.root):
                offset = (self.position - self.hmc.centre).astype(np.float32)
                self.hmc.phase[KEPT, : len(offset)] = blas.strsv(self.root.T, offset, trans=1)
            if not self.grid.limits[CONCAVE]:
                self.grid.spans[:] = EVERYWHERE
        hmc = self.hmc if probes is None else self.hmc._replace(probes=probes)
        draws = blank_draws(self.numbering, n_draws, abilities)
        run_kernel(
            run_integrated, self.layout, self.state, self.work, self.grid, self.roles, self.basis,
            hmc, draws,
        )  # fmt: skip
        self._left_at = self.position.copy() if n_draws else np.empty(0)
        return draws
