"""The `note` column: why a row of a table should not be taken at face value."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import combinations
from operator import attrgetter

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.copies import copied_items
from pymc_fiducial.fits.diagnostics import DISAGREE, Diagnostics
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.keying import MISKEYED, TOSS_UP, keying
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.fits.table_rows import TableRows, subjects
from pymc_fiducial.messages import joined_notes, listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import unidentified
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.spec import ModelSpec

#: A truncation matters once it cuts off this share of the probability beyond a limit.
_SHARE_OF_TAIL = 0.2
_LEAST_ESS_PER_CHAIN = 100
#: A 95% interval this wide cannot tell an item without guessing from one with four options.
_WIDEST_GUESSING = 0.25
_UNIDENTIFIED = "not identified"
_NO_POLYTOPE = "no conservative limits for the whole test, a population or an item with guessing"
_UNSUPPORTED = "not supported by the data"

type Note = tuple[str, Bools]  #: its text, and the rows or factors that get it


def row_notes(
    fit: Fit, blocks: list[TableRows], diagnostics: Diagnostics, prob: float
) -> list[str]:
    """Return each row's notes, joined by semicolons; a sound row has an empty string."""
    found = [*_model_notes(fit, blocks, (1 - prob) / 2), *_mixing_notes(fit, diagnostics)]
    return joined_notes(found, len(diagnostics.r_hat))


def limit_notes(notes: Iterable[str], lower: Floats, upper: Floats) -> list[str]:
    """Add to each row's note why a conservative limit is infinite or missing."""
    reasons = np.select(
        [np.isnan(lower), np.isinf(lower) | np.isinf(upper)],
        [_NO_POLYTOPE, "often unbounded on a polytope"],
        "",
    )
    return ["; ".join(filter(None, pair)) for pair in zip(notes, reasons, strict=True)]


def undetermined(note: str) -> bool:
    """Tell whether a loading's note says that something other than the data sets its value."""
    return any(text in note for text in (_UNIDENTIFIED, _UNSUPPORTED, "on the slope binds"))


def _model_notes(fit: Fit, blocks: list[TableRows], tail: float) -> Iterator[Note]:
    design, spec = fit.design, fit.design.spec
    if design.responses.predictors is not None:
        yield from _binding("", fit, lambda x: x.coefficients, spec.bounds.coefficients, tail)
        return
    if spec.labels.terms:  # its items are rows of predictors, or a sample
        if (
            design.n_factors
            and fit.max_slope
            and np.mean(np.abs(fit.draws.slopes) > fit.max_slope / 2) > _SHARE_OF_TAIL * tail
        ):
            every = np.ones(sum(len(rows.labels) for rows in blocks), bool)
            yield f"limits rest on the bound max_slope={fit.max_slope:g}", every
        return
    names = np.repeat([rows.name for rows in blocks], [len(rows.labels) for rows in blocks])
    items, factors = subjects(blocks)

    def rows_within(marked: Bools) -> Bools:
        """Select the rows that draw on marked items alone."""
        return ~(items @ ~marked)

    yield _UNIDENTIFIED, items @ unidentified(design)
    text, marked = _factor_note(fit)
    yield text, factors[:, marked].any(axis=1)
    miskeyed, toss_up = keying(fit, 1 - 2 * tail)
    yield MISKEYED, rows_within(miskeyed)
    yield TOSS_UP, factors[:, toss_up].any(axis=1)
    alone = np.concatenate([rows.item for rows in blocks])
    for item, (twin, mirrored) in copied_items(design).items():
        text = f"{'mirrors' if mirrored else 'repeats'} {design.spec.labels.items[twin]}: a copy?"
        yield text, alone == item
    if fit.max_slope is not None:
        near = _near_bound(fit, fit.max_slope).mean(axis=(0, 1)) > _SHARE_OF_TAIL * tail
        steep, wide = np.split(near, [design.n_items])
        groups = [
            np.zeros(len(x.labels), bool) if x.groups is None else wide[x.groups] for x in blocks
        ]
        on_bound = rows_within(steep) | np.concatenate(groups)
        yield f"limits rest on the bound max_slope={fit.max_slope:g}", on_bound
    if fit.stored.guesses is not None:
        lower, upper = special.expit(fit.quantiles(attrgetter("guesses"), [0.025, 0.975]))
        loose = upper - lower > _WIDEST_GUESSING
        yield (
            "guessing not located by the data",
            ((alone >= 0) | (names == "guessing")) & (items @ loose),
        )
    for text, marked in _binding_supports(fit, tail):
        yield text, rows_within(marked)
    if "difficulty" in names:
        lower, upper = fit.quantiles(lambda x: x.slopes, [tail, 1 - tail])
        flat = ((lower <= 0) & (upper >= 0)).all(axis=1) & ("ability_sd" not in names)
        yield "slope's interval covers zero", rows_within(flat) & (names == "difficulty")
    if "omega_hierarchical" in names:
        (upper,) = fit.quantiles(spec.item_slopes, [1 - tail])
        if (upper[:, general_factor(spec)] < 0).any():
            yield "lowered by items that load negatively", names == "omega_hierarchical"
    per_threshold = np.isin(names, ["intercept", "difficulty", "threshold"])
    for text, marked in _unused_categories(design):
        yield text, rows_within(marked) & per_threshold


