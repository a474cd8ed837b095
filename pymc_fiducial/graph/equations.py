"""The map between a model's variables and the design's parameters, in both directions."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.polynomial import ONE, Sum, unknowns_in
from pymc_fiducial.graph.tracing import IDENTITY, Definition, Function, Tracer

_ZERO = -1


class Sums:
    """Polynomials made ready to evaluate on a (slot, draw) table of their unknowns."""

    def __init__(self, sums: Sequence[Sum], slots: dict[int, int]) -> None:
        products = [product for total in sums for product in total]
        degree = max(map(len, products), default=0) or 1
        padded = [[slots[n] for n in p] + [slots[ONE]] * (degree - len(p)) for p in products]
        self._factors = np.array(padded, np.intp).reshape(-1, degree).T
        coefficients = np.array([c for total in sums for c in total.values()], float)
        starts = np.cumsum([0, *map(len, sums)])
        self._weights = sparse.csr_array(
            (coefficients, np.arange(len(products)), starts), shape=(len(sums), len(products))
        )

    def __call__(self, table: Floats) -> Floats:
        """Return (polynomial, draw) values."""
        products = table[self._factors[0]]
        for factor in self._factors[1:]:
            products *= table[factor]
        return self._weights @ products


class _Equation(NamedTuple):
    """``function(total)`` equals `target`: an unknown, zero, or parameter ``-2 - target``."""

    total: Sum
    target: int
    function: Function = IDENTITY
    origin: int | None = None  #: the unknown that it defines; None if it defines a parameter


class _Step(NamedTuple):
    """Solves ``function(rest + factor * (matrix @ solved)) = targets`` for slots `solved`."""

    solved: Ints
    targets: Ints
    function: Function
    rest: Sums
    factor: Sums
    inverse: Floats | None = None  #: of the matrix, unless that is the identity


class Equations:
    """Parameters as polynomials in a model's unknowns, and the solution for those unknowns.

    The unknowns live in a (slot, draw) table. Solving takes one unknown at a time from an
    equation that has no other (a slope, then its difficulty), and a linear system for any that
    remain (an intercept with contrasts). A model is refused unless this uses up all equations
    and all unknowns, so that its variables and the parameters determine each other.
    """

    def __init__(self, parameters: Sequence[Sum], tracer: Tracer) -> None:
        definitions: dict[int, Definition] = {}
        self._definitions = definitions
        unknowns, fresh = set(), unknowns_in(*parameters)
        while fresh:
            unknowns |= fresh
            definitions |= {n: tracer.definitions[n] for n in fresh if n in tracer.definitions}
            fresh = unknowns_in(*(definitions[n].argument for n in fresh if n in definitions))
            fresh -= unknowns
        targets = [-2 - row for row in range(len(parameters))]
        self.slots = {n: slot for slot, n in enumerate([ONE, _ZERO, *sorted(unknowns), *targets])}
        self.parameters = Sums(parameters, self.slots)
        #: For each unknown, the parameter that it was solved from (-1: several) and in what rounds.
        self.origins: dict[int, tuple[int, tuple[int, ...]]] = {}
        self._steps: list[_Step] = []
        pending = [_Equation(*pair) for pair in zip(parameters, targets, strict=True)]
        pending += [
            _Equation(argument | {(n,): -1.0}, _ZERO, origin=n)
            for n, (function, argument) in definitions.items()
            if function is IDENTITY
        ]
        while pending:
            pending = self._solve_some(pending, tracer)
        elements = {n for n, (function, _) in definitions.items() if function is IDENTITY}
        self._from_elements = self._derivations(elements)
        self._from_unconstrained = self._derivations(())

    def table(self, n_draws: int) -> Floats:
        """Make a table to fill."""
        table = np.zeros((len(self.slots), n_draws))
        table[self.slots[ONE]] = 1.0
        return table

    def locate(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Return the flat positions of those unknowns that the parameters use, and their slots."""
        slots = np.array([self.slots.get(n, -1) for n in numbers.ravel().tolist()], np.intp)
        return np.flatnonzero(slots >= 0), slots[slots >= 0]

    def solve(self, parameters: Floats) -> Floats:
        """Return the table for (parameter, draw) values."""
        table = self.table(parameters.shape[1])
        table[len(table) - len(parameters) :] = parameters
        for solved, targets, function, rest, factor, inverse in self._steps:
            values = (function.inverse(table[targets]) - rest(table)) / factor(table)
            table[solved] = values if inverse is None else inverse @ values
        return table

    def derive(self, table: Floats, *, unconstrained: bool = False) -> Floats:
        """Complete a table that holds the variables' elements, or their unconstrained forms."""
        for slots, function, argument in (
            self._from_unconstrained if unconstrained else self._from_elements
        ):
            table[slots] = function.forward(argument(table))
        return table

    def curved(self) -> set[int]:
        """Collect the unconstrained unknowns that pass through a function such as ``exp``."""
        found: set[int] = set()
        inside = [d.argument for d in self._definitions.values() if d.function is not IDENTITY]
        while fresh := unknowns_in(*inside) - found:
            found |= fresh
            inside = [self._definitions[n].argument for n in fresh if n in self._definitions]
        return found - self._definitions.keys()

    def _slots_of(self, unknowns: Iterable[int]) -> Ints:
        return np.array([self.slots[n] for n in unknowns], np.intp)

    def _derivations(self, given: Container[int]) -> list[tuple[Ints, Function, Sums]]:
        waiting = {n: d for n, d in self._definitions.items() if n not in given}
        plan = []
        while waiting:
            ready = defaultdict(list)
            for number, (function, argument) in waiting.items():
                if not any(n in waiting for product in argument for n in product):
                    ready[function].append(number)
            for function, numbers in ready.items():
                arguments = Sums([waiting.pop(n).argument for n in numbers], self.slots)
                plan.append((self._slots_of(numbers), function, arguments))
        return plan

    def _solve_some(self, pending: list[_Equation], tracer: Tracer) -> list[_Equation]:
        """Add steps for the equations that can be solved now, and return the rest."""
        ready: dict[int, tuple[_Equation, Sum, Sum]] = {}
        waiting = []
        for equation in pending:
            rest, factors = _split(equation.total, self.origins)
            if not factors:
                raise _tied(unknowns_in(equation.total), tracer)
            [product, *others] = factors
            if others or len(product) > 1 or product[0] in ready:
                waiting.append(equation)
            else:
                ready[product[0]] = equation, rest, factors[product]
        stage = len(self._steps)
        for function in dict.fromkeys(equation.function for equation, _, _ in ready.values()):
            numbers = [n for n in ready if ready[n][0].function is function]
            equations, rests, multipliers = zip(*(ready[n] for n in numbers), strict=True)
            self._add_step(numbers, equations, rests, multipliers)
        for number, (equation, _, _) in ready.items():
            row, stages = self.origins.get(equation.origin or ONE, (-2 - equation.target, ()))
            self.origins[number] = max(row, -1), (*stages, stage)
        solved = list(ready)
        if not ready:
            solved, waiting = self._solve_together(waiting, tracer), []
        for number in solved:
            function, argument = self._definitions.get(number, Definition(IDENTITY, {}))
            if function is not IDENTITY:
                waiting.append(_Equation(argument, number, function, number))
        return waiting

    def _solve_together(self, equations: list[_Equation], tracer: Tracer) -> list[int]:
        """Add one step for equations that are each a known factor times a linear combination."""
        rests, splits = zip(*(_split(e.total, self.origins) for e in equations), strict=True)
        numbers = sorted({n for factors in splits for product in factors for n in product})
        if len(numbers) < len(equations):
            raise _tied(numbers, tracer)
        if len(numbers) > len(equations) or len({e.function for e in equations}) > 1:
            raise _redundant(numbers, tracer)
        columns = {(n,): column for column, n in enumerate(numbers)}
        matrix, factors = np.zeros((len(numbers),) * 2), []
        for row, split in zip(matrix, splits, strict=True):
            known = {product for factor in split.values() for product in factor}
            if len(known) > 1 or not split.keys() <= columns.keys():
                raise _redundant(numbers, tracer)
            row[[columns[product] for product in split]] = [sum(f.values()) for f in split.values()]
            factors.append({known.pop(): 1.0})
        if np.linalg.matrix_rank(matrix) < len(numbers):
            raise _redundant(numbers, tracer)
        self._add_step(numbers, equations, rests, factors, np.linalg.inv(matrix))
        self.origins |= dict.fromkeys(numbers, (-1, ()))
        return numbers

    def _add_step(
        self,
        numbers: Sequence[int],
        equations: Sequence[_Equation],
        rests: Sequence[Sum],
        factors: Sequence[Sum],
        inverse: Floats | None = None,
    ) -> None:
        solved, targets = self._slots_of(numbers), self._slots_of(e.target for e in equations)
        rest, factor = Sums(rests, self.slots), Sums(factors, self.slots)
        self._steps.append(_Step(solved, targets, equations[0].function, rest, factor, inverse))


