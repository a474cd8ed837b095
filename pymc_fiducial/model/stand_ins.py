"""Finite values that stand for the infinite ones of unbounded items in a model's variables.

Infinity itself would turn PyMC's diagnostics into NaN, and so too any variable that items share,
such as their mean. These values lie far beyond any estimate and differ from draw to draw. Their
logits reproduce a constant item's responses.
"""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec

#: Sizes at which no ability outweighs an intercept, whose exponential is still a double.
_INTERCEPTS, _SLOPES = (300.0, 700.0), 50.0


def with_stand_ins(design: Design, draws: Parameters, rng: np.random.Generator) -> Parameters:
    """Add the unbounded items to draws, with any leading axes, of ``design.estimable``."""
    left_out, rows = design.unbounded, design.spec.map
    if not left_out.any():
        return draws
    spec, lead = design.spec.select(left_out), draws.slopes.shape[:-2]
    intercepts = np.empty((*lead, *rows.intercepts.shape))
    slopes = np.empty((*lead, *rows.slopes.shape))
    intercepts[..., ~left_out, :], slopes[..., ~left_out, :] = draws.intercepts, draws.slopes

    ends = np.array([-np.inf, np.inf]) if spec.bounds.slopes is None else spec.bounds.slopes
    lower, upper = np.moveaxis(ends.clip(-_SLOPES, _SLOPES), -1, 0)
    own = rng.uniform(lower, upper, (*lead, *spec.map.free.shape))
    own = np.where(spec.map.free, own, spec.map.fixed_slopes)
    if rows.common_slope:
        own[:] = draws.slopes[..., :1, :]
    slopes[..., left_out, :] = own

    # A constant item keeps to its category, and any other takes a new one in each draw.
    constant = design.constant[left_out]
    category = np.where(
        constant < 0, rng.integers(spec.possible.shape[1], size=own.shape[:-1]), constant
    )
    signs = np.where(np.arange(rows.intercepts.shape[1]) < category[..., None], 1.0, -1.0)
    far = np.sort(signs * rng.uniform(*_INTERCEPTS, signs.shape))[..., ::-1]
    intercepts[..., left_out, :] = np.where(spec.thresholds, _inside(spec, far, own), np.nan)
    return draws._replace(intercepts=intercepts, slopes=slopes)


def _inside(spec: ModelSpec, intercepts: Floats, slopes: Floats) -> Floats:
    """Move intercepts to just within the supports of the model's priors, keeping their order."""
    ends = np.array([-np.inf, np.inf]) if spec.bounds.intercepts is None else spec.bounds.intercepts
    lower, upper = np.moveaxis(ends, -1, 0)
    if spec.bounds.difficulties is not None:
        least, most = np.moveaxis(np.sort(-spec.bounds.difficulties * slopes[..., None]), -1, 0)
        lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    room = np.minimum(upper - lower, 10.0) / np.abs(intercepts)
    return np.clip(intercepts, lower + room, upper - room)
