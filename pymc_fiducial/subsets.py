"""Taking part of an array: in batches, as an even sample, or by owner."""

import numpy as np

from pymc_fiducial.array_types import Ints


def in_parts(values: np.ndarray, most: int) -> list[np.ndarray]:
    """Split the first axis into the fewest nearly equal parts of at most `most`."""
    return np.array_split(values, -(-len(values) // most))


def evenly_spaced(count: int, size: int) -> Ints:
    """Return the middles of `count` equal strata of `size` positions; some repeat if too few."""
    return (2 * np.arange(count) + 1) * size // (2 * count)


def places_within(owners: Ints) -> Ints:
    """Count, for each value, the equal ones before it."""
    order = np.argsort(owners, kind="stable")
    return (np.arange(len(owners)) - np.searchsorted(owners[order], owners[order]))[
        np.argsort(order)
    ]
