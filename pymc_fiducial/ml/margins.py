"""The first- and second-order margins of a test, with their covariance and derivatives.

The margins are each item's shares of its categories above the lowest, then the mean products of
the responses to pairs of items. Responses count by their positions on the scale.
"""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.imputation import N_SETS, Imputed, population_nodes
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities, format_logits

_NODES_AT_ONCE = 1024


class Moments(NamedTuple):
    """One person's contribution to the margins. Coefficients are as in `coefficients`."""

    mean: Floats  #: (margin,)
    jacobian: Floats  #: (margin, coefficient)
    covariance: Floats  #: (margin, margin)


def coefficients(parameters: Parameters) -> Floats:
    """List each item's intercepts and then its slopes along the last axis, with 0 for NaN."""
    table = np.concatenate([np.nan_to_num(parameters.intercepts), parameters.slopes], axis=-1)
    return table.reshape(*table.shape[:-2], -1)


def expected_margins(design: Design, parameters: Parameters, pairs: Ints, rates: Floats) -> Moments:
    """Integrate the margins over the population.

    `rates` is (item, item): the share of persons who answered both. Below one, the covariance is
    that of `contributions` if abilities were known and responses lost independently.
    """
    spec, (nodes, weights) = design.spec, population_nodes(design, parameters)
    scale = np.arange(spec.possible.shape[1])
    chances = category_probabilities(spec, parameters, nodes)
    means = chances @ scale
    share_item, share_category = np.nonzero(np.pad(spec.thresholds, ((0, 0), (1, 0))))
    n_shares, size = len(share_item), len(share_item) + pairs.shape[1]

    mean, covariance = np.zeros(size), np.zeros((size, size))
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        some = slice(start, start + _NODES_AT_ONCE)
        products = means[some, pairs[0]] * means[some, pairs[1]]
        given = np.hstack([chances[some, share_item, share_category], products])
        mean += weights[some] @ given
        given *= np.sqrt(weights[some, None])
        covariance += given.T @ given
    covariance -= np.outer(mean, mean)

    # Given the abilities items are independent, so what varies then belongs to one item or pair.
    variances = chances @ scale**2 - means**2
    diagonal = np.arange(n_shares, size)
    covariance[diagonal, diagonal] += ((variances.T * weights) @ variances)[*pairs] / rates[*pairs]
    jacobian = np.zeros((size, spec.n_items, len(scale) - 1 + spec.n_factors))
    for j in range(spec.n_items):
        shares, (side, pair) = np.flatnonzero(share_item == j), np.nonzero(pairs == j)
        rows, others = np.r_[shares, n_shares + pair], means[:, pairs[1 - side, pair]]
        ((form, logits),) = format_logits(spec.select([j]), parameters.select([j]), nodes)
        columns = np.r_[form.thresholds[:, 0], len(scale) - 1 + np.arange(spec.n_factors)]
        for c, scores in zip(
            form.categories[:, 0], form.family.gradients(logits[..., 0]), strict=True
        ):
            own = (share_category[shares] == c) - chances[:, j, share_category[shares]]
            deviations = np.hstack([own, (c - means[:, j, None]) * others])
            weighted = deviations.T * (weights * chances[:, j, c])
            covariance[np.ix_(rows, rows)] += weighted @ deviations / rates[j, j]
            by_slope = scores.sum(axis=0)[:, None] * nodes
            jacobian[rows[:, None], j, columns] += weighted @ np.hstack([scores.T, by_slope])
    return Moments(mean, jacobian.reshape(size, -1), covariance)


def contributions(imputed: Imputed, pairs: Ints, rates: Floats) -> Floats:
    """Return (person, margin) values, which for complete responses are the observed ones.

    Each is the model's value at the person's abilities, plus the residuals of the responses that
    were given, which stand in for the missing ones by the inverse of their response rates.
    """
    spec, responses, own = imputed.design.spec, imputed.design.responses, np.diag(rates)
    chosen = np.zeros((imputed.design.n_persons, *spec.possible.shape))
    np.add.at(chosen, (responses.person, responses.item, responses.category), 1.0)
    scale = np.arange(chosen.shape[-1])
    chances = category_probabilities(spec, imputed.parameters, imputed.abilities)
    means, average = np.moveaxis(chances @ scale, 0, 1), chances.mean(axis=0)
    given = chosen.sum(axis=-1, keepdims=True)
    shares = average + (chosen - given * average) / own[:, None]
    residuals = (chosen @ scale)[:, None] - given.mT * means
    filled = means + residuals / own
    extra = 1 / rates[*pairs] - 1 / own[pairs].prod(axis=0)
    products = (filled.mT @ filled)[:, *pairs] + extra * (residuals.mT @ residuals)[:, *pairs]
    return np.hstack([shares[..., 1:][:, spec.thresholds], products / N_SETS])
