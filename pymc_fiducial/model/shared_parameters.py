"""Whether the data determine the parameters that items share: of groups, covariates and ties."""

import numpy as np
from scipy import linalg, sparse

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameter_map import RIDGE, ridge_solver
from pymc_fiducial.model.separation import open_direction
from pymc_fiducial.model.spec import ModelSpec


def check_population(design: Design, slopes: Floats) -> None:
    """Refuse groups and covariates that an estimable design cannot place on its scale.

    `slopes` are in general position, but for those that the model fixes.
    """
    spec, responses = design.spec, design.responses
    _check_sizes(design)
    if spec.population.free_groups.any():
        chosen = responses.chosen_by_group
        answered = chosen.any(axis=2)
        anchors = answered & (spec.given | (answered.sum(axis=0) > 1))
        _check_means(spec, answered, slopes)
        _check_scales(spec, answered, anchors)
        _check_extremes(design, chosen, anchors)
    if responses.covariates is not None:
        _check_covariates(design, responses.covariates, slopes)


def _groups(spec: ModelSpec, marked: Bools) -> str:
    named = spec.labels.groups
    return listing(named, where=marked, noun="group") if named else "the sample"


def _on(spec: ModelSpec, marked: Bools) -> str:
    factors = listing(spec.labels.factors, where=marked, noun="factor")
    return f" on {factors}" if spec.n_factors > 1 else ""


def _check_sizes(design: Design) -> None:
    spec, population = design.spec, design.spec.population
    members = design.responses.groups[design.responses.answered > 0]
    sizes = np.bincount(members, minlength=population.n_groups)
    fewest = 2 + (spec.n_factors if population.full_covariance else 1)
    if (small := sizes < fewest).any():
        advice = "Merge small groups in by=, or leave their persons out."
        raise ValueError(
            f"Too few persons in {_groups(spec, small)} answered anything: "
            f"{listing(sizes[small])}, where a mean and a scale need {fewest}. "
            + (advice if spec.labels.groups else "Add persons.")
        )
    if (most := len(members) - len(sizes) - fewest + 1) < population.n_covariates:
        raise ValueError(
            f"{len(members)} persons are too few for {population.n_covariates} covariates. "
            f"Keep at most {most} in covariates=."
        )


def within_items(
    answered: sparse.csr_array, columns: Floats, weights: Floats, centred: Bools | bool = True
) -> Floats:
    """Sum, with (item,) weights, the scatter matrices of (row, column) values in each item."""
    sums, sizes = answered.T @ columns, np.maximum(answered.sum(axis=0), 1)
    return (columns.T * (answered @ weights)) @ columns - (
        sums.T * weights * centred / sizes
    ) @ sums


def _absorbed(
    spec: ModelSpec, answered: sparse.csr_array, columns: Floats, slopes: Floats
) -> Bools:
    """Mark the (column, factor) shifts of ability that the free intercepts can undo."""
    gram = np.block(
        [[within_items(answered, columns, a * b, ~spec.given) for a in slopes.T] for b in slopes.T]
    )
    least = 1e-11 * np.max(answered @ (slopes**2).sum(axis=1) @ columns**2, initial=1.0)
    null_space = linalg.eigh(gram, subset_by_value=(-np.inf, least))[1]
    return (np.linalg.norm(null_space, axis=1) > 1e-5).reshape(spec.n_factors, -1).T


def _check_means(spec: ModelSpec, answered: Bools, slopes: Floats) -> None:
    population = spec.population
    columns = np.eye(population.n_groups)[:, population.free_groups]
    loose = _absorbed(spec, sparse.csr_array(answered), columns, slopes)
    if not loose.any():
        return
    factors, groups = loose.any(axis=0), columns @ loose.any(axis=1) > 0
    if population.reference is None and loose.all(axis=0).any():
        raise ValueError(
            f"The items in fixed= do not set the scale{_on(spec, loose.all(axis=0))}. Each factor "
            "needs a fixed item of its own that someone answered. Add such items, or drop fixed=."
        )
    base = "the items in fixed="
    if population.reference is not None:
        base = f"the reference, {_groups(spec, ~population.free_groups)}"
    few = "Too few anchors link" if spec.n_factors > 1 else "No anchor links"
    raise ValueError(
        f"{few} {_groups(spec, groups)}{_on(spec, factors)} to {base}, directly or through other "
        "groups. An anchor is an item that several groups answered and that is not in dif=, and "
        "each factor needs its own. Take items out of dif=, or fit these groups by themselves."
    )


