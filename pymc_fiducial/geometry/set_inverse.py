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
from pymc_fiducial.fits.item_draws import item_positions, positions
from pymc_fiducial.fits.metrics import row_layout
from pymc_fiducial.geometry.half_spaces import (
    Inequalities,
    box_sides,
    check_set_inverse,
    draw_inequalities,
    with_abilities,
)
from pymc_fiducial.geometry.item_planes import ItemPlanes, item_planes
from pymc_fiducial.geometry.polyhedra import diameter, go_round, intersect
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import name_unbounded
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.stand_ins import with_stand_ins

_ABILITY_SWEEPS = 100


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
        Each response's half-space, ``normals @ x >= offsets``. A middle category has two.
    persons : (plane,) array
        Whose response each is.
    above : (plane,) bool array
        Whether the response is above the plane's threshold; for a binary item, a 1.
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

    A fit does not store the logistic variates, so they are drawn from their law given the draw,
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
        Over the item's intercepts and free slopes, 8 at most. If items share a slope they also
        share a polytope, and this is its projection. A constant item has no draws: its set
        is unbounded, and ``point`` is any of the vertices.
    """
    return draw_set_inverse(read_fit(idata, model), item, chain, draw, random_seed)


def draw_set_inverse(
    fit: Fit, item: Hashable, chain: int, draw: int, random_seed: Any
) -> SetInverse:
    """Return the result of `set_inverse` for a fit that has been read."""
    design, layouts = fit.design.whole, item_planes(fit.design)
    position = 0 if item is None else positions([item], design.spec.labels.items, "item")[0]
    constant = item is not None and design.unbounded[position] and design.constant[position] >= 0
    layout = item_planes(design)[position] if constant else layouts[item_position(fit.design, item)]
    check_set_inverse(fit, layouts if design.spec.map.common_slope else [layout])
    _check_position("chain", chain, fit.draws.slopes.shape[0])
    _check_position("draw", draw, fit.draws.slopes.shape[1])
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
    shape = intersect(boxed.normals[0], boxed.offsets[0])
    on_box = bool(shape.facets[-1] >= planes.offsets.shape[1])
    whole = intersect(planes.normals[0], planes.offsets[0]) if on_box else shape
    steps = shape.vertices
    steps[np.linalg.norm(steps, axis=1).argmin()] = 0.0
    if layout.dimension == 2:
        steps = go_round(steps)
    responses = np.arange(len(layout.cell))
    normals = planes.normals[0, responses]
    return SetInverse(
        parameters=_axis_names(layout),
        point=points[0],
        vertices=points + steps,
        bounded=not len(whole.rays),
        diameter=np.inf if len(whole.rays) else diameter(steps),
        on_box=on_box,
        rays=shape.rays,
        normals=normals,
        offsets=planes.offsets[0, responses] + normals @ points[0],
        persons=np.fromiter(design.responses.persons, object, design.n_persons)[layout.person],
        above=layout.side == 0,
        facets=np.isin(responses, shape.facets),
    )


def _constant_item(
    fit: Fit, layout: ItemPlanes, given: Parameters, rng: np.random.Generator
) -> tuple[Floats, Inequalities]:
    """Draw a constant item's set, and return one of its vertices with the steps from there."""
    # So far out, no response truncates its logistic variate.
    far = with_stand_ins(layout.design, given, rng)
    odds, origin = layout.odds(far), layout.points(far)
    offsets = layout.draw_offsets(odds, np.zeros(odds.margins.shape, bool), rng)
    lower, upper = layout.support().T[:, None] - origin
    if fit.design.spec.map.common_slope:
        (other,) = draw_inequalities(fit, given, item_planes(fit.design), [0], rng)
        steps = other.corners()[..., -1]
        lower[:, -1], upper[:, -1] = steps.min(), steps.max()
    normals, offsets = Inequalities(odds.normals, offsets).within(lower, upper)
    if np.linalg.matrix_rank(normals[0]) < layout.dimension:
        raise ValueError(
            f"The set inverse of {name_unbounded(layout.design, [layout.item])} has no vertex, "
            "since it holds a whole line. pf.summary gives its limits."
        )
    vertex = rng.choice(intersect(normals[0], offsets[0]).vertices)
    return origin + vertex, Inequalities(normals, offsets - normals @ vertex)


def item_position(design: Design, item: Hashable) -> int:
    """Find one item by its name."""
    if item is None and design.responses.predictors is not None:
        return 0
    return item_positions(design, [] if item is None else [item])[0]


def _check_position(name: str, value: int, size: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not -size <= value < size:
        raise ValueError(f"`{name}` must be a whole number from 0 to {size - 1}; got {value!r}.")


def _axis_names(layout: ItemPlanes) -> tuple[str, ...]:
    return tuple(
        label
        for rows in row_layout(layout.design.spec, "slope-intercept")
        for label, about_item in zip(rows.labels, rows.items[:, layout.item], strict=True)
        if about_item and rows.name != "correlation"
    )
