"""The trial run that chooses a fit's moves, tunes them, and measures how fast they mix."""

import math
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.samplers.explicit.sampler import ExplicitSampler
from pymc_fiducial.samplers.integrated.choice import SLOW_INTEGRATED, least_integrated_lag
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.plan import Plan, Sampler
from pymc_fiducial.samplers.run import Run
from pymc_fiducial.samplers.thinning import lag_of_decay, most_sweeps, sweeps_per_draw

# Draws that judge the autocorrelation, by microseconds a sweep. Long pilots are for rare
# excursions into a tail, which large data do not have.
_EXPLICIT = {200: 240, 700: 150, 4000: 90}
_INTEGRATED = {15: 960, 40: 380, 150: 100}
_LEAST_PLAIN_LAG = 1.4  # sweeps; among many parameters, a pilot can miss the slowest
_TAIL_LAG = 10  # sweeps; usual in a weak factor's tails, which a pilot may not have visited
_LEAST_JOINT_LAG = 1.4  # sweeps; the joint move seldom does better


class Findings(NamedTuple):
    """What a pilot leaves to the chains."""

    sampler: Sampler  #: tuned
    sweeps: int  #: for each draw
    centre: Floats  #: of each parameter's draws, as `ModelSpec.pack` orders them
    spread: Floats


class Pilot(Run):
    """A run that lasts as long as its own mixing calls for."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(plan, _settled(plan.sampler(rng)))
        lag = self._integrated_lag()
        if lag > SLOW_INTEGRATED:
            if isinstance(self.sampler, IntegratedSampler):
                self.sampler = _settled(plan.sampler(rng, integrate=False))
            lag = self._explicit_lag()
        sweeps = self._sweeps(lag)
        centre, spread = np.median(self._latest, axis=0), self._latest.std(axis=0)
        self.findings = Findings(self.sampler, sweeps, centre, spread)

    def _sweeps(self, lag: float) -> int:
        """Choose the sweeps for a draw, allowing for rare excursions where that costs little."""
        sampler, cost = self.sampler, self.sampler.cost
        if isinstance(sampler, IntegratedSampler):
            cautious = False
            near_normal = lag <= 1.3 and least_integrated_lag(self.plan.design) <= 1
            return 1 if near_normal and not cautious else sweeps_per_draw(lag, cost, cautious)
        jointly = isinstance(sampler, ExplicitSampler) and sampler.moves_jointly
        cautious = jointly and lag > 2 and 130 < lag * cost < 5000
        if cautious and lag > 3:
            lag = max(lag, math.sqrt(lag * _TAIL_LAG))
        return sweeps_per_draw(lag, cost, cautious)

    def _integrated_lag(self) -> float:
        """Pilot an integrated sampler; the lag is infinite for an unsound one, or any other."""
        if not (isinstance(self.sampler, IntegratedSampler) and self.sampler.is_sound()):
            return math.inf
        length = self._length(_INTEGRATED)
        lag = self._lag(self.series(length, 1), SLOW_INTEGRATED)
        if length > 200:
            self.sampler.tune(30)  # the chain may have reached harder ground since
        least = least_integrated_lag(self.plan.design)
        return max(lag, least) if self.sampler.is_sound() else math.inf

    def _explicit_lag(self) -> float:
        """Pilot a sampler with explicit abilities, and add the joint move where that pays."""
        sampler, series = self.sampler, self.series(self._length(_EXPLICIT), 1)
        wait = lag_of_decay(series) * sampler.cost
        if isinstance(sampler, ExplicitSampler) and _LEAST_JOINT_LAG * sampler.joint_cost() < wait:
            sampler.add_joint_move(series)
            lag = self._lag(self.series(self._length(_EXPLICIT), 1), most_sweeps(sampler.cost))
            if lag * sampler.cost <= 1.5 * wait:  # the first, short pilot flatters
                return lag
            sampler.drop_joint_move()
        least = _LEAST_PLAIN_LAG if self.plan.design.n_factors else 0
        return max(self._lag(series, most_sweeps(sampler.cost)), least)

    def _lag(self, series: Floats, most: int) -> float:
        """Extend a series until it can be judged; return the sweeps in which it decorrelates."""
        spacing, length = 1, len(series)
        while True:
            lag = lag_of_decay(series)
            if lag <= 3 or 4 * spacing > most:
                self._latest = series[len(series) // 2 :]
                return lag * spacing
            spacing *= 2
            self.sampler.tune(min(30 * spacing, max(30, self.batch_size(1))))
            series = np.vstack([series[1::2], self.series(length // 2, spacing)])

    def _length(self, lengths: dict[int, int]) -> int:
        return int(np.interp(self.sampler.cost, list(lengths), list(lengths.values())))


def _settled(sampler: Sampler) -> Sampler:
    for n_sweeps in (10, 30):
        sampler.tune(n_sweeps)
    return sampler
