"""Reading an item response model's design from its layout."""

from collections import Counter
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np
import pandas as pd
import pymc as pm

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.coords import read_labels
from pymc_fiducial.graph.crossing import Layout
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.polynomial import Sum, multiply, unknowns_in
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.unanswered import Item, unanswered_items
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import bounding_thresholds
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import ModelSpec


@dataclass(frozen=True)
class ItemModel:
    """A design, and its parameters as polynomials in the model's unknowns."""

    design: Design
    parameters: list[Sum]  #: in the order of `ModelSpec.pack`, without correlations
    by_item: list[list[Sum]]  #: each item's intercepts and slopes
    thresholds: Bools  #: (item, threshold): which intercepts the model has
    person: Ints  #: (row,), imputed rows included
    item: Ints  #: (row,)

    def logits(self, parameters: Parameters, rows: slice) -> Floats:
        """Return (draw, row, threshold) logits."""
        assert parameters.abilities is not None
        person, item = self.person[rows], self.item[rows]
        intercepts = parameters.intercepts[:, self.design.spec.thresholds]
        intercepts = np.hstack([intercepts, np.tile([np.inf, -np.inf], (len(intercepts), 1))])
        logits = intercepts[:, cutpoint_index(self.design.spec)].take(item, axis=1)
        for factor in range(self.design.n_factors):
            slopes = parameters.slopes[..., factor].take(item, axis=1)
            slopes *= parameters.abilities[..., factor].take(person, axis=1)
            logits += slopes[..., None]
        return logits

    def check_thresholds(self) -> None:
        """Refuse graded data that the model's thresholds do not suit."""
        design = self.design
        spec = design.spec
        for item in np.flatnonzero((self.thresholds != spec.thresholds).any(axis=1)):
            unused = [
                spec.labels.categories[k]
                for k in np.flatnonzero(design.responses.counts[item] == 0)
            ]
            found = f"category {quoted(unused)}, which nobody chose" if unused else "no category"
            raise ValueError(
                f"The cutpoints of item {spec.labels.items[item]!r} give a probability to "
                f"{found}, and need to give one to exactly those that were chosen. Merge "
                "categories, or build the model with pf.graded, which handles this."
            )
        if spec.ordinal:
            pairs = pd.Index(
                design.responses.person.astype(np.int64) * design.n_items + design.responses.item
            )
            if pairs.has_duplicates:
                cell, responses = np.argmax(pairs.duplicated()), design.responses
                raise ValueError(
                    f"Person {responses.persons[responses.person[cell]]!r} has several graded "
                    f"responses to item {responses.items[responses.item[cell]]!r}. Keep one."
                )


def cutpoint_index(spec: ModelSpec) -> Ints:
    """Index (item, threshold) cutpoints in the intercepts, followed by infinity and its negative.

    They give no probability to the categories that an item lacks.
    """
    above = bounding_thresholds(spec.logit_numbers)[1][:, :-1]
    return np.where(np.cumsum(spec.possible, axis=1)[:, :-1], above, -2)


def read_items(model: pm.Model, layout: Layout, abilities: Abilities, tracer: Tracer) -> ItemModel:
    """Read every item's intercepts and slopes, for standard abilities."""
    items = [_read_item(logits, layout, abilities, tracer) for logits in layout.logits()]
    items += unanswered_items(items, tracer)
    in_slopes = [tracer.elements(unknowns_in(*slopes.values())) for _, slopes in items]
    own = _own_elements([intercepts for intercepts, _ in items], tracer)
    order = sorted(range(len(items)), key=lambda j: sorted(own[j] - in_slopes[j], reverse=True))
    item = np.argsort(order).astype(np.int32)[layout.item]

    thresholds = np.zeros((len(items), layout.likelihood.positions.shape[1]), bool)
    free = np.zeros((len(items), len(abilities.means)), bool)
    fixed = np.zeros(free.shape)
    intercepts: list[Sum] = []
    slopes: list[Sum] = []
    for j, (by_threshold, by_factor) in enumerate(items[position] for position in order):
        thresholds[j, list(by_threshold)] = True
        intercepts += by_threshold.values()
        for factor, slope in sorted(by_factor.items()):
            if unknowns_in(slope):
                free[j, factor] = True
                slopes.append(slope)
            else:
                fixed[j, factor] = slope.get((), 0.0)
    common = free.shape[1] == 1 and slopes.count(slopes[0] if slopes else {}) == len(items)

    rows, response = layout.likelihood.cells
    elements = [own[j] | in_slopes[j] for j in order]
    persons, labels = read_labels(model, layout, item, elements, tracer)
    cells = layout.person[rows], item[rows], response
    responses = Responses(*cells, persons, labels.items, labels.categories)
    design = Design.of(
        responses, free, labels.factors, fixed=fixed, common_slope=common, lkj_eta=abilities.eta
    )
    # An unbounded item has whichever thresholds the model gives it.
    given = np.c_[np.ones(len(items), bool), thresholds] | ~design.unbounded[:, None]
    design = replace(design, spec=design.spec.select(possible=given))
    parameters = intercepts + (slopes[:1] if common else slopes)
    by_item = [[*a.values(), *b.values()] for a, b in items]
    return ItemModel(design, parameters, by_item, thresholds, layout.person, item)


def _own_elements(intercepts: list[dict[int, Sum]], tracer: Tracer) -> list[set[int]]:
    """Find the variables' elements in those terms of each item's intercepts that no other has."""
    terms = [{term for total in item.values() for term in total.items()} for item in intercepts]
    uses = Counter(term for item in terms for term in item)
    return [
        tracer.elements(n for term in item if uses[term] == 1 for n in term[0]) for item in terms
    ]


def _read_item(logits: list[Sum], layout: Layout, abilities: Abilities, tracer: Tracer) -> Item:
    """Return an item's intercepts by threshold, and its slopes by factor.

    An infinite logit, or one that equals the next, leaves a category out and has no intercept.
    """
    intercepts: dict[int, Sum] = {}
    slopes: dict[int, Sum] = {}
    for k, (logit, following) in enumerate(zip(logits, [*logits[1:], None], strict=True)):
        if logit == following or not all(map(isfinite, logit.values())):
            continue
        intercept, own_slopes = layout.split(logit)
        if intercepts and own_slopes != slopes:
            raise UnsupportedModelError(
                f"The slope on {layout.names} differs between an item's thresholds. The graded "
                "response model has one slope an item: use pm.OrderedLogistic."
            )
        slopes = own_slopes
        for factor, slope in slopes.items():
            intercept = multiply(slope, abilities.means[factor], plus=intercept)
        intercepts[k] = intercept
    inside = tracer.elements(unknowns_in(*intercepts.values(), *slopes.values()))
    if any(layout.factor_of[number] >= 0 for number in inside):
        raise UnsupportedModelError(
            f"The logit is not linear in the abilities {layout.names}. Make it intercept + slope * "
            "ability."
        )
    return intercepts, {d: multiply(slope, abilities.scales[d]) for d, slope in slopes.items()}
