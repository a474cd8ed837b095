"""Aligned draws from a sampler, in calls short enough for Ctrl-C to get a turn."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.symmetry import align
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.protocol import SECOND, Batch, Sampler

_CALL = 0.05 * SECOND  # of work in one call of a kernel
#: Persons an item. With more, the frame that all abilities share is so small a part of their
#: spread that a slow frame shows in the items first.
_FEW_PERSONS = 4


class Run:
    """A sampler at work on a plan, with some `sweeps` for each draw."""

    def __init__(self, plan: Plan, sampler: Sampler, sweeps: int = 1) -> None:
        self.design, self.reference = plan.design, plan.reference
        self.sampler, self.sweeps = sampler, sweeps

    def batch_size(self, sweeps: int | None = None) -> int:
        """Return how many draws one call of the kernel should make."""
        return max(1, int(_CALL / (self.sampler.cost * (sweeps or self.sweeps))))

    def draw(
        self, n_draws: int, abilities: bool, sweeps: int | None = None
    ) -> tuple[Parameters, dict[str, Floats]]:
        """Return aligned draws along a first axis, and the sampler's statistics for each."""
        sweeps = sweeps or self.sweeps
        size = self.batch_size(sweeps)
        batches = [
            self._batch(min(size, n_draws - done), sweeps, abilities)
            for done in range(0, n_draws, size)
        ]
        vectors, latent, stats = zip(*batches, strict=True)
        parameters = self.design.spec.unpack(np.concatenate(vectors))
        parameters = parameters._replace(abilities=np.concatenate(latent) if abilities else None)
        return (
            align(self.design.spec, parameters, self.reference),
            {name: np.concatenate([batch[name] for batch in stats]) for name in stats[0]},
        )

    def series(self, n_draws: int, sweeps: int) -> Floats:
        """Return (draw, quantity) aligned draws of whatever could be the slowest to mix."""
        few = self.design.n_persons <= _FEW_PERSONS * self.design.n_items
        draws = self.draw(n_draws, few, sweeps)[0]
        abilities = [] if draws.abilities is None else [draws.abilities.reshape(n_draws, -1)]
        return np.hstack([self.design.spec.pack(draws), *abilities])

    def _batch(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Make some draws, or one long draw in several calls."""
        most = self.batch_size(1)
        while sweeps > most:
            self.sampler.draw(1, most, False)
            sweeps -= most
        return self.sampler.draw(n_draws, sweeps, abilities)
