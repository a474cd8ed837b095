"""Warm's weighted likelihood scores, which use no population.

With ``s`` the derivative of a response's log probability, the log weight is a quarter of
``log E[s^2]`` plus a quarter of the integral of ``E[s^3] / E[s^2]``, both summed over the answered
items. For binary logistic and partial credit items it is Jeffreys' prior.
"""

from collections.abc import Iterator

import numpy as np
from scipy import integrate, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.patterns import Patterns, in_batches
from pymc_fiducial.marginal.quadrature import Curves, log_joint, normalize, steepness
from pymc_fiducial.marginal.quantiles import grid_quantiles
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import format_logits
from pymc_fiducial.model.spec import ModelSpec

# Abilities are the hyperbolic sine of an even grid, in units of two standard deviations.
_WIDEST_STEP = 0.04
_REACH, _FINITE = 4.2, 3.4  # 67 and 30 standard deviations


def weighted_summaries(
    design: Design, draws: Parameters, centre: float, scale: float, levels: Floats
) -> Iterator[tuple[Ints, Floats]]:
    """Yield groups of persons, and their (person, 1, 2 + level) estimates, errors and limits.

    The estimate is the median of the maxima under `draws`, whose scatter joins its error. The
    limits are quantiles of the average weighted likelihood, and are infinite if that is flat.
    """
    spec = design.spec
    slopes = np.median(steepness(spec, spec.logit_rows(draws)[1]), axis=0)
    for persons, patterns in in_batches(design):
        most = scale**2 * patterns.largest_sum(slopes**2).item() / 4
        step = min(_WIDEST_STEP, 0.3 / np.sqrt(1 + most))
        axis = step * np.arange(-(_REACH // step), _REACH // step + 1)
        peaks, information, masses = _maximize(patterns, draws, centre + 2 * scale * np.sinh(axis))
        low, middle, high = np.quantile(axis[0] + step * peaks, [0.25, 0.5, 0.75], axis=0)
        places = np.c_[middle, grid_quantiles(axis, masses, levels)]
        values = centre + 2 * scale * np.sinh(places)
        values = np.where(abs(places) < _FINITE, values, np.copysign(np.inf, places))
        scatter = scale * (np.sinh(high) - np.sinh(low)) / special.ndtri(0.75)
        errors = np.sqrt(1 / np.median(information, axis=0) + scatter**2)
        unknown = np.isinf(values[:, 0])
        values[unknown, 0], errors[unknown] = np.nan, np.inf
        yield persons, np.insert(values, 1, errors, axis=1)[patterns.of_person, None]


def _maximize(
    patterns: Patterns, draws: Parameters, nodes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the maxima's (draw, pattern) places among the nodes and information, and masses."""
    spec, terms, widths = patterns.design.spec, patterns.terms, np.gradient(nodes)
    peaks, information = np.empty((2, len(draws.slopes), len(patterns)))
    masses, blocks = np.zeros((len(patterns), len(nodes))), []
    # Patterns of the same items share a weight.
    keys = np.random.default_rng(0).integers(2**40, size=spec.n_items)[terms.term_item]
    for block in patterns.blocks(len(nodes)):
        _, first, form = np.unique(block.counts @ keys, return_index=True, return_inverse=True)
        blocks.append((block, block.counts[first], np.resize(form, len(block.weights))))
    for k, draw in enumerate(draws.each()):
        intercepts, slopes = spec.logit_rows(draw)
        curves = Curves(slopes, nodes[:, None], terms.values(intercepts[:, None] + slopes * nodes))
        moments = _score_moments(spec, draw, nodes)[:, terms.term_item]
        for block, forms, form in blocks:
            second, third = forms @ moments[0] + 1e-200, forms @ moments[1]
            weights = np.log(second) + integrate.cumulative_trapezoid(
                third / second, nodes, initial=0
            )
            logs = log_joint(block, curves, np.empty((len(form), 0)), np.empty((0, len(nodes))))
            logs += (weights / 4)[form]
            # A parabola through the highest node and its neighbours places the maximum.
            top = logs.argmax(axis=1).clip(1, len(nodes) - 2)[:, None]
            left, middle, right = np.take_along_axis(logs, top + np.arange(-1, 2), axis=1).T
            shift = np.clip(
                (right - left) / np.maximum(4 * middle - 2 * (left + right), 1e-12), -1, 1
            )
            peaks[k, block.rows] = top[:, 0] + shift
            near = second[form, top[:, 0]], second[form, top[:, 0] + np.sign(shift).astype(int)]
            information[k, block.rows] = near[0] * (near[1] / near[0]) ** abs(shift)
            logs += np.log(widths)
            masses[block.rows] += normalize(logs)[0]
    return peaks, information, masses


def _score_moments(spec: ModelSpec, draw: Parameters, nodes: Floats) -> Floats:
    """Return the (2, item, node) second and third moments of ``s``."""
    result, slopes = np.zeros((2, spec.n_items, len(nodes))), spec.logit_rows(draw)[1][:, 0]
    for (family, items, _, own), logits in format_logits(spec, draw, nodes[:, None]):
        scores = np.sum(family.gradients(logits) * slopes[own][:, None], axis=1)
        squares = family.probabilities(logits) * scores**2
        result[:, items] = squares.sum(axis=0).T, np.sum(squares * scores, axis=0).T
    return result
