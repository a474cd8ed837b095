"""The vertex sampler as Python sees it: its arrays, its tuning, and calls of its kernel."""

import numpy as np

from pymc_fiducial.design import Design, Floats, Parameters
from pymc_fiducial.kernels import arrays
from pymc_fiducial.kernels.arrays import Draws, Layout, Tuning
from pymc_fiducial.kernels.sweep import run_sweeps
from pymc_fiducial.numerics.layout import Numbering, lay_out
from pymc_fiducial.numerics.state import first_state, scratch
from pymc_fiducial.sampling.op import compile_kernel

ACCEPTANCE_STATS = ("ability_acceptance", "basis_acceptance", "item_acceptance")

type Batch = tuple[Floats, Floats | None, dict[str, Floats]]


class VertexSampler:
    """One chain on the Lemma 1 law, with every person's abilities in its state."""

    def __init__(
        self, numbering: Numbering, layout: Layout, start: Parameters, rng: np.random.Generator
    ) -> None:
        self.numbering, self.layout = numbering, layout
        self.state = first_state(numbering, layout, start, rng)
        self.work = scratch(layout, self.state)
        n_groups = len(layout.group_values)
        self.tuning = Tuning(
            moves=np.array([arrays.ALL_MOVES]),
            sweeps=np.array([1]),
            ability_persistence=np.array([0.3]),
            persistence=np.zeros(n_groups),
            slices=np.full(n_groups, 0.1),
            accepted=np.zeros(n_groups),
        )
        self._climbed = False
        n_terms = np.diff(layout.term_start)
        #: Microseconds for a sweep, roughly, from counts alone so that a seed fixes the draws.
        self.cost = float(
            np.sum(np.diff(layout.column_start) * (0.012 + 0.006 * n_terms) + 0.25 * n_terms)
        )

    def tune(self, n_sweeps: int) -> None:
        """Run some sweeps, then fit each group's moves to how often its proposals were accepted."""
        tuning = self.tuning
        if not self._climbed:
            self.climb(n_sweeps)
            return
        tuning.accepted[:] = 0
        self.draw(1, n_sweeps, False)
        rejected = 1 - tuning.accepted / n_sweeps
        tuning.slices[:] = np.clip(4 * rejected**2, 0.01, 2)

    def climb(self, n_sweeps: int) -> None:
        """Run some sweeps that also accept whatever raises the density."""
        self.tuning.moves[0] += arrays.GREEDY
        self.draw(1, n_sweeps, False)
        self.tuning.moves[0] -= arrays.GREEDY
        self._climbed = True

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return parameter vectors, abilities if wanted, and statistics, none of them aligned."""
        n_persons, n_factors = len(self.layout.positions), len(self.state.correlation)
        draws = Draws(
            values=np.empty((n_draws, self.numbering.n_free)),
            correlation=np.empty((n_draws, n_factors, n_factors)),
            abilities=np.empty((n_draws * abilities, n_persons, n_factors)),
            acceptance=np.empty((n_draws, len(ACCEPTANCE_STATS))),
        )
        self.tuning.sweeps[0] = sweeps
        groups = (self.layout, self.state, self.tuning, self.work, draws)
        compile_kernel(run_sweeps, *groups)(*groups)
        return (
            self.numbering.vectors(draws.values, draws.correlation),
            draws.abilities if abilities else None,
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
    sampler = VertexSampler(numbering, lay_out(numbering, np.inf), first, rng)
    sampler.tuning.moves[0] = arrays.ABILITIES | arrays.BASES
    abilities = np.empty((len(parameters.slopes), design.n_persons, design.n_factors))
    for draw, out in enumerate(abilities):
        given = parameters.apply(lambda values, draw=draw: values[draw])  # type: ignore[misc]
        sampler.state.values[:] = numbering.values(given)
        sampler.state.correlation[:] = given.correlation
        sampler.climb(sweeps // 4 + 1)
        out[:] = sampler.draw(1, sweeps, True)[1]
    return abilities
