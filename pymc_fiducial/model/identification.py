"""Designs that have no fiducial distribution, and patterns that do not identify their items."""

from collections import Counter
from collections.abc import Container, Iterable

import numpy as np
from scipy import linalg, sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.population import Population
from pymc_fiducial.model.separation import check_predictors
from pymc_fiducial.model.shared_parameters import check_population, check_ties
from pymc_fiducial.model.spec import ModelSpec

_ANCHORS_A_FACTOR = 6


def check_design(design: Design) -> None:
    """Raise a ValueError, naming the cause, if the design has no fiducial distribution."""
    spec, responses = design.spec, design.responses
    if responses.predictors is not None:
        cells = responses.predictors[responses.person], responses.category > 0
        check_predictors(*cells, spec.labels.predictors, spec.bounds.coefficients)
        return
    _check_factors(design)
    if design.unbounded.any():
        cause = f"The data cannot bound {name_unbounded(design)}"
        if design.unbounded.all():
            raise ValueError(f"{cause}, and no item is left to fit. Check the responses' coding.")
        try:
            _check_factors(design.estimable)
        except ValueError as refusal:
            raise ValueError(f"{cause}, and too few items are left. {refusal}") from None
    rows = design.estimable.spec.map
    _check_steps(design)
    if not rows.is_plain:
        check_ties(design.estimable)
    if not spec.population.is_standard:
        slopes = np.where(rows.free, _general_position(rows.free, False)[0], rows.fixed_slopes)
        check_population(design.estimable, slopes)


def _check_steps(design: Design) -> None:
    """Refuse a rating scale whose items' responses do not bound its steps."""
    spec, part = design.spec, design.estimable
    if not spec.map.ties.intercepts[spec.located].any():
        return
    scale = spec.possible[spec.located.argmax()]
    chosen = part.responses.counts[part.spec.items_with("shares_steps")] > 0
    # The gap between two steps is bounded only by an item with responses on both its sides.
    below, above = chosen.cumsum(axis=1) > chosen, chosen[:, ::-1].cumsum(axis=1)[:, ::-1] > chosen
    inner = (scale.cumsum() > 1) & (scale.cumsum() < scale.sum())
    if (loose := scale & ~(chosen.any(axis=0) & ((below & above).any(axis=0) | ~inner))).any():
        raise ValueError(
            "The data cannot bound the rating scale's steps at "
            f"{listing(spec.labels.categories, where=loose)}. Each category needs an item on which "
            "it was chosen and that is not constant, and each inner one an item with responses "
            "both below and above it. Merge categories, or use pf.partial_credit."
        )


def _check_factors(design: Design) -> None:
    spec, n_items = design.spec, _n_distinct(design, range(design.n_items))
    empty = ~spec.map.loads.any(axis=0)
    if empty.any():
        names = listing(spec.labels.factors, where=empty, noun="factor")
        raise ValueError(f"No item loads on {names}. Give each factor items, or leave it out.")
    most = max(_most_factors(n_items), 1) if _exploratory(spec) else n_items
    if spec.n_factors > most:
        raise ValueError(
            f"{spec.n_factors} factors are more than {n_items} items can identify. "
            f"Fit at most {most}."
        )


def check_named_factors(design: Design) -> None:
    """Refuse factors that can be mixed with each other, though their names say they differ."""
    if design.spec.population.reference is None:
        return  # `check_design` has found that the bank holds the axes still
    for part in (design, design.estimable):
        if (mixed := _rotatable(part.spec)).any():
            cause = f" without {name_unbounded(design)}" if part is not design else ""
            raise ValueError(
                f"The model is not identified{cause}: any rotation of "
                f"{listing(part.spec.labels.factors, where=mixed, noun='factor')} fits equally "
                "well. Give each of them items that the others lack, or fit pf.exploratory."
            )


def _rotatable(spec: ModelSpec) -> Bools:
    """Mark the factors that a change of axes can mix, keeping every zero and fixed correlation."""
    slopes, correlation = _general_position(spec.map.loads, spec.population.correlated)
    axes = np.eye(spec.n_factors)
    # A factor's slopes may gain any combination of the columns that vanishes where they do.
    changes = np.array(
        [
            np.outer(combination, axis)
            for axis, loads in zip(axes, spec.map.loads.T, strict=True)
            for combination in _null_space(slopes[~loads].T @ slopes[~loads]).T
        ]
    )
    moved = changes @ correlation
    fixed = (moved + moved.mT)[:, (axes == 1) | (not spec.population.correlated)]
    mixing = np.abs(np.tensordot(_null_space(fixed @ fixed.T).T, changes, 1)) > 1e-5
    return mixing.any(axis=(0, 1)) | mixing.any(axis=(0, 2))


def why_unbounded(design: Design) -> dict[int, str]:
    """Say, for the position of each unbounded item, what its responses lack."""
    categories, constant = design.spec.labels.categories, design.constant
    reasons = {}
    for item in np.flatnonzero(design.unbounded).tolist():
        if constant[item] >= 0:
            reasons[item] = f"every response is {categories[constant[item]]}"
        else:
            some = design.responses.counts[item].any()
            reasons[item] = "too few responses" if some else "no responses"
    return reasons


def name_unbounded(design: Design, among: Container[int] | None = None) -> str:
    """Write ``items 'a' (every response is 1) and 'b' (no responses)``."""
    named = [
        f"{listing([design.spec.labels.items[item]])} ({reason})"
        for item, reason in why_unbounded(design).items()
        if among is None or item in among
    ]
    return listing(named, noun="item", show=str)


