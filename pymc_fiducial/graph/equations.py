"""The map between a model's variables and the design's parameters, in both directions."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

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
    factor: Sums | None = None  #: None for a step that sets the slots to ``function(rest)``
    inverse: Floats | None = None  #: of the matrix, unless that is the identity


class Equations:
    """Parameters as polynomials in a model's unknowns, and the solution for those unknowns.

    The unknowns live in a (slot, draw) table. Solving takes one unknown at a time from an
    equation that has no other (a slope, then its difficulty), and a linear system for any that
    remain (an intercept with contrasts). Unknowns beyond the number of equations are **spare**:
    the parameters say nothing of them, and given their values the rest can be solved.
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
        #: Each spare unknown, which is unconstrained, and a value at which it can be held.
        self.spares: dict[int, float] = {}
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
        self.spare_slots = self._slots_of(self.spares)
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

    def solve(self, parameters: Floats, spares: Floats | None = None) -> Floats:
        """Return the table for (parameter, draw) values, and (spare, draw) ones or else held ones.

        It has NaN where the variables cannot give these parameters.
        """
        table = self.table(parameters.shape[1])
        table[len(table) - len(parameters) :] = parameters
        held = np.reshape([*self.spares.values()], (-1, 1))
        table[self.spare_slots] = held if spares is None else spares
        with np.errstate(all="ignore"):
            for solved, targets, function, rest, factor, inverse in self._steps:
                if factor is None:
                    table[solved] = function.forward(rest(table))
                else:
                    values = (function.inverse(table[targets]) - rest(table)) / factor(table)
                    table[solved] = values if inverse is None else inverse @ values
        return table

    def log_jacobian(self, table: Floats) -> Floats:
        """Return, up to a constant, the (draw,) log determinants of `solve` in the parameters."""
        total = np.zeros(table.shape[1])
        for _, targets, function, _, factor, _ in self._steps:
            if factor is not None:
                total -= np.log(np.abs(factor(table))).sum(axis=0)
                if function is not IDENTITY:
                    x = function.inverse(table[targets])
                    step = 1e-6 * (np.abs(x) + 1e-3)
                    rise = function.forward(x + step) - function.forward(x - step)
                    total -= np.log(np.abs(rise / step)).sum(axis=0)
        return total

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
        return found - self._definitions.keys() - self.spares.keys()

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
        self._apply_functions()
        ready: dict[int, tuple[_Equation, Sum, Sum]] = {}
        waiting = []
        for equation in pending:
            rest, factors = _split(equation.total, self.origins)
            if not factors:
                raise _unsolvable(unknowns_in(equation.total), tracer)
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
            core, spares = self._core(waiting)
            if solved := self._solve_together(core, tracer) if core else []:
                used = set(map(id, core))
                waiting = [equation for equation in waiting if id(equation) not in used]
            elif not core:
                self._add_spares(spares, tracer)
        for number in solved:
            function, argument = self._definitions.get(number, Definition(IDENTITY, {}))
            if function is not IDENTITY:
                waiting.append(_Equation(argument, number, function, number))
        return waiting

    def _open_functions(self) -> dict[int, Definition]:
        pairs = self._definitions.items()
        return {n: d for n, d in pairs if d.function is not IDENTITY and n not in self.origins}

    def _apply_functions(self) -> None:
        """Add steps for the functions whose arguments are known."""
        while True:
            ready: dict[Function, dict[int, Sum]] = defaultdict(dict)
            for number, (function, argument) in self._open_functions().items():
                if all(n in self.origins for product in argument for n in product):
                    ready[function][number] = argument
            if not ready:
                return
            for function, arguments in ready.items():
                slots = self._slots_of(arguments)
                rest = Sums([*arguments.values()], self.slots)
                self._steps.append(_Step(slots, slots, function, rest))
                self.origins |= dict.fromkeys(arguments, (-1, ()))

    def _core(self, equations: list[_Equation]) -> tuple[list[_Equation], set[int]]:
        """Set aside, round by round, the equations that have an unknown to themselves.

        Return the others, and the unknowns to which no equation fell.
        """
        groups = [unknowns_in(equation.total) for equation in equations]
        groups += [{n} | unknowns_in(d.argument) for n, d in self._open_functions().items()]
        left = {k: {n for n in x if n not in self.origins} for k, x in enumerate(groups)}
        spares = set().union(*left.values())
        while True:
            uses = Counter(n for group in left.values() for n in group)
            owned = {k: own for k, x in left.items() if (own := [n for n in x if uses[n] == 1])}
            if not owned:
                return [equations[k] for k in left if k < len(equations)], spares
            spares -= {max(own) for own in owned.values()}
            left = {k: group for k, group in left.items() if k not in owned}

    def _add_spares(self, numbers: set[int], tracer: Tracer) -> None:
        """Declare spare the unconstrained unknowns beneath these."""
        beneath = numbers
        while defined := beneath & self._definitions.keys():
            beneath = beneath - defined | unknowns_in(*(self._definitions[n][1] for n in defined))
        if not (fresh := sorted(beneath - self.origins.keys())):
            raise _unsolvable(numbers, tracer)
        self.spares |= dict.fromkeys(fresh, 0.0)
        self.origins |= dict.fromkeys(fresh, (-1, ()))

    def _solve_together(self, equations: list[_Equation], tracer: Tracer) -> list[int]:
        """Add one step for equations that are each a known factor times a linear combination.

        If they have too many unknowns for that, declare the commonest culprit spare instead.
        """
        rests, splits = zip(*(_split(e.total, self.origins) for e in equations), strict=True)
        uses = Counter(n for split in splits for product in split for n in product)
        numbers = sorted(uses)
        if curved := [split for split in splits if max(map(len, split)) > 1]:
            culprits = [n for product in min(curved, key=len) if len(product) > 1 for n in product]
            self._add_spares({max(culprits, key=uses.__getitem__)}, tracer)
            return []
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
            return []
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
        for total in factors if self.spares else ():  # what is divided by cannot be held at zero
            divisors = set.intersection(*map(set, total)) & self.spares.keys()
            self.spares |= dict.fromkeys(divisors, 1.0)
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


def _unsolvable(unknowns: Iterable[int], tracer: Tracer) -> UnsupportedModelError:
    names = quoted(variable.name for variable in tracer.owners(unknowns))
    return UnsupportedModelError(
        f"The item parameters cannot be solved for {names}: the model ties several of them in a "
        "way that is not linear, or a variable enters through several functions. Make the slopes "
        "and intercepts (or difficulties) the free variables, and derive the rest with "
        "pm.Deterministic."
    )
