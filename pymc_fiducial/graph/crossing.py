"""Reading the rows as persons crossed with items, for each variable that could be abilities."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources, value_inputs
from pymc_fiducial.graph.outcomes import Likelihood, trace_likelihood
from pymc_fiducial.graph.polynomial import Polynomial, Sum, add_term, unknowns_in
from pymc_fiducial.graph.tracing import Tracer, distinct
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.subsets import places_within

#: Variables that hold abilities, each with the axis along which it lists the persons.
type Axes = dict[FreeVariable, int]

_SAMPLED_ITEMS = 20


class NonCentred(NamedTuple):
    """A node that is mean + scale * a standard normal variable, with either varying by person."""

    node: Variable
    mean: Polynomial
    scale: Polynomial


@dataclass(eq=False)
class Layout:
    """A reading of the rows as persons crossed with items.

    An "item" may just be a row of predictors. The unknowns of a `non_centred` variable stand for
    the elements of that node.
    """

    axes: Axes
    person: Ints  #: (row,)
    item: Ints  #: (row,): rows share an item if their logits differ only in the person
    examples: Ints  #: (item,): one row of each item
    factor_of: Ints  #: for each unknown, its factor; -1 if it is no ability
    likelihood: Likelihood
    non_centred: NonCentred | None
    of_persons: bool = True  #: False for a random effect that the user's words call something else

    @property
    def variable(self) -> FreeVariable:
        """The first of the abilities' variables."""
        return next(iter(self.axes))

    @property
    def n_persons(self) -> int:
        """The length of the abilities' axis of persons."""
        return self.variable.shape[self.axes[self.variable]] if self.axes else self.person.max() + 1

    @property
    def names(self) -> str:
        """The abilities' names, for a message."""
        return quoted(variable.name for variable in self.axes)

    def spell(self, positions: Ints, items: slice = slice(None)) -> list[list[Sum]]:
        """Spell out, for each item, the elements of the logits at its (row, column) positions."""
        positions = positions[self.examples[items]]
        sums = iter(self.likelihood.logits.take(positions).sums())
        return [[next(sums) for _ in row] for row in positions]

    def split(self, logit: Sum) -> tuple[Sum, dict[int, Sum]]:
        """Return a logit's intercept, and its slope on each factor."""
        parts: dict[int, Sum] = {}
        for product, coefficient in logit.items():
            abilities = [n for n in product if self.factor_of[n] >= 0]
            if len(abilities) > 1:
                raise UnsupportedModelError(
                    f"The logit is not linear in {self.names}: it multiplies values of one "
                    "person, as a slope that varies by person does. Make it intercept + slope * "
                    "ability, with slopes that depend on the item alone."
                )
            part = parts.setdefault(int(self.factor_of[abilities[0]]) if abilities else -1, {})
            add_term(part, [n for n in product if n not in abilities], coefficient)
        return parts.pop(-1, {}), parts

    @cached_property
    def sample(self) -> list[list[Sum]]:
        """The finite logits of a few items."""
        spaced = slice(None, None, max(1, len(self.examples) // _SAMPLED_ITEMS))
        items = self.spell(self.likelihood.positions, spaced)
        return [[x for x in logits if np.isfinite([*x.values()]).all()] for logits in items]

    @cached_property
    def is_additive(self) -> bool:
        """Whether no item has a slope of its own. Then persons and items could swap their roles."""
        slopes = [self.split(logits[0])[1] for logits in self.sample if logits]
        forms = {
            (d, *(slope.items() if len(slope) > 1 else slope))
            for own in slopes
            for d, slope in own.items()
        }
        return len(forms) == len({form[0] for form in forms})

    @cached_property
    def is_table(self) -> bool:
        """Whether several items have intercepts of their own, and most meet several persons."""
        products = {p for logits in self.sample for logit in logits for p in logit if p}
        if sum((self.factor_of[list(product)] < 0).all() for product in products) < 2:
            return False
        with_others = np.zeros(len(self.examples), bool)
        with_others[self.item[self.person != self.person[self.examples][self.item]]] = True
        return 1 < len(self.examples) < len(self.factor_of) and bool(with_others.mean() >= 0.5)

    @cached_property
    def has_learned_scale(self) -> bool:
        """Whether the variable is normal, with a free spread or a free factor on it alone."""
        variable, node = self.variable, self.variable.rv.owner
        if not variable.is_normal or not self.is_additive:
            return False
        if self.non_centred and unknowns_in(*self.non_centred.scale.take(np.arange(1)).sums()):
            return True
        parts = [self.split(logit) for logits in self.sample for logit in logits]
        slopes = unknowns_in(*(slope for _, own in parts for slope in own.values()))
        alone = slopes - unknowns_in(*(intercept for intercept, _ in parts))
        return bool(alone or sources(node.op.dist_params(node)[1:], variable.parents))


def find_layouts(
    likelihood: Likelihood,
    variables: Sequence[FreeVariable],
    tracer: Tracer,
    named: Sequence[FreeVariable],
    is_population: Callable[[Layout], bool],
) -> list[Layout]:
    """List the layouts, the longest first. There are several only if the first is additive.

    One that is no table must be a population by other signs.
    """
    layouts: list[Layout] = []
    for axes in _candidates(variables):
        if set(named) - axes.keys() or any(axes.keys() & x.axes.keys() for x in layouts):
            continue
        layout = _cross(axes, likelihood, variables, tracer)
        if layout is None:
            continue
        if layout.is_table or (is_population(layout) and _is_linear(layout, variables, tracer)):
            layouts.append(layout)
            if named or not layouts[0].is_additive:
                break
    return layouts


def without_persons(likelihood: Likelihood, tracer: Tracer) -> Layout:
    """Lay out a regression: each row of predictors is an item, and its responses take turns."""
    values = likelihood.logits.at(tracer.probe).ravel()
    item, examples = distinct(_signatures(values, [*likelihood.positions.T, *likelihood.guesses.T]))
    turns = places_within(item)
    return Layout(
        {}, turns, item, examples, np.full(len(tracer.probe), -1), likelihood, None, False
    )


def _candidates(variables: Sequence[FreeVariable]) -> Iterator[Axes]:
    """Yield sets of axes of equal length, the longest first and together before alone."""
    for length in sorted({n for v in variables for n in v.shape if n > 1}, reverse=True):
        members = {v: v.shape.index(length) for v in variables if length in v.shape}
        if len(members) > 1:
            yield members
        yield from ({v: axis} for v in members for axis, n in enumerate(v.shape) if n == length)


def _cross(
    axes: Axes, likelihood: Likelihood, variables: Sequence[FreeVariable], tracer: Tracer
) -> Layout | None:
    """Read the rows with these axes as the persons; return None unless each has exactly one."""
    if non_centred := _non_centred(axes, likelihood, variables, tracer):
        unknowns = tracer.numbers[next(iter(axes))].reshape(non_centred.mean.shape)
        given = {non_centred.node: Polynomial.unknown(unknowns)}
        likelihood = trace_likelihood(likelihood.outcomes, tracer, given)
    person_of, factor_of = np.full((2, len(tracer.probe)), -1, np.int32)
    anyone = tracer.probe.copy()  # gives all persons the same abilities
    for variable, axis in axes.items():
        numbers = np.moveaxis(tracer.numbers[variable], axis, 0).reshape(variable.shape[axis], -1)
        person_of[numbers] = np.arange(len(numbers))[:, None]
        factor_of[numbers] = factor_of.max() + 1 + np.arange(numbers.shape[1])
        anyone[numbers] = anyone[numbers[0]]
    logits, positions = likelihood.logits, likelihood.positions
    person = logits.largest(person_of).ravel()[positions[:, 0]]
    if person.min() < 0:
        return None
    if len(axes) > 1:  # variables of equal length may be persons and items of a square table
        backwards = np.where(person_of < 0, -1, person_of.max() - person_of)
        if (logits.largest(backwards).ravel()[positions[:, 0]] + person != person_of.max()).any():
            return None
    values = logits.at(anyone).ravel()
    item, examples = distinct(_signatures(values, [*positions.T, *likelihood.guesses.T]))
    layout = Layout(axes, person, item, examples, factor_of, likelihood, non_centred)
    for item_logits in layout.sample:
        abilities = {frozenset(n for n in unknowns_in(x) if person_of[n] >= 0) for x in item_logits}
        if len(abilities) != 1 or len({person_of[n] for n in abilities.pop()}) != 1:
            return None
    return layout


def _signatures(logits: Floats, columns: list[Ints]) -> Ints:
    """Hash each row's logits, leaving out the last bits, which depend on the order of sums."""
    logits[~np.isfinite(logits)] = 0.0
    keys = logits[columns[0]]
    for k in range(1, len(columns)):
        keys += np.sqrt(k + 1.5) * logits[columns[k]]
    return (keys.view(np.int64) + 128) >> 8


def _is_linear(layout: Layout, variables: Sequence[FreeVariable], tracer: Tracer) -> bool:
    """Say whether the items' logits have about as few products as there are other unknowns."""
    logits = layout.likelihood.logits.take(layout.likelihood.positions[layout.examples, 0])
    probe = np.where(layout.factor_of < 0, tracer.probe[: len(layout.factor_of)], 1.0)
    values = [
        Polynomial((logits.size,), (term._replace(coefficient=np.ones(1)),))
        for term in logits.terms
    ]
    products = np.unique(
        np.concatenate([np.unique(x.at(probe).astype(np.float32)) for x in values])
    )
    return len(products) <= 2 + sum(v.size for v in variables if v not in layout.axes)


def _non_centred(
    axes: Axes, likelihood: Likelihood, variables: Sequence[FreeVariable], tracer: Tracer
) -> NonCentred | None:
    """Follow a standard normal variable for as long as it is only shifted and stretched."""
    [(variable, axis), *others] = axes.items()
    small = {v.rv for v in variables if 2 * v.size <= variable.size}
    if others or not small or variable.size != variable.shape[axis] or not variable.is_standard:
        return None
    arguments = [x for outcome in likelihood.outcomes for x in outcome.link.arguments]
    leaves, users = {v.rv for v in tracer.numbers}, defaultdict(set)
    for user in toposort(arguments, blockers=leaves):
        for used in value_inputs(user):
            users[used].update(user.outputs)
    node: Variable = variable.rv
    found, noise = None, tracer.probe[tracer.numbers[variable]].ravel()
    while len(users[node]) == 1 and node not in arguments:
        [node] = users[node]
        if not (inputs := set(sources([node], leaves)) - {variable.rv}) <= small:
            break
        [value] = tracer.trace([node])
        if value.size != variable.size:
            break
        mean, end = (
            tracer.trace([node], {variable.rv: np.full(variable.shape, x)})[0] for x in (0.0, 1.0)
        )
        scale = end + mean.scaled(-1.0)
        own, shift, stretch = (x.at(tracer.probe).ravel() for x in (value, mean, scale))
        if not np.allclose(own, shift + stretch * noise, rtol=1e-12, atol=1e-12):
            break
        if inputs and (np.ptp(shift) or np.ptp(stretch) > 1e-9):
            found = NonCentred(node, mean, scale)
    return found
