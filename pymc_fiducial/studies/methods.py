"""The kinds of interval that comparisons and coverage studies set side by side."""

from collections.abc import Iterable

#: Each Wald method's kind of standard error.
WALD = {"wald-hessian": "hessian", "wald-cross-product": "cross-product"}
METHODS = ("fiducial", "bayesian", *WALD)


def checked_methods(methods: str | Iterable[str]) -> tuple[str, ...]:
    """Return the named methods in their usual order."""
    names = [methods] if isinstance(methods, str) else list(methods)
    if not names or any(name not in METHODS for name in names):
        raise ValueError(f"`methods` must be some of {list(METHODS)}; got {names}.")
    return tuple(name for name in METHODS if name in names)
