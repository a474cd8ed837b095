"""Finite values that stand for the infinite ones of unbounded items in a model's variables.

Infinity itself would turn PyMC's diagnostics into NaN, and so too any variable that items share,
such as their mean. These values lie far beyond any estimate and differ from draw to draw. Their
logits reproduce a constant item's responses.
"""

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec

#: Sizes at which no ability outweighs an intercept, whose exponential is still a double.
FAR_INTERCEPTS, _SLOPES = (300.0, 700.0), 50.0
#: Sizes of the negative logits of guessing.
_GUESSES = (20.0, 30.0)


def with_stand_ins(design: Design, draws: Parameters, rng: np.random.Generator) -> Parameters:
    """Add the unbounded items to draws, with any leading axes, of ``design.estimable``."""
    left_out, rows = design.unbounded, design.spec.map
    if not left_out.any():
        return draws
    spec, lead = design.spec.select(left_out), draws.slopes.shape[:-2]
    whole = rows.fixed.split(np.tile(rows.fixed.join(), (*lead, 1)))
    for part, values in zip(whole, draws.rows, strict=True):
        if values.size:
            part[(slice(None),) * len(lead) + (~left_out,)] = values
    intercepts, slopes, guesses, by_category = whole

    ends = np.array([-np.inf, np.inf]) if spec.bounds.slopes is None else spec.bounds.slopes
    lower, upper = np.moveaxis(ends.clip(-_SLOPES, _SLOPES), -1, 0)
    own = rng.uniform(lower, upper, (*lead, *spec.map.free.shape))
    own = np.where(spec.map.free, own, spec.map.fixed_slopes)
    own = np.where(spec.map.tied, _shared(slopes, rows.tied, left_out, own), own)
    if by_category.size:
        free = spec.map.leading.category_slopes >= 0
        noise = rng.uniform(-_SLOPES, _SLOPES, (*lead, *free.shape))
        by_category[..., left_out, :, :] += noise * free
        last = spec.thresholds & (spec.thresholds[:, ::-1].cumsum(axis=1)[:, ::-1] == 1)
        nominal = spec.items_with("nominal")[:, None]
        own = np.where(nominal, np.sum(noise * free * last[..., None], axis=-2), own)
    rare = -rng.uniform(*_GUESSES, (*lead, *spec.map.fixed.guesses.shape))
    if spec.bounds.guesses is not None:
        rare = np.maximum(rare, spec.bounds.guesses[..., 0] - 1 / rare)
    rare = np.where(
        spec.map.ties.guesses, _shared(guesses, rows.ties.guesses, left_out, rare), rare
    )
    guesses[..., left_out, :] += rare * (spec.map.leading.guesses >= 0)
    slopes[..., left_out, :] = own

    # A constant item keeps to its category, and any other takes a new one in each draw.
    constant = design.constant[left_out]
    category = np.where(
        constant < 0, rng.integers(spec.possible.shape[1], size=own.shape[:-1]), constant
    )
    above = np.arange(1, spec.possible.shape[1]) - category[..., None]
    signs = np.where(spec.items_with("nominal")[:, None], above == 0, above <= 0) * 2.0 - 1
    far = signs * rng.uniform(*FAR_INTERCEPTS, signs.shape)
    far = np.where(spec.items_with("nominal")[:, None], far, np.sort(far)[..., ::-1])
    if (located := design.spec.located)[left_out].any():
        source = np.argmax(design.spec.items_with("shares_steps") & ~left_out)
        steps = intercepts[..., [source], :]
        location = far[..., [design.spec.thresholds[source].argmax()]]
        rated = location + steps - np.nanmean(steps, axis=-1, keepdims=True)
        far = np.where(located[left_out, None], rated, far)
    intercepts[..., left_out, :] = np.where(spec.thresholds, _inside(spec, far, own), np.nan)
    return draws.with_rows(whole)


def _shared(values: Floats, tied: Bools, left_out: Bools, otherwise: Floats) -> Floats:
    """Return, for each column of (..., item, column) values, that of the `tied` items."""
    kept = tied & ~left_out[:, None]
    found = values[..., None, kept.argmax(axis=0), np.arange(kept.shape[1])]
    return np.where(kept.any(axis=0), found, otherwise[..., :1, :])


def _inside(spec: ModelSpec, intercepts: Floats, slopes: Floats) -> Floats:
    """Move intercepts to just within the supports of the model's priors, keeping their order."""
    ends = np.array([-np.inf, np.inf]) if spec.bounds.intercepts is None else spec.bounds.intercepts
    lower, upper = np.moveaxis(ends, -1, 0)
    if spec.bounds.difficulties is not None:
        least, most = np.moveaxis(np.sort(-spec.bounds.difficulties * slopes[..., None]), -1, 0)
        lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    room = np.minimum(upper - lower, 10.0) / np.abs(intercepts)
    return np.clip(intercepts, lower + room, upper - room)
