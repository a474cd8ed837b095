"""The map between a model's variables and the design's parameters, in both directions."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.polynomial import ONE, Sum, peel, unknowns_in
from pymc_fiducial.graph.tracing import IDENTITY, Function, Tracer

_ZERO = -1


class Sums(NamedTuple):
    """Polynomials made ready to evaluate on a (slot, draw) table of their unknowns."""

    factors: Ints  #: (degree, product) slots, padded with that of `ONE`
    weights: sparse.csr_array  #: (polynomial, product)

    @classmethod
    def of(cls, sums: Sequence[Sum], slots: dict[int, int]) -> "Sums":
        """Prepare polynomials whose unknowns have these slots."""
        products = [product for total in sums for product in total]
        degrees = np.array([*map(len, products)], np.intp)
        used = np.arange(degrees.max(initial=1)) < degrees[:, None]
        factors = np.full(used.shape, slots[ONE])
        factors[used] = [slots[n] for product in products for n in product]
        coefficients = np.array([c for total in sums for c in total.values()], float)
        entries = coefficients, np.arange(len(products)), np.cumsum([0, *map(len, sums)])
        return cls(factors.T, sparse.csr_array(entries, shape=(len(sums), len(products))))

    def __call__(self, table: Floats) -> Floats:
        """Return (polynomial, draw) values."""
        products = table[self.factors[0]]
        for factor in self.factors[1:]:
            products *= table[factor]
        return self.weights @ products

    def split(self, slots: Ints) -> tuple["Sums", "Sums"]:
        """Write each polynomial as ``rest + factor * x``, for the `x` in its slot."""
        is_x = self.factors == np.repeat(slots, np.diff(self.weights.indptr))
        factors, has_x = np.where(is_x, ONE, self.factors), is_x.any(axis=0)
        rest, factor = (Sums(factors[:, x], self.weights[:, x]) for x in (~has_x, has_x))
        return rest, factor


class Placement(NamedTuple):
    """Where the elements of an array sit in the table of `Equations`."""

    shape: tuple[int, ...]
    positions: Ints  #: flat, of the elements that the parameters use
    slots: Ints

    @property
    def has_gaps(self) -> bool:
        """Whether some elements are unused."""
        return len(self.positions) < prod(self.shape)

    def fill(self, table: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Return (draw, ...) values. Unused elements are zero, or noise from `rng`."""
        flat = table[self.slots].T
        if self.has_gaps:
            shape = len(flat), prod(self.shape)
            used, flat = flat, rng.standard_normal(shape) if rng else np.zeros(shape)
            flat[:, self.positions] = used
        return flat.reshape(len(flat), *self.shape)


class _Equation(NamedTuple):
    """``function(total)`` equals `target`: an unknown, zero, or parameter ``-2 - target``."""

    total: Sum
    target: int
    function: Function = IDENTITY
    origin: int | None = None  #: the unknown that it defines; None if it defines a parameter


class _Derivation(NamedTuple):
    """Sets `slots` to ``function(argument)``."""

    slots: Ints
    function: Function
    argument: Sums

    def __call__(self, table: Floats) -> None:
        table[self.slots] = self.function.forward(self.argument(table))


class _Solution(NamedTuple):
    """Solves ``function(rest + factor * (matrix @ x)) = targets`` for the `x` in `slots`."""

    slots: Ints
    targets: Ints
    function: Function
    rest: Sums
    factor: Sums
    inverse: Floats | None  #: of the matrix, unless that is the identity

    def __call__(self, table: Floats) -> None:
        x = (self.function.inverse(table[self.targets]) - self.rest(table)) / self.factor(table)
        table[self.slots] = x if self.inverse is None else self.inverse @ x


