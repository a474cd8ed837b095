"""Chains of either sampler: their warm-up, and aligned draws in batches."""

import math
from numbers import Integral, Real
from typing import Protocol

import numpy as np

from pymc_fiducial.design import Design, Floats, Parameters
from pymc_fiducial.numerics.identification import check_design
from pymc_fiducial.numerics.layout import Numbering, lay_out
from pymc_fiducial.numerics.reference import reference_loadings
from pymc_fiducial.numerics.start import dispersed_start
from pymc_fiducial.numerics.symmetry import align
from pymc_fiducial.numerics.thinning import lag_of_decay
from pymc_fiducial.sampling.polytope import PolytopeSampler
from pymc_fiducial.sampling.vertex import Batch, VertexSampler

METHODS = ("vertex", "polytope")

_CALL = 50_000  # microseconds of work in one call of a kernel, so that Ctrl-C gets a turn
_PILOT = 160  # draws from which warm-up judges the autocorrelation
_LONGEST_DRAW = 100_000  # microseconds; past it, slow mixing shows in R-hat instead of the wait
_MOST_SWEEPS = 512


class Sampler(Protocol):
    """What a chain needs of a sampler."""

    cost: float  #: microseconds for a sweep, estimated from counts so that a seed fixes the draws

    def tune(self, n_sweeps: int) -> None:
        """Run sweeps that may adapt the moves."""

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return vectors as `Design.pack` orders them, abilities if wanted, and statistics."""


class Plan:
    """A checked design and options, with the work that all their chains share."""

    def __init__(self, design: Design, method: str, max_slope: float, sweeps: int | None) -> None:
        if method not in METHODS:
            raise ValueError(f"method must be 'vertex' or 'polytope', not {method!r}.")
        if not (isinstance(max_slope, Real) and 0 < max_slope < math.inf):
            raise ValueError(f"max_slope must be a positive, finite number, not {max_slope!r}.")
        if sweeps is not None and not (isinstance(sweeps, Integral) and sweeps >= 1):
            raise ValueError(f"sweeps must be a positive integer or None, not {sweeps!r}.")
        check_design(design)
        self.design, self.method, self.max_slope, self.sweeps = design, method, max_slope, sweeps
        if method == "polytope":
            PolytopeSampler.check(design)
        else:
            self._numbering = Numbering(design)
            self._layout = lay_out(self._numbering, max_slope)
        self.reference = reference_loadings(design)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """Start a sampler at a dispersed point."""
        start = dispersed_start(self.design, self.reference, self.max_slope, rng)
        if self.method == "polytope":
            return PolytopeSampler(self.design, start, rng, self.max_slope)
        return VertexSampler(self._numbering, self._layout, start, rng)


class Chain:
    """A chain that has warmed up, for as long as its own mixing calls for.

    Attributes
    ----------
    sweeps : int
        Sweeps for each draw: the plan's, or enough to leave little autocorrelation.
    """

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan = plan
        self.sampler = plan.sampler(rng)
        for n_sweeps in (10, 30):
            self.sampler.tune(n_sweeps)
        needed = self._pilot()
        self.sweeps = plan.sweeps or needed

    def _pilot(self) -> int:
        """Run until the autocorrelation can be judged, and return the sweeps a draw needs."""
        most = max(1, min(_MOST_SWEEPS, int(_LONGEST_DRAW / self.sampler.cost)))
        spacing, series = 1, self._series(_PILOT, 1)
        while True:
            lag = lag_of_decay(series, 0.3)
            if lag <= 3 or 2 * spacing >= most:
                return max(1, round(min(lag * spacing, most)))
            spacing *= 2
            series = np.vstack([series[1::2], self._series(_PILOT // 2, spacing)])

    def _series(self, n_draws: int, sweeps: int) -> Floats:
        return self.plan.design.pack(self.draw(n_draws, False, sweeps)[0])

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
        parameters = self.plan.design.unpack(np.concatenate(vectors))
        parameters = parameters._replace(abilities=np.concatenate(latent) if abilities else None)
        return (
            align(self.plan.design, parameters, self.plan.reference),
            {name: np.concatenate([batch[name] for batch in stats]) for name in stats[0]},
        )

    def _batch(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Make some draws, or one long draw in several calls."""
        most = self.batch_size(1)
        while sweeps > most:
            self.sampler.draw(1, most, False)
            sweeps -= most
        return self.sampler.draw(n_draws, sweeps, abilities)


def sample_design(
    design: Design,
    *,
    draws: int = 1000,
    chains: int = 2,
    seed: int | np.random.Generator | np.random.SeedSequence | None = None,
    method: str = "vertex",
    max_slope: float = 20.0,
    sweeps: int | None = None,
    abilities: bool = False,
) -> Parameters:
    """Return aligned fiducial draws with (chain, draw) axes, without a PyMC model."""
    plan = Plan(design, method, max_slope, sweeps)
    streams = np.random.default_rng(seed).spawn(chains)
    results = [Chain(plan, rng).draw(draws, abilities)[0] for rng in streams]
    fields = zip(*results, strict=True)
    return Parameters._make(None if field[0] is None else np.stack(field) for field in fields)
