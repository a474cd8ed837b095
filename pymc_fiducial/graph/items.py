"""Reading an item response model's design from its layout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.graph.abilities import Law
from pymc_fiducial.graph.bambi import is_bambi
from pymc_fiducial.graph.coords import read_labels, sum_label
from pymc_fiducial.graph.crossing import Layout
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.polynomial import Sum, multiply, times, unknowns_in
from pymc_fiducial.graph.ties import check_coefficients, read_ties, take_effects, term_name
from pymc_fiducial.graph.tracing import LOGIT, Tracer
from pymc_fiducial.graph.unanswered import Item, unanswered_items
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit, ItemFamily
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.specify import specify


@dataclass(frozen=True)
class ItemModel:
    """A design, and its parameters as polynomials in the model's unknowns."""

    design: Design
    parameters: list[Sum]  #: in the order of `ModelSpec.pack`, without correlations
    person: Ints  #: (row,), imputed rows included
    item: Ints  #: (row,)
    effects: tuple[FreeVariable, ...] = ()  #: of the items, if they are random

    def pack(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """Return the (parameter, draw) values of the polynomials."""
        packed = self.design.spec.pack(parameters).T[: len(self.parameters)]
        # Random effects that no response meets follow their spread, which is the last parameter.
        shape = len(self.parameters) - len(packed), packed.shape[1]
        return np.vstack([packed, packed[-1] * rng.normal(size=shape)]) if shape[0] else packed

    def logits(self, parameters: Parameters, rows: slice) -> Floats:
        """Return (draw, row, threshold) logits. Infinite ones leave out the unused categories."""
        spec, person, item = self.design.spec, self.person[rows], self.item[rows]
        intercepts = spec.logit_rows(parameters)[0]
        intercepts = np.hstack([intercepts, np.tile([np.inf, -np.inf], (len(intercepts), 1))])
        logits = intercepts[:, spec.cutpoints(spec.threshold_logits)].take(item, axis=1)
        for factor in range(spec.n_factors):
            assert parameters.abilities is not None
            slopes = parameters.slopes[..., factor].take(item, axis=1)
            slopes *= parameters.abilities[..., factor].take(person, axis=1)
            logits += slopes[..., None]
        return logits

    def guesses(self, parameters: Parameters, rows: slice) -> Floats:
        """Return the (draw, row, 1) logits of the chances to guess."""
        assert parameters.guesses is not None
        return np.nan_to_num(parameters.guesses, nan=-np.inf)[:, self.item[rows], None]


class _Kind(NamedTuple):
    family: ItemFamily
    lowest: int  #: the first category that has a probability


def read_items(
    model: pm.Model, layout: Layout, law: Law, effects: Layout | None, tracer: Tracer
) -> ItemModel:
    """Read every item's parameters for standard abilities, and how they are tied."""
    likelihood, width = layout.likelihood, layout.likelihood.positions.shape[1]
    ends = [outcome.rows.stop for outcome in likelihood.outcomes]
    outcomes = np.searchsorted(ends, layout.examples, "right")
    families = [likelihood.outcomes[k].link.family for k in outcomes]
    spelled = layout.spell(likelihood.positions), layout.spell(likelihood.guesses), families
    read = [_read_item(*parts, layout, law, tracer) for parts in zip(*spelled, strict=True)]
    items, kinds = map(list, zip(*read, strict=True))
    own = _own_elements([item.intercepts for item in items], tracer)
    # Without a parameter for each, the items are rows of predictors, and the terms get the names.
    distinct = len({frozenset(elements) for elements in own if elements})
    named = effects is not None or not layout.of_persons or distinct < max(len(items) - 1, 2)
    named |= width > 1 and is_bambi(model)  # its thresholds belong to no item
    if not named:
        items += unanswered_items(items, tracer)
        kinds += kinds[-1:] * (len(items) - len(kinds))
        own = _own_elements([item.intercepts for item in items], tracer)
    in_slopes = [tracer.elements(unknowns_in(*item.slopes.values())) for item in items]
    order = sorted(range(len(items)), key=lambda j: sorted(own[j] - in_slopes[j], reverse=True))
    item: Ints = np.argsort(order).astype(np.int32)[layout.item]
    persons, labels = read_labels(
        model, layout, item, [own[j] | in_slopes[j] for j in order], tracer
    )
    if width > 1 or likelihood.guesses.size:
        item, copies = _one_response_each(
            layout.person, item, len(order), named, persons, labels.items
        )
        order += [order[j] for j in copies]
        labels = labels._replace(items=tuple(range(len(order))) if len(copies) else labels.items)
    items, kinds = [items[j] for j in order], [kinds[j] for j in order]

    possible = np.arange(width + 1) == np.array([[kind.lowest] for kind in kinds])
    possible[:, 1:] |= [[k in x.intercepts for k in range(width)] for x in items]
    rows, response = likelihood.cells
    cells = layout.person[rows], item[rows], response
    responses = Responses(*cells, persons, labels.items, labels.categories, **law.background)
    labels = labels._replace(groups=responses.coding.groups, covariates=responses.coding.covariates)
    spec = specify(
        labels,
        possible,
        np.ones((len(items), len(law.means)), bool),
        family=[kind.family for kind in kinds],
        lkj_eta=law.abilities.eta,
    )
    design, parameters = _tie(Design(responses, spec), items, named, effects, model, tracer)
    parameters[design.spec.map.size : design.spec.map.size] = law.parameters
    return ItemModel(
        design, parameters, layout.person, item, tuple(effects.axes if effects else ())
    )


def _tie(
    design: Design,
    items: list[Item],
    named: bool,
    random: Layout | None,
    model: pm.Model,
    tracer: Tracer,
) -> tuple[Design, list[Sum]]:
    """Give a design the items' own map. Return its parameters too, and any effects' spread."""
    spec, blank = design.spec, design.spec.map.fixed
    entries = [
        dict(parts[kind].get(k, {}))
        for kind, like in enumerate(blank[:3])
        for parts in items
        for k in range(like.shape[1])
    ]
    effects = None if random is None else take_effects(entries, random, tracer)
    parameters, weights, fixed, names = read_ties(entries, named * blank[0].size, model, tracer)
    n_fixed, spread = len(parameters), []
    if effects is not None:
        used = np.unique(effects.weights.indices)
        weights = sparse.hstack([weights, effects.weights[:, used]], "csr")
        unused = (x for k, x in enumerate(effects.effects) if k not in used)
        parameters += [effects.effects[k] for k in used]
        spread = [effects.spread, *unused]
        names.append(term_name(model, effects.spread, n_fixed, tracer))
    is_random = np.arange(len(parameters)) >= n_fixed
    reach = sparse.eye_array(len(items), format="csc")[:, spec.map.entry_items] @ abs(weights)
    shared = ((reach > 0).sum(axis=0) > 1) | named
    rows = ParameterMap(
        weights.sorted_indices(), blank.split(blank.join() + fixed), shared, is_random
    )
    labels = spec.labels._replace(terms=dict(names) if named else {})
    design = replace(design, spec=replace(spec, map=rows, labels=labels))
    # A stand-in would break a tie, so an unbounded item with one has to pass the checks below.
    tied = rows.ties.intercepts.any(axis=1) | (rows.tied.any(axis=1) & (not rows.common_slope))
    if (kept := design.unbounded & tied).any():
        rows = replace(rows, shared=shared | (kept @ reach > 0))
        design = replace(design, spec=replace(design.spec, map=rows))
    _check_categories(design)
    if rows.ties.intercepts.any() or kept.any():
        marked = np.flatnonzero(rows.shared & ~is_random)
        shown = [names[k][0] or sum_label(model, parameters[k], tracer) for k in marked]
        check_coefficients(design, marked, shown)
    return design, parameters + spread


def _check_categories(design: Design) -> None:
    """Refuse data that leave out a category to which the model gives a threshold of its own."""
    spec, chosen = design.spec, design.responses.counts > 0
    wanted: Bools = np.where(
        spec.map.ties.intercepts.any(axis=1)[:, None], chosen.any(axis=0), chosen
    )
    asked = ~design.unbounded & spec.map.free_intercepts.any(axis=1) & spec.ordinal
    unused = spec.possible & ~wanted & asked[:, None]
    for item in np.flatnonzero((unused | (chosen & ~spec.possible)).any(axis=1)):
        names = quoted(compress(spec.labels.categories, unused[item]))
        found = f"category {names}, which nobody chose" if names else "too few categories"
        raise ValueError(
            f"The cutpoints of item {spec.labels.items[item]!r} give a probability to {found}, "
            "and need to give one to exactly those that were chosen. Merge categories, or build "
            "the model with pf.graded, which handles this."
        )


def _one_response_each(
    person: Ints,
    item: Ints,
    n_items: int,
    named: bool,
    persons: Sequence[Any],
    items: Sequence[Any],
) -> tuple[Ints, Ints]:
    """Give a person's further responses to a row of predictors copies of it; list the originals."""
    pairs = pd.Series(person.astype(np.int64) * n_items + item)
    if not (repeated := pairs.duplicated().to_numpy()).any():
        return item, item[:0]
    if not named:
        cell = repeated.argmax()
        raise ValueError(
            f"Person {persons[person[cell]]!r} has several graded responses, or ones that can be "
            f"guessed, to item {items[item[cell]]!r}. Keep one."
        )
    turns = pairs.groupby(pairs).cumcount().to_numpy() * n_items + item
    copies, places = np.unique(turns, return_inverse=True)
    return places, copies[n_items:] % n_items


def _own_elements(intercepts: list[dict[int, Sum]], tracer: Tracer) -> list[set[int]]:
    """Find the variables' elements in those terms of each item's intercepts that no other has."""
    terms = [{term for total in item.values() for term in total.items()} for item in intercepts]
    uses = Counter(term for item in terms for term in item)
    return [
        tracer.elements(n for term in item if uses[term] == 1 for n in term[0]) for item in terms
    ]


def _read_item(
    logits: list[Sum],
    guess: list[Sum],
    family: ItemFamily,
    layout: Layout,
    law: Law,
    tracer: Tracer,
) -> tuple[Item, _Kind]:
    """Return an item's parameters and its family.

    An infinite logit, or a threshold that equals the next, leaves a category out.
    """
    intercepts: dict[int, Sum] = {}
    slopes: dict[int, Sum] = {}
    for k, (logit, following) in enumerate(zip(logits, [*logits[1:], None], strict=True)):
        if (logit == following and family.descending) or not all(map(isfinite, logit.values())):
            continue
        intercept, own_slopes = layout.split(logit)
        if intercepts and not _alike(own_slopes, slopes):
            raise UnsupportedModelError(
                f"The slope on {layout.names} differs between an item's thresholds or steps. "
                "Graded and partial credit items have one slope each. For unordered categories, "
                "use pf.nominal."
            )
        slopes = slopes or own_slopes
        for factor, slope in slopes.items():
            intercept = multiply(slope, law.means[factor], plus=intercept)
        intercepts[k] = intercept
    inside = tracer.elements(unknowns_in(*intercepts.values(), *slopes.values(), *guess))
    if any(layout.factor_of[number] >= 0 for number in inside):
        raise UnsupportedModelError(
            f"The logit is not linear in the abilities {layout.names}. Make it intercept + slope * "
            "ability."
        )
    guesses: dict[int, Sum] = {}
    for chance in filter(None, guess):
        free = unknowns_in(chance)
        guesses[0] = (
            {(tracer.define(LOGIT, chance),): 1.0} if free else {(): special.logit(chance[()])}
        )
    family = CumulativeLogit() if family.guessed and not guesses else family
    slopes = {d: multiply(slope, law.scales[d]) for d, slope in slopes.items()}
    lowest = sum(logit.get((), 0.0) == np.inf for logit in logits)
    return Item(intercepts, slopes, guesses), _Kind(family, lowest)


def _alike(first: dict[int, Sum], second: dict[int, Sum]) -> bool:
    """Compare slopes, apart from the rounding of a cumulative sum."""
    return first.keys() == second.keys() and not any(
        times(first[d], -1.0, plus=second[d]) for d in first
    )
