"""The generator of the exact cases: rejection sampling from the definition of the set inverse.

    cd tests && python -m helpers.rejection CASE [EFFECTIVE_DRAWS]

Given abilities and noise, each response confines the parameters by some faces. The Lemma 1 law
counts every vertex of the resulting polytopes once; the uniform-vertex law counts every polytope
once, inside a box. No density enters, and no code of the samplers. A family adds a function like
`cumulative_logit` to `FAMILIES`, and a case names it under "family".
"""

import itertools
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import stats

from helpers.exact_cases import CASES, MAX_SLOPE, PROBABILITIES, quantity

#: Blocks are independent given the abilities, so each gets this many tries of its own noise.
TRIES = 12


class Faces(NamedTuple):
    """The inequalities ``rows @ parameters >= offsets``."""

    rows: np.ndarray  #: (draw, face, parameter); an item's are its intercepts, then its slopes
    offsets: np.ndarray  #: (draw, face, try)
    labels: np.ndarray  #: (face,): faces with one label are never in a basis together


def cumulative_logit(responses, abilities, rng):
    """A response is above category k if logistic noise is below ``intercept[k] + slopes @ z``."""
    top, noise = responses.max(), rng.logistic(size=(*abilities.shape[:2], TRIES))
    person, k = np.nonzero(np.abs(responses[:, None] - np.arange(top) - 0.5) < 1)
    sign = np.where(responses[person] > k, 1, -1)[:, None]
    rows = np.dstack([np.tile(np.eye(top)[k], (len(abilities), 1, 1)), abilities[:, person]])
    return Faces(sign * rows, sign * noise[:, person], person)


FAMILIES = {"cumulative logit": cumulative_logit}


def vertices(faces):
    """Return the (draw, basis, parameter, try) points where faces meet, and which are vertices."""
    rows, offsets, labels = faces
    size = rows.shape[-1]
    bases = np.array(list(itertools.combinations(range(len(labels)), size)))
    bases = bases[[len(set(labels[basis])) == size for basis in bases]]
    bases = bases[np.linalg.matrix_rank(rows[0, bases]) == size]
    points = np.linalg.inv(rows[:, bases]) @ offsets[:, bases]
    return points, np.all(rows[:, None] @ points > offsets[:, None] - 1e-9, axis=2)


def draw_block(faces, is_slope, law, rng):
    """Return a vertex for each draw of the abilities, and the weight of all its vertices."""
    if law == "uniform vertex":
        box = np.tile(np.kron(np.eye(len(is_slope)), [[1], [-1]]), (len(faces.rows), 1, 1))
        walls = Faces(box, np.full((*box.shape[:2], TRIES), -MAX_SLOPE), ~np.arange(box.shape[1]))
        points, weights = vertices(Faces(*map(np.hstack, zip(faces, walls, strict=True))))
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    else:
        points, weights = vertices(faces)
        weights &= np.linalg.norm(points[:, :, is_slope], axis=2) <= MAX_SLOPE
    totals = weights.reshape(len(points), -1).cumsum(axis=1)
    chosen = np.argmax(totals > totals[:, -1:] * rng.random((len(points), 1)), axis=1)
    return points[np.arange(len(points)), chosen // TRIES, :, chosen % TRIES], totals[:, -1]


def draw_batch(case, size, rng):
    """Return weights, intercepts, slopes and correlations, for fresh abilities."""
    table, common = np.array(case["responses"], float), case["pattern"] == "common slope"
    (n_persons, n_items), top = table.shape, np.nanmax(table, axis=0)
    free = np.ones((n_items, 1), bool) if common else np.array(case["pattern"], bool)
    n_intercepts, n_factors = int(top.max()), free.shape[1]
    correlation = np.tile(np.eye(n_factors), (size, 1, 1))
    if "lkj_eta" in case:
        scatter = stats.wishart(2 * case["lkj_eta"] + n_factors - 1, correlation[0]).rvs(size, rng)
        scales = np.sqrt(scatter.diagonal(axis1=1, axis2=2))
        correlation = scatter / scales[:, None] / scales[..., None]
    abilities = rng.normal(size=(size, n_persons, n_factors)) @ np.linalg.cholesky(correlation).mT

    # (item, intercept or slope, free parameter): what each item takes from the free parameters.
    used = np.hstack([np.arange(n_intercepts) < top[:, None], free])
    numbers = np.arange(used.size).reshape(used.shape)
    if common:
        numbers[:, -1] = numbers[0, -1]
    takes = 1.0 * (used[..., None] & (numbers[..., None] == np.unique(numbers[used])))

    weights, values = np.ones(size), np.zeros((size, takes.shape[-1]))
    for block in [range(n_items)] if common else [[j] for j in range(n_items)]:
        own, parts = takes[block].any(axis=(0, 1)), []
        for j in block:
            seen, family = ~np.isnan(table[:, j]), FAMILIES[case.get("family", "cumulative logit")]
            rows, offsets, labels = family(
                table[seen, j].astype(int), abilities[:, seen][..., free[j]], rng
            )
            parts.append(Faces(rows @ takes[j, used[j]][:, own], offsets, labels * n_items + j))
        faces = Faces(*map(np.hstack, zip(*parts, strict=True)))
        is_slope = takes[:, n_intercepts:, own].any(axis=(0, 1))
        values[:, own], weight = draw_block(faces, is_slope, case.get("law"), rng)
        weights *= weight
    by_item = np.einsum("dp,jap->dja", values, takes)
    return weights, *np.split(by_item, [n_intercepts], axis=2), correlation


def effective_size(weights):
    return weights.sum() ** 2 / max(np.sum(weights**2), 1e-300)


def draw_exactly(case, effective_draws, rng):
    """Return draws with (chain, draw) axes, and their weights."""
    batches = [draw_batch(case, 200, rng)]
    while effective_size(np.concatenate([batch[0] for batch in batches])) < effective_draws:
        batches.append(draw_batch(case, 200, rng))
    weights, *fields = map(np.concatenate, zip(*batches, strict=True))
    named = zip(("intercepts", "slopes", "correlation"), fields, strict=True)
    return SimpleNamespace(**{name: field[None] for name, field in named}), weights


if __name__ == "__main__":
    case, wanted = CASES[sys.argv[1]], int(sys.argv[2]) if len(sys.argv) > 2 else 50_000
    draws, weights = draw_exactly(case, wanted, np.random.default_rng(0))
    print(f'"effective_draws": {effective_size(weights):.0f},')
    for key in case["quantiles"]:
        values = quantity(draws, key)[0]
        found = np.quantile(values, PROBABILITIES, weights=weights, method="inverted_cdf")
        print(f'"{key}": {found.round(3).tolist()},')