def _split(total: Sum, known: Container[int]) -> tuple[Sum, dict[tuple[int, ...], Sum]]:
    """Return a sum's known part, and the known factor of each product of other unknowns."""
    factors: dict[tuple[int, ...], Sum] = {}
    for product, coefficient in total.items():
        factor = factors.setdefault(tuple(n for n in product if n not in known), {})
        factor[tuple(n for n in product if n in known)] = coefficient
    return factors.pop((), {}), factors


def _tied(unknowns: Iterable[int], tracer: Tracer) -> UnsupportedModelError:
    names = quoted(variable.name for variable in tracer.owners(unknowns))
    found = f"ties several item parameters to {names}" if names else "fixes an item's intercept"
    return UnsupportedModelError(
        f"The model {found}. Give every item its own free intercept (or thresholds), the same for "
        "all persons, and slopes that are each free or constant. Equality and sum constraints "
        "and covariates are not covered; one slope common to all items is."
    )


def _redundant(unknowns: Iterable[int], tracer: Tracer) -> UnsupportedModelError:
    names = [variable.name for variable in tracer.owners(unknowns)]
    if len(names) == 1:
        return UnsupportedModelError(
            f"The item parameters cannot be solved for {quoted(names)}: it has spare elements, or "
            "enters through several functions. Make the slopes and intercepts (or difficulties) "
            "the free variables, and derive the rest with pm.Deterministic."
        )
    return UnsupportedModelError(
        f"The responses do not determine {quoted(names)} "
        "separately; only priors could, and the fiducial law has none. If some are "
        "hyperparameters, as in a non-centred prior or a learned mean or scale of the abilities, "
        "remove them with `model = pf.without_item_priors(model)`."
    )
