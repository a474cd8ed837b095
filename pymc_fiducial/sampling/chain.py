"""Chains of either sampler: their warm-up, and aligned draws in batches."""

import math
from typing import Protocol

import numpy as np

from pymc_fiducial.design import Design, Floats, Parameters
from pymc_fiducial.kernels.arrays import Layout
from pymc_fiducial.numerics.grid import PatternBlocks, can_integrate, has_heavy_tails
from pymc_fiducial.numerics.identification import check_design
from pymc_fiducial.numerics.layout import Numbering, lay_out
from pymc_fiducial.numerics.reference import reference_loadings
from pymc_fiducial.numerics.start import check_max_slope, dispersed_start
from pymc_fiducial.numerics.symmetry import align
from pymc_fiducial.numerics.thinning import lag_of_decay, most_sweeps, sweeps_per_draw
from pymc_fiducial.sampling.integrated import IntegratedSampler
from pymc_fiducial.sampling.polytope import PolytopeSampler
from pymc_fiducial.sampling.vertex import Batch, VertexSampler, sweep_cost

METHODS = ("vertex", "polytope")

_CALL = 50_000  # microseconds of work in one call of a kernel, so that Ctrl-C gets a turn
_PILOT = 160  # draws from which warm-up judges the autocorrelation
_CHEAP_SWEEP, _CHEAP_PILOT = 40, 10_000  # microseconds
_LEAST_JOINT_LAG = 1.4  # sweeps; the joint move seldom does better
_SLOW_INTEGRATED = 8  # sweeps; the law is then far from normal, and explicit abilities do better


class Sampler(Protocol):
    """What a chain needs of a sampler."""

    @property
    def cost(self) -> float:
        """Microseconds for a sweep, estimated from counts so that a seed fixes the draws."""

    def tune(self, n_sweeps: int) -> None:
        """Run sweeps that may adapt the moves."""

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return vectors as `Design.pack` orders them, abilities if wanted, and statistics."""


class Plan:
    """A checked design and options, with the work that all their chains share."""

    def __init__(self, design: Design, method: str, max_slope: float, sweeps: int | None) -> None:
        if method not in METHODS:
            raise ValueError(f"method must be 'vertex' or 'polytope', not {method!r}.")
        check_max_slope(max_slope)
        if sweeps is not None and not (isinstance(sweeps, int | np.integer) and sweeps >= 1):
            raise ValueError(f"sweeps must be a positive integer or None, not {sweeps!r}.")
        check_design(design)
        self.design, self.method, self.max_slope, self.sweeps = design, method, max_slope, sweeps
        self.reference = reference_loadings(design)
        if method == "polytope":
            PolytopeSampler.check(design)
        else:
            self._numbering = Numbering(design)
            self._layout = lay_out(self._numbering, max_slope)
            self._patterns = _patterns_if_worthwhile(design, self._layout, self.reference)

    def sampler(self, rng: np.random.Generator, integrate: bool = True) -> Sampler:
        """Start a sampler at a dispersed point: the one that suits the design, if allowed."""
        start = dispersed_start(self.design, self.reference, self.max_slope, rng)
        if self.method == "polytope":
            return PolytopeSampler(self.design, start, rng, self.max_slope)
        if integrate and self._patterns is not None:
            return IntegratedSampler(self._numbering, self._layout, self._patterns, start, rng)
        return VertexSampler(self._numbering, self._layout, self.reference, start, rng)


def _patterns_if_worthwhile(
    design: Design, layout: Layout, reference: Floats
) -> PatternBlocks | None:
    """Integrate abilities out where that should mix sooner, as it does the shorter the test."""
    if not can_integrate(design, layout) or has_heavy_tails(design, reference):
        return None
    patterns = PatternBlocks(design, layout, reference)
    wait = max(_least_integrated_lag(design), 0.8) * patterns.cost(steps=2)
    return patterns if wait < (1.2 + 25 / design.n_items) * sweep_cost(layout) else None


def _least_integrated_lag(design: Design) -> float:
    """Allow for the holders, who pin their items in a way that even a long pilot can miss."""
    thresholds = design.thresholds.sum(axis=1)
    share = np.sum(thresholds + 1) / design.n_persons
    return float(min(max(1.8 * (thresholds.max() - 1), 12 * share), _SLOW_INTEGRATED))


class Chain:
    """A chain that has warmed up, for as long as its own mixing calls for.

    Attributes
    ----------
    sweeps : int
        Sweeps for each draw: the plan's, or enough to leave little autocorrelation.
    """

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan = plan
        self.sampler = _settled(plan.sampler(rng))
        lag = self._integrated_lag()
        if lag > _SLOW_INTEGRATED:
            if isinstance(self.sampler, IntegratedSampler):
                self.sampler = _settled(plan.sampler(rng, integrate=False))
            lag = self._explicit_lag()
        self.sweeps = plan.sweeps or sweeps_per_draw(lag, self.sampler.cost, self._has_tails(lag))

    def _has_tails(self, lag: float) -> bool:
        """Say whether rare excursions, which a pilot misses, are likely and cheap to allow for."""
        sampler = self.sampler
        if isinstance(sampler, IntegratedSampler):
            return sampler.short_test and sampler.cost < _CHEAP_SWEEP
        jointly = isinstance(sampler, VertexSampler) and sampler.moves_jointly
        return jointly and lag > 4 and 500 < lag * sampler.cost < 5000

    def _integrated_lag(self) -> float:
        """Pilot an integrated sampler; the lag is infinite for an unsound one, or any other."""
        if not (isinstance(self.sampler, IntegratedSampler) and self.sampler.is_sound()):
            return math.inf
        # What slows it is rare excursions into a tail, which large data do not have.
        length = int(np.clip(_CHEAP_PILOT / self.sampler.cost, _PILOT / 2, 3 * _PILOT))
        lag = self._pilot(self._series(length, 1), _SLOW_INTEGRATED)
        if length > _PILOT:
            self.sampler.tune(30)  # the chain may have reached harder ground since
        least = _least_integrated_lag(self.plan.design)
        return max(lag, least) if self.sampler.is_sound() else math.inf

    def _explicit_lag(self) -> float:
        """Pilot a sampler with explicit abilities, and add the joint move where that pays."""
        sampler, series = self.sampler, self._series(_PILOT, 1)
        wait = lag_of_decay(series) * sampler.cost
        if isinstance(sampler, VertexSampler) and _LEAST_JOINT_LAG * sampler.joint_cost() < wait:
            sampler.add_joint_move(series)
            lag = self._pilot(self._series(_PILOT, 1), most_sweeps(sampler.cost))
            if lag * sampler.cost <= 1.5 * wait:  # the first, short pilot flatters
                return lag
            sampler.drop_joint_move()
        return self._pilot(series, most_sweeps(sampler.cost))

    def _pilot(self, series: Floats, most: int) -> float:
        """Extend a series until it can be judged; return the sweeps in which it decorrelates."""
        spacing, length = 1, len(series)
        while True:
            lag = lag_of_decay(series)
            if lag <= 3 or 4 * spacing > most:
                return lag * spacing
            spacing *= 2
            self.sampler.tune(min(30 * spacing, max(30, self.batch_size(1))))
            series = np.vstack([series[1::2], self._series(length // 2, spacing)])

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


def _settled(sampler: Sampler) -> Sampler:
    for n_sweeps in (10, 30):
        sampler.tune(n_sweeps)
    return sampler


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
