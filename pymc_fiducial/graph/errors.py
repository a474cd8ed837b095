"""The error for a model that the method does not cover."""

from collections.abc import Iterable

_MOST_NAMES = 6


class UnsupportedModelError(ValueError):
    """The model is not one that the fiducial sampler covers. The message says why."""


def quoted(names: Iterable[object]) -> str:
    """List distinct names for a message."""
    distinct = [f"`{name}`" for name in dict.fromkeys(names)]
    more = len(distinct) - _MOST_NAMES
    return ", ".join(distinct[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
