"""Arrays whose elements are polynomials in numbered unknowns."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats, Ints

#: One polynomial: the coefficient of each product of unknowns, listed in order.
type Sum = dict[tuple[int, ...], float]

#: The number of the unknown that stands for the constant 1.
ONE = 0
#: The most coefficients of a regression, and terms of a logit apart from an offset.
MOST_TERMS = 2000


class TooManyTermsError(ArithmeticError):
    """A polynomial is far longer than any logit."""


class Term(NamedTuple):
    """A coefficient times some unknowns. Each array broadcasts to the polynomial's shape."""

    coefficient: Floats
    unknowns: tuple[Ints, ...] = ()

    def apply(self, function: Callable[[Any], Any]) -> "Term":
        """Rearrange every array alike."""
        return Term(function(self.coefficient), tuple(map(function, self.unknowns)))


@dataclass(frozen=True)
class Polynomial:
    """An array of sums of terms. Axes along which a term is constant keep length one."""

    shape: tuple[int, ...]
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, value: Any) -> "Polynomial":
        """Wrap constants, and leave a polynomial as it is."""
        if isinstance(value, Polynomial):
            return value
        return cls(np.shape(value), (Term(np.asarray(value, dtype=float)),))

    @classmethod
    def unknown(cls, numbers: Ints) -> "Polynomial":
        """Make the array of the unknowns with these numbers."""
        return cls(numbers.shape, (Term(np.ones((1,) * numbers.ndim), (numbers,)),))

    @classmethod
    def concatenate(cls, parts: Sequence["Polynomial"]) -> "Polynomial":
        """List the elements of all parts in one array, to be read by flat position."""
        if len(parts) == 1:
            return parts[0]

        def join(arrays: Sequence[Any]) -> Any:
            pairs = zip(arrays, parts, strict=True)
            return np.concatenate([np.broadcast_to(x, part.shape).ravel() for x, part in pairs])

        terms = []
        for row in zip_longest(*(part.terms for part in parts), fillvalue=Term(np.zeros(()))):
            slots = zip_longest(*(term.unknowns for term in row), fillvalue=np.int32(ONE))
            terms.append(Term(join([term.coefficient for term in row]), tuple(map(join, slots))))
        return cls((sum(part.size for part in parts),), tuple(terms))

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial(np.broadcast_shapes(self.shape, other.shape), self.terms + other.terms)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        if min(len(self.terms), len(other.terms)) > 1:
            _limit(len(self.terms) * len(other.terms))
        terms = tuple(
            Term(a.coefficient * b.coefficient, a.unknowns + b.unknowns)
            for a in self.terms
            for b in other.terms
        )
        return Polynomial(np.broadcast_shapes(self.shape, other.shape), terms)

    def scaled(self, factor: Any) -> "Polynomial":
        """Multiply by constants."""
        return self * Polynomial.of(factor)

    def view(self, function: Callable[[Any], Any]) -> "Polynomial":
        """Apply a function that permutes or adds axes."""
        ndim = len(self.shape)
        terms = tuple(
            term.apply(lambda x: function(x.reshape((1,) * (ndim - x.ndim) + x.shape)))
            for term in self.terms
        )
        return Polynomial(function(np.broadcast_to(0.0, self.shape)).shape, terms)

    def sum(self, axis: int) -> "Polynomial":
        """Add along one axis."""
        _limit(len(self.terms) * self.shape[axis])
        moved = self.view(lambda x: np.moveaxis(x, axis, 0))
        terms = tuple(
            term.apply(lambda x, k=k: x[k % len(x), ...])  # type: ignore[misc]
            for k in range(self.shape[axis])
            for term in moved.terms
        )
        return Polynomial(moved.shape[1:], terms)

    def take(self, positions: Ints) -> "Polynomial":
        """Pick elements by flat position."""

        def pick(array: Any) -> Any:
            if array.size == 1:
                return array.reshape(())
            full = np.broadcast_to(array, self.shape)
            if 8 * positions.size < self.size:
                return full[np.unravel_index(positions, self.shape)]
            return np.asarray(full.ravel()[positions])

        return Polynomial(positions.shape, tuple(term.apply(pick) for term in self.terms))

    def at(self, values: Floats) -> Floats:
        """Evaluate, given the value of every unknown."""
        total = np.zeros(self.shape)
        for coefficient, unknowns in self.terms:
            for numbers in unknowns:
                coefficient = coefficient * values[numbers]
            total += coefficient
        return total

    def largest(self, codes: Ints) -> Ints:
        """Find the largest code among each element's unknowns, or -1."""
        result = np.array(-1, codes.dtype)
        for coefficient, unknowns in self.terms:
            for numbers in unknowns:
                result = np.maximum(result, np.where(coefficient != 0, codes[numbers], -1))
        return np.broadcast_to(result, self.shape)

    def sums(self) -> list[Sum]:
        """Spell out every element, in flat order, with like terms collected."""
        sums: list[Sum] = [{} for _ in range(self.size)]
        for term in self.terms:
            coefficients, unknowns = term.apply(lambda x: np.broadcast_to(x, self.shape).ravel())
            present = np.flatnonzero(coefficients)
            columns = (x[present].tolist() for x in (coefficients, *unknowns))
            for position, coefficient, *numbers in zip(present.tolist(), *columns, strict=True):
                add_term(sums[position], numbers, coefficient)
        return sums


def flat_positions(parts: Sequence[Polynomial | Floats]) -> list[Ints]:
    """Number the elements of all parts, as `Polynomial.concatenate` lists them."""
    ends = np.cumsum([part.size for part in parts])
    return [
        np.arange(end - part.size, end, dtype=np.int32).reshape(part.shape)
        for part, end in zip(parts, ends, strict=True)
    ]


def add_term(total: Sum, unknowns: Sequence[int], coefficient: float) -> None:
    """Add a term to a sum in place, and drop it if it cancels."""
    product = tuple(sorted(number for number in unknowns if number != ONE))
    result = total.pop(product, 0.0) + coefficient
    if not abs(result) < 1e-13 * abs(coefficient):
        total[product] = result


def multiply(first: Sum, second: Sum, *, plus: Sum | None = None) -> Sum:
    """Return ``first * second + plus``."""
    total = dict(plus or {})
    for left, a in first.items():
        for right, b in second.items():
            add_term(total, left + right, a * b)
    return total


def times(total: Sum, factor: float, *, plus: Sum | None = None) -> Sum:
    """Return ``total * factor + plus``."""
    return multiply(total, {(): factor}, plus=plus)


def unknowns_in(*sums: Sum) -> set[int]:
    """Collect the unknowns of some sums."""
    return {number for total in sums for product in total for number in product}


def peel(groups: dict[int, set[Any]], pinned: Container[int] = ()) -> tuple[list[int], set[Any]]:
    """Drop, round by round, the groups that have a member to themselves, unless they are `pinned`.

    Return the keys that are left, and the greatest such member of each dropped group.
    """
    taken: set[Any] = set()
    while True:
        uses = Counter(member for group in groups.values() for member in group)
        owned = {k: [x for x in group if uses[x] == 1] for k, group in groups.items()}
        owned = {k: own for k, own in owned.items() if own and k not in pinned}
        if not owned:
            return list(groups), taken
        taken |= {max(own) for own in owned.values()}
        groups = {k: group for k, group in groups.items() if k not in owned}


def _limit(n_terms: int) -> None:
    if n_terms > MOST_TERMS:
        raise TooManyTermsError
