"""Linking two calibrations of the same items through their anchors, and testing each item.

Slopes have heavy tails, so items are compared in **coordinates** that are bounded and nearly
normal. Over the focal population, each category has a share ``p`` and a mean ability ``m``. Its
coordinates are ``2 √p`` and ``m √p``, whose variances are near one over the number of responses.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.linking.anchors import draw_anchors, majority
from pymc_fiducial.linking.calibration import NODES, Calibration, placed, stepped
from pymc_fiducial.linking.significance import gap_p_values

#: With fewer items, no majority can outvote one.
FEWEST_TO_SEARCH = 3
#: With a larger share of items that differ, some other set of anchors is about as believable.
_MOST_DIFFERING = 0.43
_CLEAR = 0.01  # the level at which an item counts toward that share
_PILOT_DRAWS, _MOST_STEPS, _DIFFERENCE = 16, 25, 1e-4
_WIDEST = 3.0  # the log scale's distance from its rough value, where the data do not bound it


class Comparison(NamedTuple):
    """What two calibrations say of each other."""

    link: Floats  #: (draw, 2): the focal population on the reference's scale, with any leeway
    anchors: Bools  #: (draw, item)
    p_values: Floats  #: (item,)
    trusted: bool  #: whether a search found one clear majority of items that agree


def compare_calibrations(
    focal: Calibration,
    reference: Calibration,
    usable: Bools,
    search: bool,
    rng: np.random.Generator,
) -> Comparison:
    """Link through the `usable` items, or `search` for anchors among them, and test all items.

    The focal population is standard normal on its own scale.
    """
    sizes = 1 / (1 / focal.answered + 1 / reference.answered)
    shared = focal.possible & reference.possible
    own_moments = focal.moments(NODES)
    # A bank has no draws. If it says how many responses it rests on, the focal's stand in.
    excess = np.sqrt(1 + reference.spec.given * focal.answered / reference.answered)
    own = _widened(_coordinates(own_moments, shared), excess[:, None])
    rough, weights = _rough_link(focal, reference, usable), sizes * usable
    centre, gradients = _centre(own.mean(axis=0), reference, shared, weights, rough)
    information = (sizes[:, None, None] * gradients.mT) @ gradients + 1e-12 * np.eye(2)
    link = np.tile(centre, (len(focal), 1))
    # A slope that items share tells the scale by itself.
    tied = np.flatnonzero(focal.spec.map.tied[:, 0] & usable)[:1]
    for item in tied:
        ratios = np.abs(focal.draws.slopes[:, item, 0] / reference.draws.slopes[:, item, 0])
        link[:, 1] = np.log(ratios).clip(rough[1] - _WIDEST, rough[1] + _WIDEST)

    def residuals(link: Floats) -> tuple[Floats, Floats, Floats]:
        moments = reference.moments(placed(link))
        gaps = own - _coordinates(moments, shared)
        return moments, gaps, sizes[:, None] * np.einsum("dic,icl->dil", gaps, gradients)

    moments, gaps, pulls = residuals(link)
    anchors, trusted = np.tile(usable, (len(focal), 1)), True
    leeway: Floats = np.zeros(link.shape)
    if search:
        found = _search(pulls[:, usable], information[usable], len(tied), rng)
        anchors[:, usable], leeway, trusted = found
    n_free = 2 - len(tied)
    inverse = np.linalg.inv(np.tensordot(anchors, information[:, :n_free, :n_free], 1))
    for _ in range(_MOST_STEPS // 4):
        step = np.matvec(inverse, np.einsum("di,dil->dl", anchors, pulls[..., :n_free]))
        if (np.abs(step).mean(axis=0) < 0.01 * link[:, :n_free].std(axis=0)).all():
            break
        link = stepped(link, np.pad(step, ((0, 0), (0, len(tied)))))
        link[:, 1] = link[:, 1].clip(rough[1] - _WIDEST, rough[1] + _WIDEST)
        moments, gaps, pulls = residuals(link)

    levels = _widened(_levels(own_moments, focal, reference), excess)
    levels -= _levels(moments, focal, reference)
    roots, fewest = np.sqrt(sizes), np.minimum(focal.answered, reference.answered)
    freedom = _freedom(focal, reference)
    p_values = gap_p_values(levels * roots, gaps * roots[:, None], freedom, fewest)
    few = not search or np.mean(p_values[usable] < _CLEAR) <= _MOST_DIFFERING
    return Comparison(stepped(link, leeway), anchors, p_values, bool(trusted and few))


def _coordinates(moments: Floats, shared: Bools) -> Floats:
    """Return (draw, item, coordinate) values, which are zero unless both have the category."""
    roots = np.sqrt(moments[:, 0] + 1e-12)
    return np.concatenate([2 * roots * shared, moments[:, 1] / roots * shared], axis=-1)


def _levels(moments: Floats, focal: Calibration, reference: Calibration) -> Floats:
    """Return (draw, item) mean scores as angles, whose variance does not depend on the mean."""
    points = reference.points()
    highest = np.max(points * (focal.possible | reference.possible), axis=1)
    return 2 * np.arcsin(np.sqrt(np.clip(np.vecdot(moments[:, 0], points) / highest, 0, 1)))


def _freedom(focal: Calibration, reference: Calibration) -> Ints:
    """Count the ways in which each item can differ."""
    n_shared = np.sum(focal.possible & reference.possible, axis=1)
    most = np.where(focal.spec.items_with("nominal"), 2 * n_shared - 2, n_shared)
    return np.where(
        focal.constant | reference.constant, 1, focal.spec.map.n_own.clip(1, most.clip(1))
    )


def _widened(draws: Floats, factor: Floats) -> Floats:
    return draws + (factor - 1) * (draws - draws.mean(axis=0))


def _rough_link(focal: Calibration, reference: Calibration, usable: Bools) -> Floats:
    """Match the items' typical logits, so that the scales may be in any units."""

    def typical(side: Calibration) -> Floats:
        item, rows = side.spec.logit_item, side.spec.logit_rows(_pilot(side).draws)
        sums = [np.bincount(item, np.median(x, axis=0).ravel()) for x in rows]
        return (sums / np.bincount(item))[:, usable]

    (own_intercepts, own_slopes), (intercepts, slopes) = typical(focal), typical(reference)
    mean = slopes @ (own_intercepts - intercepts) / (slopes @ slopes)
    return np.array([mean, np.log(np.abs(own_slopes).sum() / np.abs(slopes).sum())])


