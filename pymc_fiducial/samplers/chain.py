"""Chains of any sampler, each from its own start and with the tuning of a shared pilot."""

from weakref import WeakKeyDictionary

import numpy as np

from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.stand_ins import with_stand_ins
from pymc_fiducial.samplers.pilot import Trial, run_pilot
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.run import Run

_ROUND, _MOST_ROUNDS = 10, 30  # draws in a round of burning in
_FURTHEST, _MEAN_SQUARE = 3, 0.8  # spreads from the pilot's centre, for a round's median
_STRAYS = 1e-3  # of the parameters, which may lie further by chance
_PILOT_STREAM = (2**32 - 1,)  # a spawn key that no chain has
#: Each plan's latest pilot, with its seed.
_PILOTS: WeakKeyDictionary[Plan, tuple[list[int], Trial]] = WeakKeyDictionary()


class Chain(Run):
    """A chain that has warmed up.

    Chains whose generators were spawned from one seed get the same pilot, in any process. They
    then take equally long, so no core waits for another.

    Attributes
    ----------
    sweeps : int
        Sweeps for each draw: the plan's, or enough to leave little autocorrelation.
    """

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        pilot = _pilot(plan, rng)
        sampler, sweeps = plan.sampler(rng, pilot.path), pilot.sweeps_per_draw()
        super().__init__(plan, sampler, plan.sweeps or sweeps)
        # Coming in from afar can take much longer than the autocorrelation suggests. A chain
        # that never arrives is at another mode, which R-hat will show.
        for _ in range(_MOST_ROUNDS):
            sampler.follow(pilot.sampler)
            middle = np.median(self.series(_ROUND, sweeps), axis=0)
            distances = np.abs(middle - pilot.centre) / (pilot.spread + 1e-12)
            if np.mean(distances > _FURTHEST) < _STRAYS and np.mean(distances**2) < _MEAN_SQUARE:
                break
        self.series(_ROUND, sweeps)


def _pilot(plan: Plan, rng: np.random.Generator) -> Trial:
    sequence = rng.bit_generator.seed_seq
    assert isinstance(sequence, np.random.SeedSequence)
    stream = np.random.SeedSequence(sequence.entropy, spawn_key=_PILOT_STREAM)
    seed, known = stream.generate_state(4).tolist(), _PILOTS.get(plan)
    if known is None or known[0] != seed:
        known = _PILOTS[plan] = seed, run_pilot(plan, np.random.default_rng(stream))
    return known[1]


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
    results = [
        with_stand_ins(design, Chain(plan, rng).draw(draws, abilities)[0], rng) for rng in streams
    ]
    fields = zip(*results, strict=True)
    return Parameters._make(None if field[0] is None else np.stack(field) for field in fields)
