"""Telling which variables are the abilities, and whose response to which item each row is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from pymc_fiducial.array_types import Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.outcomes import Likelihood
from pymc_fiducial.graph.polynomial import Sum, add_term, unknowns_in
from pymc_fiducial.graph.tracing import Tracer, distinct
from pymc_fiducial.graph.variables import FreeVariable

#: Variables that hold abilities, each with the axis along which it lists the persons.
type Axes = dict[FreeVariable, int]

_SAMPLED_ITEMS = 20
#: How the dimension of a Bambi group term, such as ``(1|person)``, ends.
_BAMBI_GROUP = "__factor_dim"
#: How much a variable's prior looks like a population of persons.
_OTHER, _WIDE_NORMAL, _LEARNED_MEAN, _STANDARD_NORMAL, _LEARNED_SCALE = range(5)


@dataclass(eq=False)
class Layout:
    """A reading of the rows as persons crossed with items."""

    axes: Axes
    person: Ints  #: (row,)
    item: Ints  #: (row,): rows share an item if their logits differ only in the person
    examples: Ints  #: (item,): one row of each item
    factor_of: Ints  #: for each unknown, its factor; -1 if it is no ability
    likelihood: Likelihood

    @property
    def n_persons(self) -> int:
        """The length of the abilities' axis of persons."""
        return next(variable.shape[axis] for variable, axis in self.axes.items())

    @property
    def names(self) -> str:
        """The abilities' names, for a message."""
        return quoted(variable.name for variable in self.axes)

    def logits(self, items: slice = slice(None)) -> list[list[Sum]]:
        """Spell out the (item, threshold) logits of the example rows."""
        positions = self.likelihood.positions[self.examples[items]]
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
    def shared_slope(self) -> Sum | None:
        """A slope that all items share, if they are binary: then persons could be items."""
        if self.likelihood.positions.shape[1] > 1:
            return None
        first, *others = (self.split(x)[1] for [x] in self.logits(slice(_SAMPLED_ITEMS)))
        return next((x for d, x in first.items() if all(x == y.get(d) for y in others)), None)


def find_layout(
    likelihood: Likelihood,
    variables: Sequence[FreeVariable],
    tracer: Tracer,
    ability: Sequence[str] = (),
) -> Layout | None:
    """Find the abilities among the logits' `variables`; return None if nothing can be."""
    if unknown := set(ability) - {variable.name for variable in variables}:
        raise UnsupportedModelError(
            f"ability= names {quoted(sorted(unknown))}, but the free variables in the logits are "
            f"{quoted(variable.name for variable in variables)}."
        )
    candidates = (x for x in _candidates(variables) if set(ability) <= {v.name for v in x})
    layouts = filter(None, (_cross(axes, likelihood, tracer) for axes in candidates))
    layout = next(layouts, None)
    if layout is None or ability or layout.shared_slope is None:
        return layout
    rivals = [rival for rival in layouts if not rival.axes.keys() & layout.axes.keys()]
    return _decide(layout, rivals)


def is_normal(variable: FreeVariable) -> bool:
    """Say whether a variable has an unrestricted normal prior."""
    return type(variable.rv.owner.op) in (NormalRV, MvNormalRV) and variable.transform is None


def is_standard(variable: FreeVariable) -> bool:
    """Say whether a variable has a standard normal prior."""
    if not is_normal(variable) or variable.parents:
        return False
    node = variable.rv.owner
    mean, spread = evaluate(node.op.dist_params(node), {})
    unit = np.eye(variable.shape[-1]) if isinstance(node.op, MvNormalRV) else 1.0
    return bool((mean == 0).all() and (spread == unit).all())


def _candidates(variables: Sequence[FreeVariable]) -> Iterator[Axes]:
    """Yield sets of axes of equal length, the longest first and together before alone."""
    for length in sorted({n for v in variables for n in v.shape if n > 1}, reverse=True):
        members = {v: v.shape.index(length) for v in variables if length in v.shape}
        if len(members) > 1:
            yield members
        yield from ({v: axis} for v in members for axis, n in enumerate(v.shape) if n == length)