def _pilot(side: Calibration) -> Calibration:
    return side.take(np.arange(_PILOT_DRAWS) * len(side) // _PILOT_DRAWS)


def _centre(
    own: Floats, reference: Calibration, shared: Bools, weights: Floats, rough: Floats
) -> tuple[Floats, Floats]:
    """Return the one link with the least absolute gaps, and the (item, coordinate, 2) gradients."""
    few, link = _pilot(reference).take(np.tile(np.arange(_PILOT_DRAWS), 3)), rough
    for _ in range(_MOST_STEPS):
        units = np.exp(link[1] * np.array([1, 0]))
        trials = np.repeat(link + _DIFFERENCE * units * np.eye(3, 2, -1), _PILOT_DRAWS, axis=0)
        values = _coordinates(few.moments(placed(trials)), shared)
        values = values.reshape(3, _PILOT_DRAWS, *own.shape).mean(axis=1)
        gradients = np.moveaxis(values[1:] - values[0], 0, -1) / (_DIFFERENCE * units)
        gaps = own - values[0]
        roots = np.sqrt(weights / np.sqrt(1 + weights * np.vecdot(gaps, gaps)))[:, None]
        columns = (roots[..., None] * gradients).reshape(-1, 2)
        step = np.linalg.lstsq(columns, (roots * gaps).ravel())[0]
        if np.abs(step / units).max() < 0.005 or abs(link[1] - rough[1]) > 1:
            break
        link = stepped(link, step)
    return link, gradients


def _search(
    pulls: Floats, information: Floats, known_scale: int, rng: np.random.Generator
) -> tuple[Bools, Floats, bool]:
    """Draw anchors and (draw, 2) leeway for the scale and then the mean; say if they are trusted.

    An item alone would move the link by the inverse of its `information` times its `pulls`.
    """
    (on_mean, across), (_, on_scale) = information.transpose(1, 2, 0)
    means, leaning = pulls[..., 0] / on_mean, across / on_mean
    steady, squares, torn = np.ones(means.shape, bool), np.zeros(means.shape), False
    stretch: Floats = np.zeros(len(means))
    if not known_scale:
        weights = np.maximum(on_scale - leaning * across, 1e-9 * on_scale)
        scales = (pulls[..., 1] - leaning * pulls[..., 0]) / weights
        steady, squares, stretch, torn = draw_anchors(scales, weights, rng)
        means = means - leaning * ((steady * scales) @ weights / (steady @ weights))[:, None]
    level = draw_anchors(means, on_mean, rng)
    squares = squares + level.squares
    far = np.mean(squares > special.chdtri(2 - known_scale, _CLEAR))
    leeway = np.c_[level.leeway - stretch * across.sum() / on_mean.sum(), stretch]
    trusted = not (torn or level.torn or far > _MOST_DIFFERING)
    return majority(level.marks & steady, squares), leeway, trusted
