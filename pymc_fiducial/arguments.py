"""Checks of the numbers that several public functions take."""

from numbers import Integral, Real

import numpy as np


def check_prob(prob: float) -> None:
    """Refuse anything but a probability strictly between 0 and 1."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise ValueError(f"`prob` must lie strictly between 0 and 1, such as 0.95; got {prob!r}.")


def check_at_least(name: str, value: int, least: int) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}; got {value!r}.")


def check_max_slope(max_slope: float) -> None:
    """Refuse a bound on slopes that is not a positive finite number."""
    if not isinstance(max_slope, int | float | np.number) or not 0 < max_slope < np.inf:
        raise ValueError(f"`max_slope` must be a positive finite number, not {max_slope!r}.")
