"""The trial runs that choose a fit's sampler, tune it, and measure how fast it mixes."""

import math

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.protocol import SECOND
from pymc_fiducial.samplers.run import Run
from pymc_fiducial.samplers.thinning import lag_of_decay, most_sweeps, sweeps_per_draw

_CLIMBING, _TUNING = 10, 30  # sweeps
#: The draws that judge a lag fall with the root of a sweep's cost, from the most at a cheap one.
#: Long trials catch rare excursions into a tail, which large data do not have.
_FEWEST, _MOST, _CHEAP = 90, 280, 45e-6 * SECOND
_MARGIN = 1.25  # an untried path must promise enough to repay its trial
_CLEAR_LAG = 3  # draws; a trial's series understates a longer one


class Trial(Run):
    """A tuned run on one of a plan's paths, and a series of draws that are `sweeps` apart."""

    def __init__(self, plan: Plan, path: str, rng: np.random.Generator) -> None:
        super().__init__(plan, plan.sampler(rng, path))
        self.path = path
        self.sampler.tune(_CLIMBING)
        self.sampler.tune(_TUNING)
        length = int(np.clip(_MOST * math.sqrt(_CHEAP / self.sampler.cost), _FEWEST, _MOST))
        self.lag = math.inf  #: the sweeps in which the series decorrelates
        if self.sampler.is_sound():
            self._judge(self.series(length, 1))

    def _judge(self, series: Floats) -> None:
        self._series, latest = series, series[len(series) // 2 :]
        self.centre, self.spread = np.median(latest, axis=0), latest.std(axis=0)
        draws = self.design.spec.unpack(series[:, : self.design.spec.size])
        lag = max(self.sweeps * lag_of_decay(series), self.sampler.least_lag(draws))
        self.lag = lag if self.sampler.is_sound() else math.inf

    def is_finished(self) -> bool:
        """Say whether the lag is clear, or too long for any draw to make up for."""
        cap = most_sweeps(self.sampler.cost)
        return self.lag <= _CLEAR_LAG * self.sweeps or (_CLEAR_LAG + 1) * self.sweeps > cap

    def extend(self) -> None:
        """Tune again, and double the run's length."""
        self.sweeps *= 2
        self.sampler.tune(min(_TUNING * self.sweeps, max(_TUNING, self.batch_size(1))))
        more = self.series(len(self._series) // 2, self.sweeps)
        self._judge(np.vstack([self._series[1::2], more]))

    def sweeps_per_draw(self) -> int:
        """Return the sweeps that chains should make for a draw."""
        return sweeps_per_draw(self.lag, self.sampler.cost)


def run_pilot(plan: Plan, rng: np.random.Generator) -> Trial:
    """Go on with whichever path seems to decorrelate soonest, until that one is finished."""
    waits = {name: _MARGIN * path.wait for name, path in plan.paths.items()}
    trials: dict[str, Trial] = {}
    while True:
        best = min(waits, key=waits.__getitem__)
        if best not in trials:
            trials[best] = Trial(plan, best, rng)
        elif trials[best].is_finished():
            return trials[best]
        else:
            trials[best].extend()
        waits[best] = trials[best].lag * trials[best].sampler.cost
