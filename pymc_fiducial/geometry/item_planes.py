"""An item's responses as half-spaces in the space of its free parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.fits.metrics import metric_rows
from pymc_fiducial.fits.table_rows import TableRows
from pymc_fiducial.geometry.faces import Faces, faces_of
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import Population
from pymc_fiducial.model.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class ItemPlanes:
    """The layout of one item's half-spaces: a plane for each face of each of its `cells`.

    The axes are the parameters that enter the item, or a regression's coefficients.
    """

    design: Design
    item: int
    cells: Ints

    @cached_property
    def spec(self) -> ModelSpec:
        """The item alone, whose packed vector holds the axes."""
        return item_alone(self.design.spec, self.item)

    @property
    def dimension(self) -> int:
        """The number of axes."""
        return self.spec.size

    @cached_property
    def numbers(self) -> Ints:
        """(axis,): its place among the parameters of all items."""
        rows = self.design.spec.map
        used = rows.weights[rows.entries.select([self.item]).join()].indices
        return np.fromiter(dict.fromkeys(used), np.intp)

    @cached_property
    def ties(self) -> Ints:
        """The `numbers` that other items share."""
        return self.numbers[self.design.spec.map.shared[self.numbers]]

    @property
    def faces(self) -> type[Faces]:
        """The kind of its faces."""
        kind = faces_of(self.spec.families[0])
        assert kind is not None
        return kind

    @cached_property
    def _planes(self) -> tuple[Ints, Ints, Floats]:
        categories = np.flatnonzero(self.spec.possible[0])
        contrasts = self.faces.contrasts(self.spec.families[0], len(categories))
        rank = np.searchsorted(categories, self.design.responses.category[self.cells])
        cell, rival = np.nonzero(contrasts.any(axis=-1)[rank])
        return cell, categories[rival], contrasts[rank[cell], rival]

    @property
    def cell(self) -> Ints:
        """(plane,): its place in `cells`."""
        return self._planes[0]

    @property
    def rival(self) -> Ints:
        """(plane,): the category that the response turns into on its other side."""
        return self._planes[1]

    @cached_property
    def person(self) -> Ints:
        """(plane,): whose response each is."""
        return self.design.responses.person[self.cells[self.cell]]

    @cached_property
    def _terms(self) -> Floats:
        """(1 + factor, 1 + axis, plane): the margins, which are bilinear."""
        contrasts, responses = self._planes[2].T, self.design.responses
        if responses.predictors is not None:
            offset = (
                np.zeros(len(responses.persons)) if responses.offset is None else responses.offset
            )
            return np.c_[offset, responses.predictors][self.person].T[None] * contrasts
        units = self.spec.unpack(np.eye(1 + self.dimension, self.dimension, -1))
        intercepts, slopes = self.spec.logit_rows(units)
        logits = np.concatenate([intercepts[None], np.moveaxis(slopes, -1, 0)])
        logits[:, 1:] -= logits[:, :1]
        return logits @ contrasts

    def points(self, draws: Parameters) -> Floats:
        """Return the item's (..., axis) parameters."""
        return self.spec.pack(draws.select([self.item]))

    def support(self) -> Floats:
        """Return the (2, axis) lower and upper bounds that the model puts on the parameters."""
        ends = np.tile([[-np.inf], [np.inf]], self.dimension)
        bounds = self.spec.bounds._replace(difficulties=None)._asdict()
        known = {name: np.moveaxis(x, -1, 0) for name, x in bounds.items() if x is not None}
        return self.spec.pack(self.spec.unpack(ends)._replace(**known)) if known else ends

    def at(self, points: Floats, abilities: Floats | None) -> tuple[Floats, Floats]:
        """Return (draw, plane, axis) inward normals and (draw, plane) margins at some points."""
        # Planes are the last axis in memory, so that NumPy's inner loops are long.
        values = np.tile(self._terms[0], (len(points), 1, 1))
        for factor in np.flatnonzero(self.spec.map.loads[0]):
            assert abilities is not None
            values += abilities[..., factor].take(self.person, 1)[:, None] * self._terms[1 + factor]
        return values[:, 1:].mT, values[:, 0] + (points[:, None] @ values[:, 1:])[:, 0]


def item_alone(spec: ModelSpec, item: int, possible: Bools | bool = True) -> ModelSpec:
    """Return the model of one item."""
    return replace(spec.select([item], possible), population=Population(spec.n_factors))


def item_rows(test: ModelSpec, item: ModelSpec, values: Parameters, metric: str) -> list[TableRows]:
    """Return the table of an `item_alone`, under the labels that its `test` has."""
    blocks = metric_rows(item, values, metric)
    if test.map.common_slope or not item.map.common_slope:
        return blocks
    # A slope that only some items share has a row for each of them.
    names, suffix = ("slope", "loading", "communality"), f"[{item.labels.items[0]}]"
    return [x._replace(labels=[x.name + suffix]) if x.name in names else x for x in blocks]


def item_planes(design: Design) -> list[ItemPlanes]:
    """Lay out every item."""
    order = np.argsort(design.responses.item, kind="stable")
    groups = np.split(order, np.cumsum(design.responses.counts.sum(axis=1))[:-1])
    return [ItemPlanes(design, item, cells) for item, cells in enumerate(groups)]