def _cross(axes: Axes, likelihood: Likelihood, tracer: Tracer) -> Layout | None:
    """Read the rows with these axes as the persons; return None if they form no table."""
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
    item, examples = distinct(_signatures(logits.at(anyone).ravel(), positions))
    if not 1 < len(examples) < len(anyone):
        return None
    with_others = np.zeros(len(examples), bool)
    with_others[item[person != person[examples][item]]] = True
    layout = Layout(axes, person, item, examples, factor_of, likelihood)
    if with_others.mean() < 0.5:
        return None
    sample = layout.logits(slice(_SAMPLED_ITEMS))
    one_person = all(len({person_of[n] for n in unknowns_in(*x)} - {-1}) == 1 for x in sample)
    products = {product for logits in sample for logit in logits for product in logit if product}
    intercepts = sum((person_of[list(product)] < 0).all() for product in products)
    return layout if one_person and intercepts > 1 else None


def _signatures(logits: np.ndarray, positions: Ints) -> Ints:
    """Hash each row's logits, leaving out the last bits, which depend on the order of sums."""
    logits[~np.isfinite(logits)] = 0.0
    keys = logits[positions[:, 0]]
    for k in range(1, positions.shape[1]):
        keys += np.sqrt(k + 1.5) * logits[positions[:, k]]
    return (keys.view(np.int64) + 128) >> 8


def _decide(layout: Layout, rivals: list[Layout]) -> Layout | None:
    """Choose the persons of a Rasch model, whose likelihood cannot tell them from the items.

    They must outnumber the items, and their prior must set them apart.
    """
    ranks = {x: _rank(x) for x in (layout, *rivals)}
    best = max(ranks, key=ranks.__getitem__)
    longer = best.n_persons > len(best.examples)
    if not rivals:
        [variable, *_] = best.axes
        scaled = ranks[best] == _LEARNED_SCALE and not variable.parents
        return best if longer or scaled else None
    if longer and all(_stands_out(best, ranks[best], ranks[x]) for x in ranks if x is not best):
        return best
    described = " or ".join(f"{x.names} ({x.n_persons} values)" for x in ranks)
    choices = " or ".join(f'`ability="{next(iter(x.axes)).name}"`' for x in ranks)
    [first, *_] = layout.axes
    note = "" if is_normal(first) else f" Abilities must be normal; {layout.names} is not."
    raise UnsupportedModelError(
        "Persons and items are interchangeable in this model, and it does not say whether "
        f"{described} holds the abilities. Name them with {choices}.{note}"
    )


def _stands_out(layout: Layout, rank: int, rival: int) -> bool:
    """Say whether a prior of this `rank` marks the persons, beside one that ranks no higher."""
    if rival <= _WIDE_NORMAL:
        return rank > rival
    if (rank, rival) == (_STANDARD_NORMAL, _LEARNED_MEAN):
        # Hierarchical difficulties, unless a table's orientation speaks for the reverse.
        shape = layout.likelihood.outcomes[0].link.shape
        return shape != (len(layout.examples), layout.n_persons)
    # A learned scale suits difficulties as well as abilities. Only Bambi's formula tells: it has
    # one group term, beside common effects that are standard normal by default.
    [variable, *_] = layout.axes
    grouped = str(variable.dims[layout.axes[variable]]).endswith(_BAMBI_GROUP)
    return grouped and rival == _STANDARD_NORMAL and rank == _LEARNED_SCALE


def _rank(layout: Layout) -> int:
    [variable, *_] = layout.axes
    if not is_normal(variable):
        return _OTHER
    if sources(variable.rv.owner.op.dist_params(variable.rv.owner)[:1], variable.parents):
        return _LEARNED_MEAN
    if variable.parents:
        return _LEARNED_SCALE
    if not is_standard(variable):
        return _WIDE_NORMAL
    # A factor on the abilities alone is their scale; one on the whole logit says nothing.
    slope = unknowns_in(layout.shared_slope or {})
    [[logit]] = layout.logits(slice(1))
    return _LEARNED_SCALE if slope - unknowns_in(layout.split(logit)[0]) else _STANDARD_NORMAL