class Equations:
    """Parameters as polynomials in a model's unknowns, and the solution for those unknowns.

    The unknowns live in a (slot, draw) table. Solving takes one unknown at a time from an
    equation that has no other (a slope, then its difficulty), and a linear system for any that
    remain (an intercept with contrasts). Unknowns beyond the number of equations are **spare**:
    the parameters say nothing of them, and given their values the rest can be solved.
    """

    def __init__(self, parameters: Sequence[Sum], tracer: Tracer) -> None:
        unknowns = sorted(tracer.beneath(unknowns_in(*parameters)))
        self._definitions = {n: tracer.definitions[n] for n in unknowns if n in tracer.definitions}
        self._functions = [n for n, d in self._definitions.items() if d.function is not IDENTITY]
        elements = [n for n, d in self._definitions.items() if d.function is IDENTITY]
        targets = [-2 - row for row in range(len(parameters))]
        self.slots = {n: slot for slot, n in enumerate([ONE, _ZERO, *unknowns, *targets])}
        self.parameters = Sums.of(parameters, self.slots)
        #: For each unknown that was solved for alone, from which parameter and in what rounds.
        self.origins: dict[int, tuple[int, tuple[int, ...]]] = {}
        #: Each spare unknown, which is unconstrained, and a value at which it can be held.
        self.spares: dict[int, float] = {}
        self._known: set[int] = set()
        self._steps: list[_Derivation | _Solution] = []
        pending = list(map(_Equation, parameters, targets))
        pending += [
            _Equation(self._definitions[n].argument | {(n,): -1.0}, _ZERO, origin=n)
            for n in elements
        ]
        while pending:
            pending = self._solve_some(pending, tracer)
        self.spare_slots = self._slots_of(self.spares)
        free = set(unknowns) - self._definitions.keys()
        self._from_elements = self._derivations(self._functions, free.union(elements))
        self._from_unconstrained = self._derivations(self._definitions, free)
        curved = tracer.beneath(self._functions) - self._definitions.keys()
        #: The unconstrained unknowns, other than spares, that pass through a function like ``exp``.
        self.curved = sorted(curved - self.spares.keys())

    def table(self, n_draws: int) -> Floats:
        """Make a table to fill."""
        table = np.zeros((len(self.slots), n_draws))
        table[self.slots[ONE]] = 1.0
        return table

    def random_table(self, rng: np.random.Generator, spreads: Floats) -> Floats:
        """Make a table whose unconstrained unknowns are normal, with (draw,) `spreads`."""
        table = self.table(len(spreads))
        table[2:] = rng.normal(size=table[2:].shape) * spreads
        return table

    def locate(self, numbers: Ints) -> Placement:
        """Find an array of unknowns in the table."""
        slots = np.array([self.slots.get(n, -1) for n in numbers.ravel().tolist()], np.intp)
        return Placement(numbers.shape, np.flatnonzero(slots >= 0), slots[slots >= 0])

    def solve(self, parameters: Floats, spares: Floats | None = None) -> Floats:
        """Return the table for (parameter, draw) values, and (spare, draw) ones or else held ones.

        It has NaN where the variables cannot give these parameters.
        """
        table = self.table(parameters.shape[1])
        table[len(table) - len(parameters) :] = parameters
        held = np.reshape([*self.spares.values()], (-1, 1))
        table[self.spare_slots] = held if spares is None else spares
        with np.errstate(all="ignore"):
            for step in self._steps:
                step(table)
        return table

    def log_jacobian(self, table: Floats) -> Floats:
        """Return, up to a constant, the (draw,) log determinants of `solve` in the parameters."""
        total = np.zeros(table.shape[1])
        for _, targets, function, _, factor, _ in (x for x in self._steps if type(x) is _Solution):
            total -= np.log(np.abs(factor(table))).sum(axis=0)
            if function is not IDENTITY:
                x = function.inverse(table[targets])
                step = 1e-6 * (np.abs(x) + 1e-3)
                rise = function.forward(x + step) - function.forward(x - step)
                total -= np.log(np.abs(rise / step)).sum(axis=0)
        return total

    def derive(self, table: Floats, *, unconstrained: bool = False) -> Floats:
        """Complete a table of the variables' elements, or of their unconstrained forms.

        Return the (parameter, draw) values.
        """
        with np.errstate(all="ignore"):
            for step in self._from_unconstrained if unconstrained else self._from_elements:
                step(table)
            return self.parameters(table)

    def _slots_of(self, unknowns: Iterable[int]) -> Ints:
        return np.array([self.slots[n] for n in unknowns], np.intp)

    def _derivations(self, numbers: Iterable[int], known: set[int]) -> list[_Derivation]:
        """Plan, round by round, the definitions whose arguments are `known`, and add them to it."""
        waiting, plan = {n: self._definitions[n] for n in numbers if n not in known}, []
        while ready := [n for n, d in waiting.items() if all(map(known.issuperset, d.argument))]:
            for function in dict.fromkeys([waiting[n].function for n in ready]):
                own = [n for n in ready if self._definitions[n].function is function]
                arguments = Sums.of([waiting.pop(n).argument for n in own], self.slots)
                plan.append(_Derivation(self._slots_of(own), function, arguments))
            known.update(ready)
        return plan

    def _solve_some(self, pending: list[_Equation], tracer: Tracer) -> list[_Equation]:
        """Add steps for the equations that can be solved now, and return the rest."""
        self._steps += self._derivations(self._functions, known := self._known)
        before, ready, waiting = set(known), dict[int, _Equation](), []
        for equation in pending:
            parts = {tuple([n for n in p if n not in known]) for p in equation.total} - {()}
            if not parts:
                raise _unsolvable(unknowns_in(equation.total), tracer)
            number, *others = parts.pop()
            if parts or others or number in ready:
                waiting.append(equation)
            else:
                ready[number] = equation
        if ready:
            self._solve_each(ready)
        elif (core := self._core(waiting, tracer)) and self._solve_together(core.values(), tracer):
            waiting = [equation for k, equation in enumerate(waiting) if k not in core]
        solved = [n for n in self._functions if n in known and n not in before]
        definitions = ((n, *self._definitions[n]) for n in solved)
        return waiting + [_Equation(total, n, function, n) for n, function, total in definitions]

    def _solve_each(self, ready: dict[int, _Equation]) -> None:
        """Add steps for equations that are linear in their one unknown, which is their key."""
        stage = len(self._steps)
        for function in dict.fromkeys(equation.function for equation in ready.values()):
            own = {n: equation for n, equation in ready.items() if equation.function is function}
            sums = Sums.of([equation.total for equation in own.values()], self.slots)
            self._add_solution([*own], own.values(), *sums.split(self._slots_of(own)))
        for number, (_, target, _, origin) in ready.items():
            row, stages = self.origins.get(origin or ONE, (max(-2 - target, -1), ()))
            self.origins[number] = row, (*stages, stage)

    def _core(self, equations: list[_Equation], tracer: Tracer) -> dict[int, _Equation]:
        """Find, by position, the equations that must be solved together.

        If each has an unknown to itself, declare spare the unknowns to which no equation fell.
        """
        functions = [n for n in self._functions if n not in self._known]
        groups = [unknowns_in(equation.total) for equation in equations]
        groups += [{n} | unknowns_in(self._definitions[n].argument) for n in functions]
        left, taken = peel({k: group - self._known for k, group in enumerate(groups)})
        if not (core := {k: equations[k] for k in left if k < len(equations)}):
            self._add_spares(set().union(*groups) - self._known - taken, tracer)
        return core

    def _add_spares(self, numbers: set[int], tracer: Tracer) -> None:
        """Declare spare the unconstrained unknowns beneath these."""
        if not (fresh := sorted(tracer.beneath(numbers) - self._definitions.keys() - self._known)):
            raise _unsolvable(numbers, tracer)
        self.spares |= dict.fromkeys(fresh, 0.0)
        self._known.update(fresh)

    def _solve_together(self, equations: Collection[_Equation], tracer: Tracer) -> bool:
        """Add one step for equations that are each a known factor times a linear combination.

        If they have too many unknowns for that, declare the commonest culprit spare and say no.
        """
        rests, splits = zip(*(_split(e.total, self._known) for e in equations), strict=True)
        uses = Counter(n for split in splits for product in split for n in product)
        numbers = sorted(uses)
        if curved := [split for split in splits if max(map(len, split)) > 1]:
            culprits = [n for product in min(curved, key=len) if len(product) > 1 for n in product]
            self._add_spares({max(culprits, key=uses.__getitem__)}, tracer)
            return False
        columns = {(n,): column for column, n in enumerate(numbers)}
        matrix, factors = np.zeros((len(equations), len(numbers))), []
        for row, split in zip(matrix, splits, strict=True):
            known = {product for factor in split.values() for product in factor}
            if len(known) > 1:
                raise _unsolvable(numbers, tracer)
            row[[columns[product] for product in split]] = [sum(f.values()) for f in split.values()]
            factors.append({known.pop(): 1.0})
        null_space = linalg.null_space(matrix)
        mixed = len({equation.function for equation in equations}) > 1
        if mixed or len(numbers) - null_space.shape[1] < len(equations):
            raise _unsolvable(numbers, tracer)
        if null_space.size:
            culprits = np.compress(np.abs(null_space).max(axis=1) > 1e-9, numbers).tolist()
            self._add_spares({max(culprits, key=uses.__getitem__)}, tracer)
            return False
        rest, factor = Sums.of(rests, self.slots), Sums.of(factors, self.slots)
        self._add_solution(numbers, equations, rest, factor, np.linalg.inv(matrix))
        return True

    def _add_solution(
        self,
        numbers: list[int],
        equations: Collection[_Equation],
        rest: Sums,
        factor: Sums,
        inverse: Floats | None = None,
    ) -> None:
        if spares := {self.slots[n]: n for n in self.spares}:
            for products in np.split(factor.factors.T, factor.weights.indptr[1:-1]):
                for slot in set.intersection(*map(set, products.tolist())) & spares.keys():
                    self.spares[spares[slot]] = 1.0  # what is divided by cannot be held at zero
        slots, targets = self._slots_of(numbers), self._slots_of(x.target for x in equations)
        [function] = {equation.function for equation in equations}
        self._steps.append(_Solution(slots, targets, function, rest, factor, inverse))
        self._known.update(numbers)


def _split(total: Sum, known: Container[int]) -> tuple[Sum, dict[tuple[int, ...], Sum]]:
    """Return a sum's known part, and the known factor of each product of other unknowns."""
    factors: dict[tuple[int, ...], Sum] = {}
    for product, coefficient in total.items():
        factor = factors.setdefault(tuple(n for n in product if n not in known), {})
        factor[tuple(n for n in product if n in known)] = coefficient
    return factors.pop((), {}), factors


def _unsolvable(unknowns: Iterable[int], tracer: Tracer) -> UnsupportedModelError:
    names = quoted(variable.name for variable in tracer.owners(unknowns))
    return UnsupportedModelError(
        f"The item parameters cannot be solved for {names}: the model ties several of them in a "
        "way that is not linear, or a variable enters through several functions. Make the slopes "
        "and intercepts (or difficulties) the free variables, and derive the rest with "
        "pm.Deterministic."
    )
