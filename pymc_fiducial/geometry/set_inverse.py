"""One item's polytope behind one draw."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.item_draws import item_positions, named_items
from pymc_fiducial.fits.table_rows import stacked
from pymc_fiducial.geometry.half_spaces import box_sides, covered, draw_inequalities, with_abilities
from pymc_fiducial.geometry.inequalities import Inequalities
from pymc_fiducial.geometry.item_planes import ItemPlanes, item_planes, item_rows
from pymc_fiducial.geometry.polyhedra import diameter, go_round, intersect
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import name_unbounded
from pymc_fiducial.model.parameters import Parameters

_ABILITY_SWEEPS = 100
_SURE = 100.0  # a margin at which no response truncates its noise


@dataclass(frozen=True, eq=False)
class SetInverse:
    """The values of an item's parameters that reproduce its responses, in one fiducial draw.

    Attributes
    ----------
    parameters : tuple of str
        The name of each axis, as `summary` labels it.
    point : (axis,) array
        The draw, which is one of the vertices.
    vertices : (vertex, axis) array
        In two dimensions they go round the polygon.
    bounded : bool
        Whether the responses and the model's supports confine the set, without any box.
    diameter : float
        The greatest distance between two vertices; infinite if the set is not bounded.
    on_box : bool
        Whether the polytope sampler's box cuts the set, and so supplies some of the vertices.
    rays : (ray, axis) array
        Unit directions in which the set has no end. The box leaves none.
    normals, offsets : (plane, axis) and (plane,) arrays
        Each response's half-space, ``normals @ x >= offsets``. A graded item's middle category has
        two, and a partial credit or nominal response has one for each other category.
    persons : (plane,) array
        Whose response each is.
    rivals : (plane,) array
        The category that the response is set against.
    above : (plane,) bool array
        Whether the response is above that category; for a binary item, a 1.
    facets : (plane,) bool array
        Which planes touch the set. The others could be left out.
    """

    parameters: tuple[str, ...]
    point: Floats
    vertices: Floats
    bounded: bool
    diameter: float
    on_box: bool
    rays: Floats = field(repr=False)
    normals: Floats = field(repr=False)
    offsets: Floats = field(repr=False)
    persons: np.ndarray = field(repr=False)
    rivals: np.ndarray = field(repr=False)
    above: Bools = field(repr=False)
    facets: Bools = field(repr=False)


def set_inverse(
    idata: xr.DataTree,
    item: Hashable = None,
    *,
    chain: int = 0,
    draw: int = 0,
    random_seed: Any = None,
    model: pm.Model | None = None,
) -> SetInverse:
    """Draw an item's polytope given one fiducial draw, which is one of its vertices.

    A fit does not store the responses' noise, so that is drawn from its law given the draw,
    and so are the abilities if the fit has none. Each seed thus gives another polytope.

    Parameters
    ----------
    idata : DataTree
        A fit by either fiducial sampler, or the result of `rotate`.
    item : hashable
        The item's name. Leave it out for a logistic regression.
    chain, draw : int
        The draw's position. Negative numbers count from the end.
    random_seed : int or numpy.random.Generator, optional
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.

    Returns
    -------
    SetInverse
        Over the item's intercepts and free slopes, 8 at most. Items that share a slope or steps
        also share a polytope, and this is its projection, with ``point`` among its vertices even
        if it lies on a side. Groups and covariates are held at the draw. A constant item has no
        draws: its set is unbounded, and ``point`` is any of the vertices. A 3PL item is refused.
    """
    return draw_set_inverse(read_fit(idata, model), item, chain, draw, random_seed)


def draw_set_inverse(
    fit: Fit, item: Hashable, chain: int, draw: int, random_seed: Any
) -> SetInverse:
    """Return the result of `set_inverse` for a fit that has been read."""
    design, layouts = fit.design.whole, item_planes(fit.design)
    position, *others = [0] if item is None else named_items(design, [item])
    constant = (
        item is not None
        and not others
        and design.unbounded[position]
        and design.constant[position] >= 0
    )
    layout = item_planes(design)[position] if constant else layouts[item_position(fit.design, item)]
    covered(fit, [layout], layouts)
    _check_position("chain", chain, fit.shape[0])
    _check_position("draw", draw, fit.shape[1])
    rng = np.random.default_rng(random_seed)
    given = fit.draws.apply(lambda values: values[chain, draw][None])
    given = with_abilities(fit, given, rng, _ABILITY_SWEEPS)
    if constant:
        points, planes = _constant_item(fit, layout, given, rng)
        sides = np.full(layout.dimension, np.inf)
    else:
        (planes,) = draw_inequalities(fit, given, layouts, [layout.item], rng)
        points, sides = layout.points(given), box_sides(fit, layout)

    boxed = planes.within(-sides - points, sides - points)
    names, (point,), matrix = reported_axes(layout, points)
    normals = boxed.normals[0] @ np.linalg.inv(matrix).T
    shape, unboxed = intersect(normals, boxed.offsets[0]), planes.offsets.shape[1]
    on_box = bool(shape.facets[-1] >= unboxed)
    whole = intersect(normals[:unboxed], planes.offsets[0]) if on_box else shape
    lengths = np.linalg.norm(shape.vertices, axis=1)
    corners = shape.vertices[lengths > 1e-7 * np.median(lengths) + 1e-13]
    steps = np.vstack([np.zeros(layout.dimension), corners])
    if layout.dimension == 2:
        steps = go_round(steps)
    responses, data = np.arange(len(layout.cell)), design.responses
    return SetInverse(
        parameters=names,
        point=point,
        vertices=point + steps,
        bounded=not len(whole.rays),
        diameter=np.inf if len(whole.rays) else diameter(steps),
        on_box=on_box,
        rays=shape.rays,
        normals=normals[responses],
        offsets=planes.offsets[0, responses] + normals[responses] @ point,
        persons=np.fromiter(data.persons, object, design.n_persons)[layout.person],
        rivals=np.fromiter(data.categories, object)[layout.rival],
        above=layout.design.responses.category[layout.cells[layout.cell]] > layout.rival,
        facets=np.isin(responses, shape.facets),
    )


def reported_axes(layout: ItemPlanes, points: Floats) -> tuple[tuple[str, ...], Floats, Floats]:
    """Return the table's rows that span an item's axes, their values, and (axis, row) weights."""
    q = layout.dimension
    vectors = np.vstack([np.eye(1 + q, q, -1), points])
    at_vectors = layout.spec.unpack(vectors)
    labels, values = stacked(
        item_rows(layout.design.spec, layout.spec, at_vectors, "slope-intercept")
    )
    matrix = values[1 : 1 + q] - values[0]
    ranks = [np.linalg.matrix_rank(matrix[:, : k + 1]) for k in range(len(labels))]
    rows = np.flatnonzero(np.diff(ranks, prepend=0))
    if len(rows) < q:
        raise ValueError(
            f"Item {layout.spec.labels.items[0]!r} rests on more parameters than it has intercepts "
            "and slopes, so it has no axes. pf.summary(conservative=True) covers it."
        )
    return tuple(labels[k] for k in rows), values[1 + q :, rows], matrix[:, rows]


def _constant_item(
    fit: Fit, layout: ItemPlanes, given: Parameters, rng: np.random.Generator
) -> tuple[Floats, Inequalities]:
    """Draw a constant item's set, and return one of its vertices with the steps from there."""
    name, (lower, upper) = name_unbounded(layout.design, [layout.item]), layout.support()[:, None]
    if len(layout.ties):
        tied = np.flatnonzero(fit.design.spec.map.tied.any(axis=1))
        if not (len(tied) and len(layout.ties) == 1 and layout.spec.map.common_slope):
            raise ValueError(
                f"The set inverse does not cover {name}, which shares more than a slope. "
                "pf.summary gives its limits."
            )
        (other,) = draw_inequalities(fit, given, item_planes(fit.design), tied[:1], rng)
        slopes = given.slopes[0, tied[0], 0] + other.corners()[..., -1]
        lower[:, -1], upper[:, -1] = slopes.min(), slopes.max()
    origin = np.clip(0.0, lower, upper)
    normals, margins = layout.at(origin, given.abilities)
    faces = layout.faces(np.full_like(margins, _SURE), layout.cell)
    noise = _SURE - faces.slacks(np.zeros(margins.shape, bool), rng)
    normals, offsets = Inequalities(normals, noise - margins).within(lower - origin, upper - origin)
    if np.linalg.matrix_rank(normals[0]) < layout.dimension:
        raise ValueError(
            f"The set inverse of {name} has no vertex, since it holds a whole line. "
            "pf.summary gives its limits."
        )
    vertex = rng.choice(intersect(normals[0], offsets[0]).vertices)
    return origin + vertex, Inequalities(normals, offsets - normals @ vertex)


def item_position(design: Design, item: Hashable) -> int:
    """Find one item by its name."""
    if item is None and design.responses.predictors is not None:
        return 0
    found = item_positions(design, [] if item is None else [item])
    if len(found) > 1:
        names = listing([design.spec.labels.items[j] for j in found])
        raise ValueError(f"Item {item!r} differs by group. Choose among {names}.")
    return found[0]


def _check_position(name: str, value: int, size: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not -size <= value < size:
        raise ValueError(f"`{name}` must be a whole number from 0 to {size - 1}; got {value!r}.")