def _factor_note(fit: Fit) -> Note:
    weak = fit.unsupported
    if len(weak) == 1:
        return f"factor {_UNSUPPORTED}", weak
    if fit.rotation is None:
        return (
            f"{listing(fit.design.spec.labels.factors, where=weak, show=str)} {_UNSUPPORTED}",
            weak,
        )
    # A rotation spreads the noise of one factor over all of them.
    return f"{weak.sum()} of {len(weak)} factors {_UNSUPPORTED}", np.full_like(weak, weak.any())


def _mixing_notes(fit: Fit, diagnostics: Diagnostics) -> Iterator[Note]:
    enough = _LEAST_ESS_PER_CHAIN * fit.shape[0]
    disagree = diagnostics.disagree
    yield DISAGREE, disagree
    yield "low ESS", ~(np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail) >= enough) & ~disagree


def _near_bound(fit: Fit, bound: float) -> Bools:
    """Mark the (chain, draw, item and then group) slopes in the outer half of their bound.

    Slopes have Cauchy-like tails, so about as much lies beyond the bound as in its outer half.
    The bound holds on every group's scale. An item is measured on the groups' typical scales, and
    a group by the typical slopes, so that a tail is laid to the side that it comes from.
    """
    spec, population = fit.design.spec, fit.design.spec.population

    def covariances(draws: Parameters) -> Floats:  # of correlated factors only the variances count
        return population.moments(draws)[1] * (
            np.eye(spec.n_factors) if population.correlated else 1
        )

    def by_item(draws: Parameters) -> Bools:
        if fit.polytope:
            sides = np.concatenate([draws.slopes, draws.intercepts], axis=-1)
            return np.abs(sides).max(axis=-1) > bound / 2
        matrices = list(typical)
        if population.reference is not None:
            matrices[population.reference] = covariances(draws)[:, :, population.reference]
        sizes = (
            np.einsum("...jd,...de,...je->...j", x, m, x)
            for x in _bounded(spec, draws)
            for m in matrices
        )
        return reduce(np.maximum, sizes) > bound**2 / 4

    by_group = fit.by_draw(covariances)
    typical, wide = np.median(by_group, axis=(0, 1)), np.zeros(by_group.shape[:3], bool)
    if population.free_groups.any():
        usual = fit.quantiles(spec.item_slopes, [0.5])[0] * (LOGISTIC_SCALE / spec.link_scales)
        sizes = (np.einsum("d,e,...de->...", row, row, by_group) for row in usual)
        wide = reduce(np.maximum, sizes) > bound**2 / 4
    return np.concatenate([fit.by_draw(by_item), wide], axis=-1)


def _bounded(spec: ModelSpec, draws: Parameters) -> Iterator[Floats]:
    """Yield (..., item, factor) free slopes in logits: also between any two nominal categories."""
    yield draws.slopes * spec.map.free * (LOGISTIC_SCALE / spec.link_scales)
    for form in (form for form in spec.formats if form.family.nominal):
        own = draws.rows.category_slopes[..., form.items, form.thresholds, :]
        for first, second in combinations([0.0, *np.moveaxis(own, -3, 0)], 2):
            gaps = np.zeros(draws.slopes.shape)
            gaps[..., form.items, :] = second - first
            yield gaps * spec.map.free


def _binding_supports(fit: Fit, tail: float) -> Iterator[Note]:
    """Yield the items whose draws press against the support of a prior."""
    spec, bounds = fit.design.spec, fit.design.spec.bounds
    supports: list[tuple[str, Callable[[Parameters], Floats], Floats | None, Bools | bool]] = [
        ("slope", lambda x: x.slopes, bounds.slopes, spec.map.free),
        ("intercept", lambda x: x.intercepts, bounds.intercepts, True),
        ("difficulty", lambda x: -x.intercepts / x.slopes, bounds.difficulties, True),
    ]
    for name, function, support, counted in supports:
        for text, binds in _binding(f" on the {name}", fit, function, support, tail):
            yield text, (binds & counted).any(axis=1)


def _binding(
    subject: str,
    fit: Fit,
    function: Callable[[Parameters], Floats],
    support: Floats | None,
    tail: float,
) -> Iterator[Note]:
    """Mark where a normal tail, continued past an end of the support, holds a share that matters.

    The tail is matched to the draws at their 2.5% point and their quartile on that side.
    """
    if support is None:
        return
    probabilities = np.array([0.025, 0.25, 0.75, 0.975])
    low, first, third, high = fit.quantiles(function, probabilities)
    outer, inner = special.ndtri(probabilities[:2])
    reach = (outer - special.ndtri(_SHARE_OF_TAIL * tail)) / (inner - outer)
    below = low - reach * (first - low) < support[..., 0]
    above = high + reach * (high - third) > support[..., 1]
    sign = (below & (support[..., 0] == 0)) | (above & (support[..., 1] == 0))
    yield f"sign restriction{subject} binds", sign
    yield f"restriction{subject} binds", (below | above) & ~sign


def _unused_categories(design: Design) -> Iterator[Note]:
    unused = design.responses.unchosen
    for pattern in np.unique(unused[unused.any(axis=1)], axis=0):
        names = ", ".join(str(design.spec.labels.categories[k]) for k in np.flatnonzero(pattern))
        noun = "category" if pattern.sum() == 1 else "categories"
        yield f"nobody chose {noun} {names}", (unused == pattern).all(axis=1)
