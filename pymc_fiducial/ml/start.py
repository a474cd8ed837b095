"""Rough estimates, from which the search for a maximum starts."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds, standard_scores
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Rows
from pymc_fiducial.samplers.start import squeeze

_GUESS = 0.15
_FEW_PERSONS = 10  # a group of this size is drawn halfway to the whole sample


def rough_estimates(
    design: Design, loadings: Floats, slope_limits: Floats
) -> tuple[Rows, Floats, Floats]:
    """Return the items' rows, and (group, factor) means and scales, from (item, factor) loadings.

    Estimates for all persons together are moved to the scale of the reference, or of a bank.
    """
    spec, fixed = design.spec, design.spec.map.fixed
    graded = spec.link_scales * loadings / np.sqrt(1 - np.sum(loadings**2, axis=1, keepdims=True))
    slopes, by_category = _multinomial_slopes(design, graded)
    means, scales = _group_moments(design, loadings)
    if spec.population.reference is None:
        known = np.abs(fixed.slopes)
        spread = np.ones(design.n_factors)
        np.divide(np.sum(known != 0, axis=0), known.sum(axis=0), spread, where=known.any(axis=0))
        spread *= np.where(np.sum(fixed.slopes * slopes, axis=0) < 0, -1, 1)
    else:
        spread = 1 / scales[spec.population.reference]
    slopes = np.where(spec.map.free, squeeze(slopes / spread, slope_limits), fixed.slopes)
    each, right = by_category[..., None] * slopes[:, None], normal_thresholds(design.responses)
    guesses = special.logit(np.minimum(special.ndtr(right[:, :1]) / 2, _GUESS))
    guesses = np.where(spec.map.leading.guesses >= 0, guesses, fixed.guesses)
    intercepts = _intercepts(design, slopes * spread, guesses)
    if spec.population.reference is None:
        given = spec.thresholds & ~spec.map.free_intercepts
        given &= design.responses.counts.any(axis=1, keepdims=True)
        gaps = (intercepts - fixed.intercepts)[given]
        centre = np.linalg.lstsq(each[given], gaps)[0]
    else:
        centre = -spread * means[spec.population.reference]
    rows = Rows(intercepts - each @ centre, slopes, guesses, each[:, : fixed[-1].shape[1]])
    return rows, centre + spread * means, np.abs(spread) * scales


def _intercepts(design: Design, slopes: Floats, guesses: Floats) -> Floats:
    """Return (item, threshold) intercepts that suit the categories' counts."""
    spec, counts = design.spec, design.responses.counts + 0.5
    quantiles = normal_thresholds(design.responses)
    if guesses.size:
        luck = special.expit(np.nan_to_num(guesses, nan=-np.inf))
        shares = special.ndtr(quantiles)
        quantiles = special.ndtri(np.maximum((shares - luck) / (1 - luck), shares / 4))
    widths = np.hypot(spec.link_scales, np.linalg.norm(slopes, axis=1, keepdims=True))
    intercepts = quantiles * widths
    for form in spec.formats:
        if (weights := form.family.log_odds(len(form.categories))) is not None and len(weights) > 2:
            logs = np.log(counts[form.items, form.categories])
            odds = logs[1:] - logs[0]
            intercepts[form.items, form.thresholds] = np.linalg.solve(weights[1:], odds)
    return intercepts


def _multinomial_slopes(design: Design, slopes: Floats) -> tuple[Floats, Floats]:
    """Adapt a graded item's slopes to its family, and give each threshold its multiple of them."""
    spec = design.spec
    multiples, nominal = np.ones(spec.thresholds.shape), spec.items_with("nominal")
    ordered = nominal | spec.items_with("descending")
    slopes = slopes / np.where(ordered, 1, spec.thresholds.sum(axis=1).clip(1) ** 0.6)[:, None]
    if spec.contrasts is None:
        return slopes, multiples
    values = design.points / np.vecdot(design.points, spec.contrasts).clip(1e-9)[:, None]
    items, last = np.arange(spec.n_items), -1 - spec.possible[:, ::-1].argmax(axis=1)
    values -= values[items, spec.possible.argmax(axis=1), None]
    top = np.copysign(np.abs(values[items, last, None]).clip(0.01), values[items, last, None])
    multiples[nominal] = (values[:, 1:] / top)[nominal]
    return np.where(nominal[:, None], slopes * top, slopes), multiples


def _group_moments(design: Design, loadings: Floats) -> tuple[Floats, Floats]:
    """Return (group, factor) means and scales, in the units of all persons together."""
    responses, shape = design.responses, (design.spec.population.n_groups, design.n_factors)
    means, scales = np.zeros(shape), np.ones(shape)
    if shape[0] == 1:
        return means, scales

    def by_person(values: Floats) -> Floats:
        return np.bincount(responses.person, values, design.n_persons)

    def by_group(values: Floats) -> Floats:
        return np.bincount(responses.groups, values, shape[0])

    scores = standard_scores(responses, design.points)
    sizes = by_group(1.0 * (responses.answered > 0))
    trust = sizes / (sizes + _FEW_PERSONS)
    usable = design.spec.item_groups(-1) < 0
    for factor, column in enumerate(0.8 * loadings.T * usable):
        weights = column[responses.item]
        strength = by_person(weights**2)
        means[:, factor] = trust * by_group(by_person(weights * scores)) / (by_group(strength) + 1)
        # Products of two different responses of a person show the variance without the noise.
        rest = weights * (scores - weights * means[responses.groups, factor][responses.person])
        products = by_group(by_person(rest) ** 2 - by_person(rest**2)) + 1
        ratios = products / (by_group(strength**2 - by_person(weights**4)) + 1)
        scales[:, factor] = ratios.clip(0.25, 4) ** (trust / 2)
    return means, scales
