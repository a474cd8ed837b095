"""What a chain needs of a sampler, and the unit in which samplers count their work.

An **operation** is one pass of one term of the logits over a pack of sixteen cells. Choices go by
counts of these and never by the clock, so that a seed fixes the draws.
"""

from typing import Any, Protocol

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.parameters import Parameters

OVERHEAD = 32  #: operations that the scalar code around a loop over packs is worth
SECOND = 3e8  #: operations, on a fast processor
STORING = 60e-6 * SECOND  #: for a draw besides its sweeps, with its share of a run's setting up

#: Vectors as `ModelSpec.pack` orders them, abilities if wanted, and statistics; none aligned.
type Batch = tuple[Floats, Floats | None, dict[str, Floats]]


class Sampler(Protocol):
    """One chain's state and moves."""

    cost: float  #: operations in a sweep

    def tune(self, n_sweeps: int) -> None:
        """Run sweeps that may adapt the moves."""

    def follow(self, pilot: Any) -> None:
        """Come in from the start, and take over the tuning of a sampler of the same kind."""

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Make draws, with so many sweeps before each."""

    def least_lag(self, draws: Parameters) -> float:
        """Return the sweeps to decorrelate, below which a pilot of such draws is not believed."""
        return 0.0

    def is_sound(self) -> bool:
        """Say whether its approximations hold where the chain is."""
        return True
