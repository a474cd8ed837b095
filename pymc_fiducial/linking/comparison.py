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

#: With fewer items, no majority can outvote one.
FEWEST_TO_SEARCH = 3
#: With a larger share of items that differ, some other set of anchors is about as believable.
_MOST_DIFFERING = 0.43
_CLEAR = 0.01  # the level at which an item counts toward that share
_PILOT_DRAWS, _MOST_STEPS, _DIFFERENCE = 16, 25, 1e-4
_WIDEST = 3.0  # the log scale's distance from its rough value, where the data do not bound it
_LEAST_ERROR = 0.05  # in nominal errors; what is left of a lone anchor's is rounding


class Comparison(NamedTuple):
    """What two calibrations say of each other."""

    link: Floats  #: (draw, 2): the focal population on the reference's scale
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
    anchors, leeway, trusted = np.tile(usable, (len(focal), 1)), np.zeros(link.shape), True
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

    points = reference.points()
    highest = np.max(points * (focal.possible | reference.possible), axis=1)
    own_level, level = (
        2 * np.arcsin(np.sqrt(np.clip(np.vecdot(x[:, 0], points) / highest, 0, 1)))
        for x in (own_moments, moments)
    )
    levels = _widened(own_level, excess) - level
    n_shared, nominal = shared.sum(axis=1), focal.spec.items_with("nominal")
    freedom = np.minimum(focal.spec.map.n_own, np.where(nominal, 2 * n_shared - 2, n_shared))
    freedom = np.where(focal.constant | reference.constant, 1, freedom.clip(1))
    roots, fewest = np.sqrt(sizes), np.minimum(focal.answered, reference.answered)
    p_values = _p_values(levels * roots, gaps * roots[:, None], freedom, fewest)
    few = not search or np.mean(p_values[usable] < _CLEAR) <= _MOST_DIFFERING
    return Comparison(stepped(link, leeway), anchors, p_values, bool(trusted and few))


def holm(p_values: Floats) -> Floats:
    """Adjust p-values for their number, by Holm's method. NaN is no test."""
    order, count = np.argsort(p_values), np.isfinite(p_values).sum()
    adjusted = np.maximum.accumulate(p_values[order] * (count - np.arange(len(order))))
    return np.minimum(adjusted, 1)[order.argsort()]


def _coordinates(moments: Floats, shared: Bools) -> Floats:
    """Return (draw, item, coordinate) values, which are zero unless both have the category."""
    roots = np.sqrt(moments[:, 0] + 1e-12)
    return np.concatenate([2 * roots * shared, moments[:, 1] / roots * shared], axis=-1)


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
    stretch = np.zeros(len(means))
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


def _p_values(levels: Floats, gaps: Floats, freedom: Ints, answered: Floats) -> Floats:
    """Test each item's (draw, item) gap in level and its (draw, item, coordinate) gaps together.

    The first test has the most power against uniform DIF, and the second finds any other. Its
    variances rest on the responses of the smaller group, so it takes an F law.
    """
    mean = gaps.mean(axis=0)
    deviations = (gaps - mean).transpose(1, 0, 2)
    variances, axes = np.linalg.eigh(deviations.mT @ deviations / len(gaps))
    kept = np.arange(mean.shape[1], 0, -1) <= freedom[:, None]
    direction = np.matvec(axes, kept * np.vecmat(mean, axes) / (variances + _LEAST_ERROR**2))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
    signed = special.chdtrc(1, _normal_scores(levels) ** 2)
    squares = _normal_scores(np.vecdot(gaps, direction)) ** 2
    overall = special.fdtrc(freedom, np.maximum(answered - freedom, 1), squares / freedom)
    # The chance of so small a p-value in either test, the first being one axis of the second.
    least = np.minimum(signed, overall).clip(1e-300)[:, None]
    reach, others = np.sqrt(special.chdtri(1, least)), freedom.clip(2)[:, None] - 1
    scores = reach * (np.arange(32) + 0.5) / 32
    beyond = special.chdtrc(others, special.chdtri(others + 1, least) - scores**2)
    second = np.sqrt(2 / np.pi) * np.mean(reach * np.exp(-(scores**2) / 2) * beyond, axis=1)
    return np.where(freedom > 1, np.minimum(least[:, 0] + second, 1), signed)


def _normal_scores(values: Floats) -> Floats:
    """Return how far zero lies in the tail of each column's draws, as a normal deviate.

    Beyond the draws the tail is continued as a normal one, which matches their outer tenth.
    """
    middle, count = np.median(values, axis=0), -(-len(values) // 10)
    values = values * np.sign(middle)
    outer = np.partition(values, count - 1, axis=0)[:count].mean(axis=0)
    scales = np.maximum((np.abs(middle) - outer) / 1.755, _LEAST_ERROR)
    # Doubt about the anchors can leave a second, small mode on the other side of zero.
    across = np.maximum(np.sum(values <= 0, axis=0) - 4, 0) / len(values)
    return np.minimum(np.abs(middle) / scales, -special.ndtri(np.minimum(across, 0.5)))