def linked_sets(design: Design) -> list[Ints]:
    """Split the items into sets that have no respondent in common, the largest first.

    A bank links its items, and their set goes first.
    """
    from scipy.sparse.csgraph import connected_components

    answered = design.responses.table()
    lengths = np.diff(answered.indptr)
    if lengths.max() == design.n_items:
        return [np.arange(design.n_items)]
    # Joining each person's first item to their others links as much as joining all pairs.
    first = np.repeat(answered.indices[answered.indptr[:-1][lengths > 0]], lengths[lengths > 0])
    pairs = np.ones(len(first), bool), (first, answered.indices)
    links = sparse.csr_array(pairs, shape=(design.n_items,) * 2)
    banked = design.spec.given & (design.spec.population.reference is None)
    _, membership = connected_components(links, directed=False)
    membership[np.isin(membership, membership[banked])] = -1
    sets = [np.flatnonzero(membership == k) for k in np.unique(membership)]
    return sorted(sets, key=lambda items: (not banked[items].any(), -len(items)))


def unidentified(design: Design) -> Bools:
    """Mark the items whose parameters the loading pattern does not identify.

    The parameters of such an item can change without changing any covariance between the latent
    responses to two items. Rotating an exploratory model does not count as a change.

    Returns
    -------
    ndarray of bool, (item,)
    """
    spec = design.spec
    marked = np.zeros(design.n_items, bool)
    # With guessing, few items can have more parameters than their patterns have frequencies.
    patterns = np.prod(spec.possible.sum(axis=1)[:30], dtype=float)
    if (spec.map.leading.guesses >= 0).any() and spec.map.size >= patterns:
        return ~spec.given
    if not spec.map.free.any():
        return marked
    sets = linked_sets(design)
    if not spec.map.own_slopes.any():
        return marked | (len(sets[0]) < 2)
    population = spec.population
    correlated = population.correlated or (
        population.reference is None and population.full_covariance
    )
    for items in sets:
        if _exploratory(spec):
            marked[items] = design.n_factors > _most_factors(_n_distinct(design, items))
        else:
            pattern = spec.map.free[items], spec.map.loads[items], correlated
            marked[items] = False if _has_anchors(*pattern) else _loose_items(*pattern)
    return marked


def _n_distinct(design: Design, items: Iterable[int]) -> int:
    """Count items as one group meets them, so that the copies of an item with DIF are one."""
    splits, labels = design.responses.coding.splits, design.spec.labels.items
    owners = Counter(splits.get(labels[j]) for j in items)
    return owners.pop(None, 0) + max(owners.values(), default=0)


def _exploratory(spec: ModelSpec) -> bool:
    return bool(spec.map.free.all()) and not spec.population.correlated


def _most_factors(n_items: int) -> int:
    """Return Ledermann's bound, at which there are as many covariances as free loadings."""
    return int((2 * n_items + 1 - np.sqrt(8 * n_items + 1)) / 2)


def _has_anchors(free: Bools, loads: Bools, correlated: bool) -> bool:
    """Whether a few items identify themselves and every factor, and so all other items."""
    by_simplicity = np.argsort(loads.sum(axis=1), kind="stable")
    taken = loads[by_simplicity] & (loads[by_simplicity].cumsum(axis=0) <= _ANCHORS_A_FACTOR)
    anchors = by_simplicity[taken.any(axis=1)]
    spanning = np.linalg.matrix_rank(loads[anchors].astype(float)) == loads.shape[1]
    return spanning and not _loose_items(free[anchors], loads[anchors], correlated).any()


def _loose_items(free: Bools, loads: Bools, correlated: bool) -> Bools:
    """Mark the items that the Jacobian's null space reaches, at a point in general position."""
    rows, kind, counts = np.unique(
        np.hstack([free, loads]), axis=0, return_inverse=True, return_counts=True
    )
    free, loads = np.hsplit(rows, 2)
    # Among items with the same q loadings, 2q + 1 determine all that any number of them does.
    kept = np.repeat(np.arange(len(rows)), np.minimum(counts, 2 * loads.sum(axis=1) + 1))
    gram = _jacobian_gram(free[kept], loads[kept], correlated)
    loose = np.zeros(len(rows), bool)
    if gram.size:
        null_space = _null_space(gram)
        owner = kept[np.nonzero(free[kept])[0]]
        loose[owner[np.linalg.norm(null_space[: len(owner)], axis=1) > 1e-5]] = True
    return loose[kind.ravel()]


def _null_space(gram: Floats) -> Floats:
    return linalg.eigh(gram, subset_by_value=(-np.inf, 1e-11 * gram.max(initial=1.0)))[1]


def _general_position(loads: Bools, correlated: bool) -> tuple[Floats, Floats]:
    """Return slopes and correlations that have no coincidence but the pattern's zeros."""
    rng = np.random.default_rng(0)
    slopes = loads * rng.uniform(0.5, 1.5, loads.shape) * rng.choice([-1, 1], loads.shape)
    population = Population(loads.shape[1], correlated)
    return slopes, population.correlation(rng.uniform(0.2, 0.6, len(population.pairs[0])))


def _jacobian_gram(free: Bools, loads: Bools, correlated: bool) -> Floats:
    """Return J'J, for the Jacobian J of the covariances in the slopes, then the correlations."""
    n_items, n_factors = free.shape
    slopes, correlation = _general_position(loads, correlated)
    first, second = np.triu_indices(n_factors if correlated else 0, 1)
    # Each parameter moves the covariance matrix by u v' + v u', of which the diagonal is unseen.
    item, factor = np.nonzero(free)
    u = np.hstack([np.eye(n_items)[:, item], slopes[:, first]])
    v = np.hstack([(slopes @ correlation)[:, factor], slopes[:, second]])
    cross, diagonal = u.T @ v, u * v
    return (u.T @ u) * (v.T @ v) + cross * cross.T - 2 * diagonal.T @ diagonal
