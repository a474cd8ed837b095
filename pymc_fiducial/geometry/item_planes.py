"""An item's responses as half-spaces in the space of its free parameters."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters


class Odds(NamedTuple):
    """What a batch of draws implies for an item's planes."""

    normals: Floats  #: (draw, plane, axis), pointing into the half-space
    margins: Floats  #: (draw, plane): the logit, with the sign of the response
    against: Floats  #: (draw, plane): the odds against that side of the plane
    weights: Floats  #: (draw, plane): how likely the plane is to pass through the draw

    def select(self, draws: Ints) -> "Odds":
        """Keep some of the draws."""
        return Odds(*(values[draws] for values in self))


class ItemPlanes:
    """The layout of one item's half-spaces.

    The axes are the item's intercepts and then its free slopes, or a regression's coefficients.
    A binary response is one half-space. A graded one is above one threshold and below the next,
    so it may be two, which share their logistic variate.
    """

    def __init__(self, design: Design, item: int, cells: Ints) -> None:
        spec = design.spec
        self.design, self.item, self.cells = design, item, cells
        self.thresholds = np.flatnonzero(spec.map.free_intercepts[item])
        self.factors = np.flatnonzero(spec.map.free[item])
        boundaries = np.flatnonzero(spec.thresholds[item])
        passed = np.searchsorted(boundaries, design.responses.category[cells])
        #: For each plane: its place in `cells`, and 0 if the response is above it or 1 if below.
        self.cell, self.side = np.nonzero(np.c_[passed > 0, passed < len(boundaries)])
        self.pairs = np.flatnonzero(np.diff(self.cell) == 0) + np.array([[0], [1]])
        self.sign = 1.0 - 2.0 * self.side
        self.column = passed[self.cell] - 1 + self.side
        self.person = design.responses.person[cells][self.cell]
        self.dimension = len(self.thresholds) + len(self.factors) + len(spec.labels.predictors)

    def points(self, draws: Parameters) -> Floats:
        """Return the item's (..., axis) parameters."""
        intercepts = draws.intercepts[..., self.item, self.thresholds]
        slopes = draws.slopes[..., self.item, self.factors]
        return np.concatenate([intercepts, slopes, draws.coefficients], axis=-1)

    def support(self) -> Floats:
        """Return the (axis, 2) lower and upper bounds that the model puts on the parameters."""
        bounds, free = self.design.spec.bounds, np.array([-np.inf, np.inf])
        support, n_intercepts = np.tile(free, (self.dimension, 1)), len(self.thresholds)
        if bounds.intercepts is not None:
            support[:n_intercepts] = bounds.intercepts[self.item, self.thresholds]
        if bounds.slopes is not None and len(self.factors):
            support[n_intercepts:] = bounds.slopes[self.item, self.factors]
        return support if bounds.coefficients is None else bounds.coefficients

    def odds(self, draws: Parameters) -> Odds:
        """Evaluate the planes at draws, with abilities, along one leading axis."""
        normals, logits = self._normals_and_logits(draws)
        margins = self.sign * logits
        against = np.exp(np.clip(-margins, -300, 300))
        # The logistic density at the plane, over the probability of the response.
        weights = against / (1 + against)
        for own, other in (self.pairs, self.pairs[::-1]):
            both = against[:, own] * against[:, other]
            weights[:, own] *= (1 + against[:, other]) / np.maximum(1 - both, 1e-16)
        return Odds(normals, margins, against, weights)

    def draw_offsets(self, odds: Odds, basis: Bools, rng: np.random.Generator) -> Floats:
        """Draw (draw, plane) offsets, with the draw as origin, given which planes meet there.

        Each other cell's logistic variate is truncated to its response's side of its planes.
        """
        u = rng.random(odds.margins.shape) + 2.0**-55
        variates = np.log(u / (1 - u + odds.against))  # with the sign of each plane
        first, second = self.pairs
        above, below, u = odds.against[:, first], odds.against[:, second], u[:, first]
        lower, upper = (1 - u) * (1 + above), u * (1 + below)
        variates[:, first] = np.log((lower * below + upper) / (lower + upper * above))
        np.copyto(variates, odds.margins, where=basis)
        variates[:, first] = np.where(basis[:, second], -variates[:, second], variates[:, first])
        variates[:, second] = -variates[:, first]
        return np.minimum(variates - odds.margins, 0.0)

    def _normals_and_logits(self, draws: Parameters) -> tuple[Floats, Floats]:
        design = self.design
        responses = design.responses
        if responses.predictors is not None:
            rows = responses.predictors[self.person]
            logits: Floats = draws.coefficients @ rows.T
            logits += 0.0 if responses.offset is None else responses.offset[self.person]
            return np.tile(self.sign[:, None] * rows, (len(logits), 1, 1)), logits
        assert draws.abilities is not None
        logits = draws.intercepts[:, self.item, self.thresholds].take(self.column, axis=1)
        # Planes are the last axis in memory, so that NumPy's inner loops are long.
        normals = np.empty((len(logits), self.dimension, len(self.sign))).mT
        axis = len(self.thresholds)
        normals[..., :axis] = self.sign[:, None] * (self.column[:, None] == np.arange(axis))
        for factor in np.flatnonzero(design.spec.map.loads[self.item]):
            abilities = draws.abilities[..., factor].take(self.person, axis=1)
            logits = logits + abilities * draws.slopes[:, self.item, factor, None]
            if design.spec.map.free[self.item, factor]:
                normals[..., axis] = self.sign * abilities
                axis += 1
        return normals, logits


def item_planes(design: Design) -> list[ItemPlanes]:
    """Lay out every item."""
    order = np.argsort(design.responses.item, kind="stable")
    groups = np.split(order, np.cumsum(design.responses.counts.sum(axis=1))[:-1])
    return [ItemPlanes(design, item, cells) for item, cells in enumerate(groups)]
