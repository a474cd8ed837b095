"""The explicit sampler as Python sees it: its arrays, its tuning, and calls of its kernel."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.compiled.lanes import lane_zeros
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.explicit import arrays
from pymc_fiducial.samplers.explicit.arrays import Draws, Layout, Tuning
from pymc_fiducial.samplers.explicit.effort import (
    exchange_rates,
    nominal_repeats,
    pinning,
    slice_rates,
    sweep_cost,
)
from pymc_fiducial.samplers.explicit.families import KERNELS
from pymc_fiducial.samplers.explicit.joint_move import blank_joint
from pymc_fiducial.samplers.explicit.layout import lay_out
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.population_setup import covariate_scales
from pymc_fiducial.samplers.explicit.state import border_size, first_state, scratch
from pymc_fiducial.samplers.explicit.sweep import run_sweeps
from pymc_fiducial.samplers.explicit.tilt_move import ACCEPTANCE
from pymc_fiducial.samplers.protocol import Batch, Sampler

#: Every model that the builders make or the reader recognises.
SUPPORTS = frozenset(
    {
        *KERNELS,
        Feature.PREDICTORS,
        Feature.GRADED,
        Feature.FACTORS,
        Feature.CORRELATIONS,
        Feature.COMMON_SLOPE,
        Feature.FIXED_SLOPES,
        Feature.BOUNDS,
        Feature.TIES,
        Feature.FIXED_INTERCEPTS,
        Feature.RANDOM_ITEMS,
        Feature.GROUPS,
        Feature.COVARIATES,
    }
)
ACCEPTANCE_STATS = ("ability_acceptance", "basis_acceptance", "item_acceptance")
LEAST_LAG = 1.4  #: sweeps; abilities leave slow directions that hide behind each item's own noise
_LAG, _LAG_OF_ONE_COLUMN = 1.2, 25  # sweeps; the shorter a test, the more abilities pin it
_CLIMBING, _LEARNING = 10, 20  # sweeps in which a chain comes in from its start
#: The persistence of Newton proposals, by the share rejected. Only a normal law bears overshooting.
_PERSISTENCE = {0.04: -0.5, 0.25: 0.0}
_TILTS_PER_GAIN, _LEAST_TILTS, _MOST_TILTS = 7, 3.15, 5  # fewer would not repay their setting up
_TILT_SHARE = 0.15  # of a sweep's work: one of its four passes, without derivatives


def explicit_wait(layout: Layout) -> float:
    """Return the operations in which the sampler decorrelates on an easy design of this size."""
    lag = _LAG + _LAG_OF_ONE_COLUMN / len(layout.column_item)
    return lag * pinning(layout) * sweep_cost(layout)


class ExplicitSampler(Sampler):
    """One chain on the Lemma 1 law, with every person's abilities in its state."""

    def __init__(
        self,
        numbering: Numbering,
        layout: Layout,
        reference: Floats,
        start: Parameters,
        rng: np.random.Generator,
    ) -> None:
        self.design, self.numbering, self.layout = numbering.design, numbering, layout
        self.state = first_state(numbering, layout, start, rng)
        self.work = scratch(layout, self.state)
        n_blocks, n_tiles = len(layout.block_values), len(layout.tile_start) - 1
        n_factors = self.design.n_factors
        self._tilted = self.design.spec.population.correlated and not border_size(layout)
        self.tuning = Tuning(
            moves=np.array([arrays.BASIC_MOVES]),
            sweeps=np.array([1]),
            anchor=np.ascontiguousarray(reference[layout.column_item]),
            curvature=lane_zeros(n_tiles, n_factors, n_factors),
            curvature_root=lane_zeros(n_tiles, n_factors, n_factors),
            learning_rate=np.zeros(1),
            exchanges=np.ones(n_blocks),
            item_share=np.ones(1),
            persistence=np.zeros(n_blocks),
            slices=np.full(n_blocks, 0.1),
            tilts=np.full(n_factors, 2 * self._tilted),
            tilt_steps=np.full(n_factors, 2 / np.sqrt(max(n_factors, 1) * len(layout.positions))),
            accepted=np.zeros(n_blocks),
        )
        self.joint = blank_joint(layout, wanted=False)
        self._climbed = False
        self.cost = sweep_cost(layout)

    def tune(self, n_sweeps: int) -> None:
        """Climb from the start, or else `_adapt`."""
        if self._climbed:
            self._adapt(n_sweeps)
        else:
            self.climb(n_sweeps)

    def _adapt(self, n_sweeps: int, rate: float = 0.5) -> Parameters:
        """Make some draws, then fit each block's moves to how often its proposals were accepted."""
        tuning, responses = self.tuning, self.design.responses
        tuning.accepted[:], tuning.item_share[0] = 0, 1
        draws = self.design.spec.unpack(self._learn(n_sweeps, rate))
        rejected = 1 - tuning.accepted / n_sweeps
        tuning.slices[:] = slice_rates(responses, self.layout, rejected)
        tuning.exchanges[:] = exchange_rates(responses, self.layout, 2 * rejected)
        tuning.exchanges[:] *= nominal_repeats(self.design, self.layout)
        tuning.persistence[:] = np.interp(rejected, [*_PERSISTENCE], [*_PERSISTENCE.values()])
        if self._tilted:
            self._count_tilts(draws.correlation)
        return draws

    def _count_tilts(self, correlations: Floats) -> None:
        """Tilt a factor more often, the further that goes than a move given the abilities."""
        precision = np.diag(np.linalg.inv(correlations).mean(axis=0))
        # Mean squared jumps: ACCEPTANCE step**2 for a tilt, and 2 / (n precision) for the other.
        gain = ACCEPTANCE * self.tuning.tilt_steps**2 * self.design.n_persons * precision / 2
        tilts = _TILTS_PER_GAIN * gain
        self.tuning.tilts[:] = np.minimum(tilts, _MOST_TILTS) * (tilts > _LEAST_TILTS)
        passes = np.mean(self.tuning.tilts + (self.tuning.tilts > 0))
        self.cost = sweep_cost(self.layout) * (1 + _TILT_SHARE * passes)

    def follow(self, pilot: "ExplicitSampler") -> None:
        """Come in from the start, and take over another sampler's tuning."""
        self.climb(_CLIMBING)
        self._learn(_LEARNING, 0.5)
        self.cost = pilot.cost
        for own, tuned in zip(self.tuning + self.joint, pilot.tuning + pilot.joint, strict=True):
            own[...] = tuned

    def least_lag(self, draws: Parameters) -> float:
        """Allow for the abilities' slow directions, if there are abilities."""
        return LEAST_LAG * (self.numbering.design.spec.n_factors > 0)

    def climb(self, n_sweeps: int) -> None:
        """Run some sweeps that also accept whatever raises the density."""
        self.tuning.moves[0] += arrays.GREEDY
        self._learn(n_sweeps, 1.0)
        self.tuning.moves[0] -= arrays.GREEDY
        self._climbed = True

    def _learn(self, n_sweeps: int, rate: float) -> Floats:
        self.tuning.learning_rate[0] = rate
        vectors = self.draw(n_sweeps, 1, False)[0]
        self.tuning.learning_rate[0] = 0
        return vectors

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return parameter vectors, abilities if wanted, and statistics, none of them aligned."""
        draws = blank_draws(self.numbering, n_draws, abilities)
        self.tuning.sweeps[0] = sweeps
        run_kernel(run_sweeps, self.layout, self.state, self.tuning, self.work, self.joint, draws)
        return finished_batch(self.numbering, draws)


def blank_draws(numbering: Numbering, n_draws: int, abilities: bool) -> Draws:
    """Allocate for a kernel to record in."""
    n_persons, population = numbering.design.n_persons, numbering.design.spec.population
    n_groups, n_factors = population.n_groups, population.n_factors
    return Draws(
        values=np.empty((n_draws, numbering.n_free)),
        covariance=np.empty((n_draws, n_groups, n_factors, n_factors)),
        regression=np.empty((n_draws, n_groups + population.n_covariates, n_factors)),
        effect_sd=np.empty(n_draws),
        abilities=np.empty((n_draws * abilities, n_persons, n_factors)),
        acceptance=np.empty((n_draws, len(ACCEPTANCE_STATS))),
    )


def finished_batch(numbering: Numbering, draws: Draws) -> Batch:
    """Translate what a kernel recorded."""
    return (
        numbering.vectors(draws),
        draws.abilities if len(draws.abilities) else None,
        dict(zip(ACCEPTANCE_STATS, draws.acceptance.T, strict=True)),
    )


def redraw_abilities(
    design: Design, parameters: Parameters, rng: np.random.Generator, sweeps: int = 20
) -> Floats:
    """Draw (draw, person, factor) abilities from the Lemma 1 law, given each draw's items.

    A chain of ability and basis moves runs for `sweeps` under each draw in turn.
    """
    numbering = Numbering(design)
    first = parameters.apply(lambda values: values[0])
    first = first._replace(abilities=rng.normal(size=(design.n_persons, design.n_factors)))
    sampler = ExplicitSampler(
        numbering, lay_out(numbering, np.inf), first.loadings(design.spec.link_scales), first, rng
    )
    sampler.tuning.moves[0] = arrays.ABILITIES | arrays.BASES
    abilities = np.empty((len(parameters.slopes), design.n_persons, design.n_factors))
    for draw, out in enumerate(abilities):
        given = parameters.apply(lambda values, draw=draw: values[draw])  # type: ignore[misc]
        sampler.state.values[:] = numbering.values(given)
        means, sampler.state.covariance[:], regression = design.spec.population.moments(given)
        sampler.state.regression[:] = np.vstack([means, regression * covariate_scales(design)])
        sampler.climb(sweeps // 4 + 1)
        out[:] = sampler.draw(1, sweeps, True)[1]
    return abilities
