"""The generator of the exact cases: rejection sampling from the definition of the set inverse.

    cd tests && python -m helpers.rejection CASE [EFFECTIVE_DRAWS]

Given abilities and noise, each response confines the parameters by some faces. The Lemma 1 law
counts every vertex of the resulting polytopes once; the uniform-vertex law counts every polytope
once, inside a box. No density enters, and no code of the samplers. A family adds a function like
`cumulative` to `FAMILIES`, and a case names it under "family". Any model will do whose logits
are linear in some parameters, given the noise.
"""

import itertools
import sys
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import stats

from helpers.exact_cases import ALL_CASES, MAX_SLOPE, PROBABILITIES, linear_map, quantity

#: Blocks are independent given the abilities, so each gets this many tries of its own noise.
TRIES = 12


class Faces(NamedTuple):
    """The inequalities ``rows @ parameters >= offsets``."""

    rows: np.ndarray  #: (draw, face, parameter); an item's are its intercepts, then its slopes
    offsets: np.ndarray  #: (draw, face, try)
    labels: np.ndarray  #: (face,): faces with one label are never in a basis together


def cumulative(responses, abilities, rng, noise="logistic"):
    """A response is above category k if the noise is below ``intercept[k] + slopes @ z``."""
    top, noise = max(responses.max(), 1), getattr(rng, noise)(size=(*abilities.shape[:2], TRIES))
    person, k = np.nonzero(np.abs(responses[:, None] - np.arange(top) - 0.5) < 1)
    sign = np.where(responses[person] > k, 1, -1)[:, None]
    rows = np.dstack([np.tile(np.eye(top)[k], (len(abilities), 1, 1)), abilities[:, person]])
    return Faces(sign * rows, sign * noise[:, person], person), person


def largest_utility(responses, abilities, rng, nominal=False):
    """A response is the category whose utility, with Gumbel noise added, beats every rival's."""
    size = max(responses.max(), 1) + 1
    noise = rng.gumbel(size=(*abilities.shape[:2], size, TRIES))
    constants = np.eye(size, size - 1, -1) if nominal else np.tri(size, size - 1, -1)
    credits = constants if nominal else np.c_[:size]
    person, rival = np.nonzero(responses[:, None] != np.arange(size))
    own = responses[person]
    slopes = (credits[own] - credits[rival]) * abilities[:, person]
    rows = np.dstack([np.tile(constants[own] - constants[rival], (len(abilities), 1, 1)), slopes])
    offsets = noise[:, person, rival] - noise[:, person, own]
    return Faces(rows, offsets, np.arange(len(person))), person


FAMILIES = {
    "cumulative logit": cumulative,
    "probit": partial(cumulative, noise="normal"),
    "partial credit": largest_utility,
    "rating scale": largest_utility,
    "nominal": partial(largest_utility, nominal=True),
}


def vertices(faces):
    """Return the (draw, basis, parameter, try) points where faces meet, and which are vertices."""
    rows, offsets, labels = faces
    size = rows.shape[-1]
    bases = np.array(list(itertools.combinations(range(len(labels)), size)))
    bases = bases[[len(set(labels[basis])) == size for basis in bases]]
    bases = bases[np.linalg.matrix_rank(rows[0, bases]) == size]
    points = np.linalg.inv(rows[:, bases]) @ offsets[:, bases]
    return points, np.all(rows[:, None] @ points > offsets[:, None] - 1e-9, axis=2)