def _check_scales(spec: ModelSpec, answered: Bools, anchors: Bools) -> None:
    """Refuse a lone binary anchor, unless the group's other items tell its slope there."""
    rows, population = spec.map, spec.population
    lone = anchors @ (rows.loads * spec.thresholds.sum(axis=1, keepdims=True)) < 2
    needed = 2 + (answered @ rows.own_slopes & (not population.any_correlated))
    if (short := lone & (answered @ rows.loads.astype(int) < needed)).any():
        raise ValueError(
            f"One binary anchor cannot identify the scale of {_groups(spec, short.any(axis=1))}"
            f"{_on(spec, short.any(axis=0))} with so few other items. Give it a second anchor: an "
            "item in fixed=, or one that another group answered and that is not in dif=."
        )


def _ends(design: Design) -> Floats:
    """Return (item, category): 1 for the highest, -1 for the lowest, and 0 between."""
    points = np.where(design.spec.possible, design.points, np.nan)
    lowest, highest = (extreme(points, 1, keepdims=True) for extreme in (np.nanmin, np.nanmax))
    return 1.0 * (points == highest) - (points == lowest)


def _check_extremes(design: Design, chosen: Bools, anchors: Bools) -> None:
    spec, ends = design.spec, _ends(design)
    top, bottom = (~(chosen & (ends != end)).any(axis=2) for end in (1, -1))
    for factor, fixed in enumerate(spec.item_slopes(spec.map.fixed).T):
        # An item's own slope may have either sign.
        either = (top | bottom) & spec.map.own_slopes[:, factor]
        exempt = either | ~(anchors & spec.map.loads[:, factor])
        high, low = np.where(fixed < 0, [bottom, top], [top, bottom]) | exempt
        if (extreme := high.all(axis=1) | low.all(axis=1)).any():
            raise ValueError(
                f"The data cannot bound the mean of {_groups(spec, extreme)}"
                f"{_on(spec, np.arange(spec.n_factors) == factor)}: on each anchor, all its "
                "responses are in the highest category or all in the lowest. Check their coding, "
                "merge the group with another in by=, or leave its persons out."
            )


def _check_covariates(design: Design, covariates: Floats, slopes: Floats) -> None:
    spec, responses, names = design.spec, design.responses, design.spec.labels.covariates
    covariates = covariates / np.maximum(covariates.std(axis=0), 1e-300)
    if (loose := _absorbed(spec, responses.table(), covariates, slopes)).any():
        raise ValueError(
            f"The data cannot identify {listing(names, where=loose.any(axis=1), noun='covariate')}"
            f"{_on(spec, loose.any(axis=0))}: the persons who answered any one item do not differ "
            "in it. Leave it out of covariates=."
        )
    ends = responses.table(_ends(design).take(responses.codes))
    signs = np.where(spec.item_slopes(spec.map.fixed) < 0, -1.0, spec.map.loads)
    for factor, (pull, count) in enumerate(
        zip((ends @ signs).T, (responses.table() @ np.abs(signs)).T, strict=True)
    ):
        # A direction that fits ever better must leave alone everyone who is not at an extreme.
        mixed = np.abs(pull) < count
        rows = np.c_[covariates, np.eye(spec.population.n_groups)[responses.groups]]
        axes = linalg.null_space(rows[mixed].T @ rows[mixed], rcond=1e-11)
        signed = (np.sign(pull)[:, None] * rows)[~mixed] @ axes
        if signed.size and (direction := open_direction(signed, signed[:0])) is not None:
            culprits = listing(names, where=np.abs(axes @ direction) > 1e-6, noun="covariate")
            raise ValueError(
                f"The data cannot bound the effect of {culprits}"
                f"{_on(spec, np.arange(spec.n_factors) == factor)}, which sets apart persons whose "
                "responses are all in the highest category or all in the lowest. Merge levels, or "
                "leave it out of covariates=."
            )


def check_ties(design: Design) -> None:
    """Refuse a map under which several values of the parameters give the same logits."""
    rows = design.spec.map
    seen = design.responses.counts.any(axis=1)
    items = rows.entry_items
    # Random effects are noise times one spread, which is the last column.
    noise = np.random.default_rng(0).normal(size=(rows.size, int(rows.random.any())))
    columns = sparse.hstack(
        [rows.weights[:, ~rows.random], rows.weights @ (noise * rows.random[:, None])], format="csr"
    )[seen[items]]
    # Inverse iteration leaves of any vectors only their part in the null space.
    _, solve = ridge_solver(columns)
    vectors: Floats = np.random.default_rng(1).normal(size=(columns.shape[1], 3))
    for _ in range(6):
        vectors = RIDGE * solve(vectors)
    if not (loose := np.linalg.norm(vectors, axis=1) > 1e-5).any():
        return
    marked = rows.random & loose[-1]
    marked[~rows.random] = loose[: (~rows.random).sum()]
    culprits = np.unique(items[abs(rows.weights) @ marked > 0])
    kind = "random effects" if (marked & rows.random).any() else "tied parameters"
    raise ValueError(
        f"The {kind} of {listing([design.spec.labels.items[j] for j in culprits], noun='item')} "
        "are rank-deficient: other parameters can undo a change in them. Drop or fix one of these."
    )
