"""The vertex sampler as Python sees it: its arrays, its tuning, and calls of its kernel."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.lanes import lane_zeros
from pymc_fiducial.compiled.op import compile_kernel
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.explicit import arrays
from pymc_fiducial.samplers.explicit import joint_setup as joint
from pymc_fiducial.samplers.explicit.arrays import Draws, Layout, Tuning
from pymc_fiducial.samplers.explicit.effort import exchange_rates, slice_rates, sweep_cost
from pymc_fiducial.samplers.explicit.joint_move import PAIRS, STEP
from pymc_fiducial.samplers.explicit.layout import Numbering, lay_out
from pymc_fiducial.samplers.explicit.population_setup import covariate_scales
from pymc_fiducial.samplers.explicit.state import border_size, first_state, scratch
from pymc_fiducial.samplers.explicit.sweep import run_sweeps

#: Every model that the builders make or the reader recognises.
SUPPORTS = frozenset(
    {
        CumulativeLogit.name,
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
_ITEM_SHARE = 0.2  # of sweeps in which an item has its own moves beside the joint one

type Batch = tuple[Floats, Floats | None, dict[str, Floats]]


class VertexSampler:
    """One chain on the Lemma 1 law, with every person's abilities in its state."""

    def __init__(
        self,
        numbering: Numbering,
        layout: Layout,
        reference: Floats,
        start: Parameters,
        rng: np.random.Generator,
    ) -> None:
        self.numbering, self.layout = numbering, layout
        self.state = first_state(numbering, layout, start, rng)
        self.work = scratch(layout, self.state)
        n_groups, n_tiles = len(layout.group_values), len(layout.tile_start) - 1
        n_factors, population = numbering.design.n_factors, numbering.design.spec.population
        self._tilted = population.correlated and not border_size(layout)
        self.tuning = Tuning(
            moves=np.array([arrays.BASIC_MOVES]),
            sweeps=np.array([1]),
            anchor=np.ascontiguousarray(reference[layout.column_item]),
            curvature=lane_zeros(n_tiles, n_factors, n_factors),
            curvature_root=lane_zeros(n_tiles, n_factors, n_factors),
            learning_rate=np.zeros(1),
            exchanges=np.ones(n_groups),
            item_share=np.ones(1),
            persistence=np.zeros(n_groups),
            slices=np.full(n_groups, 0.1),
            tilts=np.full(n_factors, 2 * self._tilted),
            tilt_steps=np.full(n_factors, 2 / np.sqrt(max(n_factors, 1) * len(layout.positions))),
            accepted=np.zeros(n_groups),
        )
        self.joint = joint.allocate(layout, wanted=False)
        self._climbed = False
        self.cost = sweep_cost(layout)

    def tune(self, n_sweeps: int) -> None:
        """Run some sweeps, then fit each group's moves to how often its proposals were accepted."""
        tuning = self.tuning
        if not self._climbed:
            self.climb(n_sweeps)
            return
        tuning.accepted[:], tuning.item_share[0] = 0, 1
        vectors = self._learn(n_sweeps, 0.1 if self.moves_jointly else 0.5)
        rejected = 1 - tuning.accepted / n_sweeps
        tuning.slices[:] = slice_rates(self.numbering.design.responses, self.layout, rejected)
        tuning.exchanges[:] = exchange_rates(
            self.numbering.design.responses, self.layout, 2 * rejected
        )
        tuning.persistence[:] = np.interp(rejected, [0.04, 0.25], [-0.5, 0.0])
        if self._tilted:
            self._count_tilts(self.numbering.design.spec.unpack(vectors).correlation)
        if self.moves_jointly:
            tuning.item_share[0] = _ITEM_SHARE
            self._set_step(self.joint.settings[STEP])

    def _count_tilts(self, correlations: Floats) -> None:
        """Tilt a factor more often, the further that goes than a move given the abilities."""
        precision = np.diag(np.linalg.inv(correlations).mean(axis=0))
        # Mean squared jumps: 0.3 step**2 for a tilt, and 2 / (n precision) given the abilities.
        gain = 0.15 * self.tuning.tilt_steps**2 * len(self.layout.positions) * precision
        self.tuning.tilts[:] = np.minimum(7 * gain, 5) * (gain > 0.45)
        passes = np.mean(self.tuning.tilts + (self.tuning.tilts > 0))
        self.cost = sweep_cost(self.layout) * (1 + 0.15 * passes)

    def follow(self, pilot: "VertexSampler") -> None:
        """Come in from the start, and take over another sampler's tuning."""
        self.climb(10)
        self._learn(20, 0.5)
        self.joint, self.cost = joint.allocate(self.layout, pilot.joint.items.size > 0), pilot.cost
        for own, tuned in zip(self.tuning + self.joint, pilot.tuning + pilot.joint, strict=True):
            own[...] = tuned

    @property
    def moves_jointly(self) -> bool:
        """Whether sweeps include the joint move."""
        return bool(self.tuning.moves[0] & arrays.JOINT)

    def joint_cost(self) -> float:
        """Return the `cost` to expect with the joint move, which is infinite if there is none."""
        design = self.numbering.design
        if not joint.can_move_jointly(design.spec, self.layout):
            return np.inf
        return sweep_cost(self.layout, 2 * joint.pairs_of_steps(design, joint.usual_step(design)))

    def add_joint_move(self, vectors: Floats) -> None:
        """Add a Hamiltonian trajectory to every sweep, with masses to suit these draws."""
        design = self.numbering.design
        self.joint = joint.allocate(self.layout, wanted=True)
        joint.weigh(self.joint, design, self.layout, design.spec.unpack(vectors).slopes)
        self._set_step(joint.usual_step(design))
        self.tuning.moves[0] |= arrays.JOINT
        self.tune(int(np.clip(4000 / self.cost, 25, 300)))

    def drop_joint_move(self) -> None:
        """Undo `add_joint_move`."""
        self.tuning.moves[0] &= ~arrays.JOINT
        self.tuning.item_share[0], self.cost = 1, sweep_cost(self.layout)

    def _set_step(self, step: float) -> None:
        pairs = joint.pairs_of_steps(self.numbering.design, step)
        self.joint.settings[[STEP, PAIRS]] = step, pairs
        self.cost = sweep_cost(self.layout, 2 * pairs)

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
        groups = (self.layout, self.state, self.tuning, self.work, self.joint, draws)
        compile_kernel(run_sweeps, *groups)(*groups)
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
    sampler = VertexSampler(numbering, lay_out(numbering, np.inf), first.loadings(), first, rng)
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