def draw_block(faces, bounded, law, rng):
    """Return a vertex for each draw of the abilities, and the weight of all its vertices.

    `bounded` is (vector, factor, parameter): it gives the vectors whose length is bounded.
    """
    if law == "uniform vertex":
        box = np.tile(np.kron(np.eye(bounded.shape[-1]), [[1], [-1]]), (len(faces.rows), 1, 1))
        walls = Faces(box, np.full((*box.shape[:2], TRIES), -MAX_SLOPE), ~np.arange(box.shape[1]))
        points, weights = vertices(Faces(*map(np.hstack, zip(faces, walls, strict=True))))
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    else:
        points, weights = vertices(faces)
        lengths = np.linalg.norm(bounded @ points.swapaxes(2, 3)[weights].T, axis=1)
        weights[weights.copy()] = lengths.max(axis=0) <= MAX_SLOPE
    totals = weights.reshape(len(points), -1).cumsum(axis=1)
    chosen = np.argmax(totals > totals[:, -1:] * rng.random((len(points), 1)), axis=1)
    return points[np.arange(len(points)), chosen // TRIES, :, chosen % TRIES], totals[:, -1]


def item_map(case):
    """Return (item, intercept or slope, 1 + parameter): a constant, and each parameter's weight."""
    if "items" in case or "rows" in case:
        return np.nan_to_num(linear_map({"items": case.get("rows")} | case))
    top = np.nanmax(np.array(case["responses"], float), axis=0)
    common = case["pattern"] == "common slope"
    free = np.ones((len(top), 1), bool) if common else np.array(case["pattern"], bool)
    used = np.hstack([np.arange(top.max()) < top[:, None], free])
    numbers = np.arange(used.size).reshape(used.shape)
    if common:
        numbers[:, -1] = numbers[0, -1]
    return 1.0 * (used[..., None] & (numbers[..., None] == np.r_[-1, np.unique(numbers[used])]))


def with_free_group(takes):
    """Stack the map on one for a group whose abilities are ``mean + sd * normal``.

    Slopes must be known multiples of one number. Its products with mean and sd are new parameters.
    """
    multiples = takes[:, -1].sum(axis=1) / takes[0, -1].sum()
    takes = np.pad([takes, takes], [(0, 0)] * 3 + [(0, 2)])
    takes[1, :, -1] = 0
    takes[1, :, :-1, -2], takes[1, :, -1, -1] = multiples[:, None], multiples
    return takes


def draw_batch(case, size, rng):
    """Return weights and the fields of `Parameters`, for fresh abilities."""
    table, takes = np.array(case["responses"], float), item_map(case)
    (n_persons, n_items), n_intercepts = table.shape, int(np.nanmax(table))
    if nominal := case.get("family") == "nominal":  # the middle category's slope comes first
        n_intercepts += 1
    n_factors, n_effects = takes.shape[1] - n_intercepts, case.get("effects", 0)
    correlation = np.tile(np.eye(n_factors), (size, 1, 1))
    if "lkj_eta" in case:
        scatter = stats.wishart(2 * case["lkj_eta"] + n_factors - 1, correlation[0]).rvs(size, rng)
        scales = np.sqrt(scatter.diagonal(axis1=1, axis2=2))
        correlation = scatter / scales[:, None] / scales[..., None]
    abilities = rng.normal(size=(size, n_persons, n_factors)) @ np.linalg.cholesky(correlation).mT

    group = np.array(case.get("group", [int("bank" in case)] * n_persons))
    takes = with_free_group(takes) if group.any() else takes[None]
    bounded = takes[:, :, n_intercepts:, 1:].reshape(-1, n_factors, takes.shape[-1] - 1)
    if nominal:
        middle = takes[0, :, -2:-1, 1:]
        bounded = np.vstack([bounded, middle, bounded - middle])
    if case.get("family") == "probit":
        bounded = 1.702 * bounded
    if "covariate" in case:  # each person gets a map, with the slope times the coefficient first
        takes, bounded = np.insert(takes[group], 1, 0, axis=-1), np.insert(bounded, 0, 0, axis=-1)
        takes[:, :, :-1, 1], group = np.reshape(case["covariate"], (-1, 1, 1)), np.arange(n_persons)
    takes = np.broadcast_to(takes, (size, *takes.shape))  # draw, group, item, entry, 1 + parameter
    if n_effects:  # they are noise times one spread, which takes their place as the last parameter
        spread = takes[..., -n_effects:] @ rng.normal(size=(size, 1, 1, n_effects, 1))
        takes = np.concatenate([takes[..., :-n_effects], spread], axis=-1)
        bounded = np.vstack(
            [bounded[..., : takes.shape[-1] - 1], [np.eye(takes.shape[-1])[-1:, 1:]]]
        )

    weights, values = np.ones(size), np.ones((size, takes.shape[-1]))
    enters = takes[0, ..., 1:].any(axis=(0, 2))
    for block in [range(n_items)] if enters.sum(axis=0).max() > 1 else np.c_[:n_items]:
        own, parts = enters[block].any(axis=0), []
        for j in block:
            seen, family = ~np.isnan(table[:, j]), FAMILIES[case.get("family", "cumulative logit")]
            (rows, offsets, labels), person = family(
                table[seen, j].astype(int), abilities[:, seen], rng
            )
            entries = np.r_[: rows.shape[-1] - n_factors, -n_factors:0]
            rows = np.einsum("dfe,dfep->dfp", rows, takes[:, group[seen][person], j][:, :, entries])
            parts.append(
                Faces(rows[..., 1:][..., own], offsets - rows[..., :1], labels * n_items + j)
            )
        faces = Faces(*map(np.hstack, zip(*parts, strict=True)))
        values[:, 1:][:, own], weight = draw_block(faces, bounded[..., own], case.get("law"), rng)
        weights *= weight
    intercepts, slopes = np.split(np.einsum("dp,djep->dje", values, takes[:, 0]), [n_intercepts], 2)
    fields = {"intercepts": intercepts, "slopes": slopes, "correlation": correlation}
    if nominal:
        fields["category_slopes"] = np.stack([intercepts[..., -1:], slopes], axis=2)
    if "covariate" in case:
        fields["intercepts"] = intercepts - case["covariate"][0] * values[:, 1, None, None]
        fields["regression"] = values[:, 1, None, None] / slopes[:, :1]
    if group.any():
        mean, sd = (values[:, -2:] / slopes[:, 0]).T[..., None, None]
        fields |= {"group_means": mean, "group_covariances": sd[..., None] ** 2}
    return fields | {"weights": weights, "effect_sd": np.abs(values[:, -1:])}


def effective_size(weights):
    return weights.sum() ** 2 / max(np.sum(weights**2), 1e-300)


def draw_exactly(case, effective_draws, rng):
    """Return draws with (chain, draw) axes, and their weights."""
    batches = [draw_batch(case, 200, rng)]
    while effective_size(np.concatenate([batch["weights"] for batch in batches])) < effective_draws:
        batches.append(draw_batch(case, 200, rng))
    fields = {name: np.concatenate([batch[name] for batch in batches])[None] for name in batches[0]}
    return SimpleNamespace(**fields), fields["weights"][0]


if __name__ == "__main__":
    case, wanted = ALL_CASES[sys.argv[1]], int(sys.argv[2]) if len(sys.argv) > 2 else 50_000
    draws, weights = draw_exactly(case, wanted, np.random.default_rng(0))
    print(f'"effective_draws": {effective_size(weights):.0f},')
    for key in case["quantiles"]:
        values = quantity(draws, key)[0]
        found = np.quantile(values, PROBABILITIES, weights=weights, method="inverted_cdf")
        print(f'"{key}": {found.round(3).tolist()},')
