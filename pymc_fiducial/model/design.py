"""Responses together with a model for them: what samplers and estimators are given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.contrasts import category_contrasts
from pymc_fiducial.model.families import CumulativeLogit, traits
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import Labels, ModelSpec
from pymc_fiducial.model.specify import specify


@dataclass(frozen=True, eq=False)
class Design:
    """Responses and a specification with the same items and categories.

    An item is **unbounded** if its responses cannot bound its parameters. Such an item says nothing
    of the abilities, so all but the tables work on the `estimable` part of a design.
    """

    responses: Responses
    spec: ModelSpec
    part_of: "Design | None" = None  #: set by `estimable`, if that leaves items out

    @classmethod
    def of(
        cls,
        responses: Responses,
        free: Bools,
        factors: tuple[Any, ...],
        predictors: tuple[Any, ...] = (),
        groups: tuple[Any, ...] = (),
        covariates: tuple[Any, ...] = (),
        bases: Ints | int = -1,
        **structure: Any,
    ) -> Self:
        """Give each item the categories that someone chose. `structure` goes to `specify`."""
        names = responses.items, factors, responses.categories, predictors, groups, covariates
        labels = Labels(*names, responses.coding.splits)
        possible = np.ones(responses.counts.shape, bool)
        if (known := structure.get("fixed_intercepts")) is not None:
            # A bank's item has the categories of its thresholds, and one below them: that of
            # `bases`, or else the nearest that someone chose, since a calibration may skip some.
            marks = np.pad(~np.isnan(known), ((0, 0), (1, 0)))
            below = marks.cumsum(axis=1) == 0
            places = np.arange(len(below.T))
            claims = (responses.counts > 0) + 2 * (places == np.reshape(bases, (-1, 1)))
            nearness = below * (1 + places + len(places) * claims)
            marks[np.arange(len(marks)), nearness.argmax(axis=1)] = marks.any(axis=1)
            possible = marks | ~marks.any(axis=1, keepdims=True)
        families = np.broadcast_to(np.array(structure.get("family", CumulativeLogit())), len(free))
        rated = traits(families, "shares_steps")
        new = np.ones(len(free), bool) if known is None else np.isnan(known).all(axis=1)
        if set(families) != {CumulativeLogit()}:
            possible[new] = responses.on_scale[new]
        if (rated & ~new).any():
            possible[rated & new] = possible[rated & ~new].any(axis=0)
        elif (chosen := responses.counts[rated].any(axis=0)).sum() > 1:
            possible[rated] = chosen
        else:
            possible[rated] = possible[rated].any(axis=0)
        design = cls(responses, specify(labels, possible, free, **structure))
        return design if predictors else design.with_chosen_categories().with_contrasts()

    @property
    def n_persons(self) -> int:
        """The number of persons, with or without responses."""
        return len(self.responses.persons)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return self.spec.n_items

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return self.spec.n_factors

    @property
    def constant(self) -> Ints:
        """(item,): the category that all of an item's respondents chose, or else -1."""
        chosen = self.responses.counts > 0
        return np.where(chosen.sum(axis=1) == 1, chosen.argmax(axis=1), -1)

    @cached_property
    def unbounded(self) -> Bools:
        """(item,): which are constant, or have no more responses than parameters of their own."""
        responses = self.responses
        if responses.predictors is not None:
            return np.zeros(self.n_items, bool)
        answers, thresholds = responses.counts.sum(axis=1), (responses.counts > 0).sum(axis=1) - 1
        rows, nominal = self.spec.map, self.spec.items_with("nominal")
        own_guess = np.r_[~rows.shared, False][rows.leading.guesses].sum(axis=1)
        needed = (
            thresholds + rows.own_slopes.sum(axis=1) * thresholds.clip(1) ** nominal + own_guess
        )
        constant = thresholds < 1
        if (located := self.spec.located).any():
            # The shared steps bound a location on both sides unless all responses are at one end.
            ranks = self.spec.possible.cumsum(axis=1)
            inner = (responses.counts > 0) & (ranks > 1) & (ranks < ranks[:, -1:])
            constant &= ~(located & inner.any(axis=1))
            needed = np.where(located, 1, needed)
        # One person's repeated trials bound no slope. Few items have so few responses as to ask.
        asked = answers < needed * responses.answered.max(initial=0)
        cells = asked[responses.item]
        pairs = np.unique(responses.person[cells] * np.int64(self.n_items) + responses.item[cells])
        respondents = np.bincount(pairs % self.n_items, minlength=self.n_items)
        few = (answers <= needed) | (asked & (respondents < needed))
        return (constant | few) & ~self.spec.given

    @cached_property
    def estimable(self) -> "Design":
        """The design without its unbounded items."""
        kept = ~self.unbounded
        return self if kept.all() else replace(self.select(kept), part_of=self)

    @property
    def estimable_positions(self) -> Ints:
        """(item,): each one's position in `estimable`, or -1 if it is unbounded."""
        return np.where(self.unbounded, -1, np.cumsum(~self.unbounded) - 1)

    def select(self, kept: Bools) -> "Design":
        """Keep the (item,) marked items, and every person."""
        if kept.all():
            return self
        spec, cells = self.spec.select(kept), self.responses.with_cells(kept[self.responses.item])
        item = (np.cumsum(kept) - 1)[cells.item]
        return Design(replace(cells, item=item, items=spec.labels.items), spec)

    @property
    def whole(self) -> "Design":
        """The design with any items that `estimable` left out."""
        return self.part_of or self

    def with_chosen_categories(self) -> Self:
        """Drop the categories that nobody chose, unless an item is unbounded, given or rated."""
        whole = self.unbounded | self.spec.given | self.spec.items_with("shares_steps")
        possible = (self.responses.counts > 0) | whole[:, None]
        return replace(self, spec=self.spec.select(possible=possible))

    def with_contrasts(self) -> Self:
        """Score the categories of any nominal items by these responses."""
        if not self.spec.items_with("nominal").any():
            return self
        contrasts = category_contrasts(self.responses, self.spec)
        return replace(self, spec=replace(self.spec, contrasts=contrasts))

    @property
    def ranks(self) -> Ints:
        """(cell,): each response's position among the categories that its item has."""
        return (self.spec.possible.cumsum(axis=1) - 1).take(self.responses.codes)

    @property
    def points(self) -> Floats:
        """(item, category): positions, or a nominal item's scores, which rise with the ability."""
        counts, contrasts = self.responses.counts, self.spec.contrasts
        positions = np.indices(counts.shape, float)[1]
        if contrasts is None:
            return positions
        scores = contrasts * counts.sum(axis=1, keepdims=True) / counts.clip(1) / 4
        return np.where(self.spec.items_with("nominal")[:, None], scores * (counts > 0), positions)

    def with_categories(self, category: Ints) -> Self:
        """Return the same model and cells, with these (cell,) responses."""
        return replace(self, responses=replace(self.responses, category=category))
