"""Random numbers from a state that an integer array can hold.

A NumPy generator cannot fill vector registers, and slows every call of a cached Op. This is
SplitMix64 (Steele, Lea and Flood, 2014), whose state is one counter.
"""

import math

import numpy as np

from pymc_fiducial.compiled.lanes import Lanes, log
from pymc_fiducial.compiled.options import inline, kernel

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def seed_state(rng: np.random.Generator) -> np.ndarray:
    """Start a stream."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inline
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(state: np.ndarray) -> float:
    """Draw from the open unit interval."""
    state[0] += _INCREMENT
    return (float(np.int64(_scramble(state[0]) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def integer(state: np.ndarray, size: int) -> int:
    """Draw from 0 to ``size - 1``."""
    return min(int(uniform(state) * size), size - 1)


@inline
def chance_of(log_ratio: float) -> float:
    """Return Metropolis's chance of accepting, which is 0 for NaN."""
    return math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0


@kernel
def normal(state: np.ndarray) -> float:
    """Draw a standard normal number (Box and Muller)."""
    return math.sqrt(-2.0 * math.log(uniform(state))) * math.cos(math.pi * uniform(state))


@kernel
def chi_square(state: np.ndarray, degrees: float) -> float:
    """Draw a chi-square number (Marsaglia and Tsang), for one or more degrees of freedom."""
    boost = uniform(state) ** (2.0 / degrees) if degrees < 2 else 1.0
    d = 0.5 * degrees + (1.0 if degrees < 2 else 0.0) - 1 / 3
    while True:
        x = normal(state)
        v = (1.0 + x / math.sqrt(9.0 * d)) ** 3
        if v > 0 and math.log(uniform(state)) < 0.5 * x * x + d * (1.0 - v + math.log(v)):
            return 2.0 * d * v * boost


@kernel
def fill_uniform(state: np.ndarray, out: np.ndarray) -> None:
    """Fill a float32 vector with draws from (0, 1]."""
    counter = state[0]
    for i in range(len(out)):
        counter += _INCREMENT
        bits = np.int32(_scramble(counter) >> np.uint64(33))
        out[i] = (np.float32(bits) + np.float32(0.5)) * np.float32(2.0**-31)
    state[0] = counter


@inline
def normal_lanes(first: Lanes, second: Lanes) -> Lanes:
    """Turn two sets of uniform numbers into standard normal ones (Box and Muller)."""
    x = (second - 0.5) * math.pi
    t = x * x
    tail = 1 / 362880 - t * (1 / 39916800)
    sine = x * (1.0 - t * (1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * tail))))
    return math.sqrt(abs(2.0 * log(first))) * sine
