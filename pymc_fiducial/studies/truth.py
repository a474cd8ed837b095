"""True parameters, and data sets simulated from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymc_fiducial.arguments import check_at_least
from pymc_fiducial.array_types import Floats
from pymc_fiducial.data.background import reference_position
from pymc_fiducial.data.labels import as_list, suggestion
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.model.spec import Labels, specify
from pymc_fiducial.studies.true_population import (
 described_persons, representatives, with_laws, without_cells)


class TrueModel:
    """An item response model with known parameters, to simulate from.

    The logit of a response above category ``k`` is ``intercepts[item, k] + slopes[item] @ z``,
    for normal abilities ``z``, which are standard unless groups or covariates say otherwise.

    Parameters
    ----------
    intercepts : (item,) or (item, threshold)
        One for each binary item. A graded item has a decreasing row, which ends in NaN if the
        item has fewer categories than others. A pandas index names the items.
    slopes : scalar, (item,) or (item, factor)
        A scalar is the common slope of a Rasch model. A DataFrame's columns name the factors.
    correlation : (factor, factor), optional
        The factors' correlations. If given, a coverage study estimates them.
    free : (item, factor), optional
        Which slopes a coverage study estimates; it knows the others. By default all slopes of
        one factor, and those that are not zero for several. ``True`` is an exploratory model.
    categories : sequence, optional
        The labels of the response scale, by default 0, 1, 2 and so on.
    by, reference, covariates : optional
        As in `two_pl`, for a sample of persons. A simulated sample has the same persons if it has
        their number, and otherwise repeats or skips some, keeping the groups' shares.
    group_mean, group_sd, coefficient : mapping, optional
        From a group, or a covariate as `summary` names it, to a number or to one for each factor.
        Any that is left out is 0, or 1 for a standard deviation.
    dif : list, optional
        Items that differ by group. Each has a row for each group, named like ``"q3, Japan"``.
    fixed : list, optional
        The items of a bank, whose values a coverage study knows. No group is then the reference,
        and without `by` the only one is ``"all"``.

    Attributes
    ----------
    design : the model and any groups and covariates, without responses.
    parameters : the true values.
    """

    def __init__(
        self,
        intercepts: ArrayLike,
        slopes: ArrayLike,
        *,
        correlation: ArrayLike | None = None,
        free: ArrayLike | None = None,
        categories: Sequence[Hashable] | None = None,
        by: Any = None,
        reference: Hashable = None,
        group_mean: Mapping[Hashable, ArrayLike] | None = None,
        group_sd: Mapping[Hashable, ArrayLike] | None = None,
        covariates: Any = None,
        coefficient: Mapping[Hashable, ArrayLike] | None = None,
        dif: Iterable[Hashable] | None = None,
        fixed: Iterable[Hashable] | None = None,
    ) -> None:
        items, factors = _names(intercepts, slopes)
        cuts = _checked_intercepts(intercepts, items)
        items = items or tuple(f"item{j + 1}" for j in range(len(cuts)))
        values = _checked_slopes(slopes, items)
        factors = factors or tuple(f"factor{d + 1}" for d in range(values.shape[1]))
        scale = tuple(range(cuts.shape[1] + 1) if categories is None else categories)
        if len(scale) != cuts.shape[1] + 1 or len(set(scale)) != len(scale):
            raise ValueError(
                f"`categories` needs {cuts.shape[1] + 1} distinct labels, one more than there "
                f"are intercepts for an item, but is {scale}."
            )
        estimated = (values != 0) | (len(factors) == 1) if free is None else np.asarray(free, bool)
        if estimated.shape not in ((), values.shape):
            raise ValueError(f"`free` has shape {estimated.shape}, but needs {values.shape}.")
        persons = described_persons(Labels(items, factors, scale), by, covariates, dif)
        coding, bank = persons.coding, [] if fixed is None else as_list(fixed)
        for name in (name for name in bank if name not in items):
            hint = suggestion(name, items, "items")
            raise ValueError(f"fixed= names {name!r}, which is not an item. {hint}")
        if bank and reference is not None:
            raise ValueError("The items in fixed= set the scale, so drop reference=.")
        known = np.array([[item in bank] for item in items])
        common = np.ndim(slopes) == 0 and bool(estimated.all())
        spec = specify(
            Labels(items, factors, scale, (), coding.groups, coding.covariates, coding.splits),
            np.isfinite(np.pad(cuts, ((0, 0), (1, 0)))),
            # A bank's slope is that of every item in a Rasch model.
            np.broadcast_to(estimated, values.shape) & ~(known.any() if common else known),
            fixed=values,
            fixed_intercepts=np.where(known, cuts, np.nan),
            common_slope=common and not bank,
            reference=0 if bank else reference_position(coding.groups, reference),
            lkj_eta=None if correlation is None or len(factors) == 1 else 1.0,
        )
        self.design = Design(persons, spec)
        own = Parameters(cuts, values, _checked_correlation(correlation, len(factors)), np.zeros(0))
        self.parameters = with_laws(spec, own, group_mean, group_sd, coefficient)

    @classmethod
    def from_estimates(cls, design: Design, parameters: Parameters) -> Self:
        """Take one value of a fitted design's parameters for the truth."""
        if design.responses.predictors is not None:
            raise ValueError(
                "A logistic regression has no items or abilities to simulate. For new responses "
                "at the same predictors, use pm.sample_posterior_predictive."
            )
        truth = cls.__new__(cls)
        kept = np.arange(0 if design.spec.population.is_standard else design.n_persons)
        truth.design = replace(design, responses=without_cells(design.responses).select(kept))
        truth.parameters = parameters._replace(abilities=None)
        return truth

    def __repr__(self) -> str:
        design = self.design
        return (
            f"TrueModel(items={design.n_items}, factors={design.n_factors}, "
            f"categories={len(design.spec.labels.categories)})"
        )

    def draw(self, n_persons: int, rng: np.random.Generator, missing: float = 0.0) -> Design:
        """Simulate a design with new persons, each response missing with chance `missing`."""
        check_sample(n_persons, missing)
        spec, persons = self.design.spec, self.design.responses
        if self.design.n_persons:
            persons = persons.select(representatives(persons, n_persons))
        n_cells = n_persons * spec.n_items
        cells = np.arange(n_cells) if missing == 0 else _some_cells(n_cells, 1 - missing, rng)
        person, item = np.divmod(cells, spec.n_items)
        if spec.labels.splits:
            owner = spec.item_groups(-1)[item]
            asked = (owner < 0) | (owner == persons.groups[person])
            person, item = person[asked], item[asked]
        responses = replace(
            persons, person=person, item=item, category=0 * item, persons=range(n_persons), scales={}
        )
        design = Design(responses, spec)
        answers = simulate_responses(design, self.parameters, rng)
        return design.with_categories(answers).with_chosen_categories()


def check_sample(n_persons: int, missing: float) -> None:
    """Refuse a sample size or a share of missing responses that makes no sense."""
    check_at_least("n_persons", n_persons, 1)
    if not 0 <= missing < 1:
        raise ValueError(f"`missing` is a share from 0 up to, but not including, 1: got {missing}.")


def _some_cells(n_cells: int, share: float, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(n_cells, rng.binomial(n_cells, share), replace=False, shuffle=False))


def _names(intercepts: Any, slopes: Any) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
    """Return the names of items and factors that pandas inputs carry, or empty tuples."""
    named = [x.index for x in (intercepts, slopes) if isinstance(x, pd.Series | pd.DataFrame)]
    if len(named) == 2 and not named[0].equals(named[1]):
        raise ValueError("`intercepts` and `slopes` must list the same items in the same order.")
    items = tuple(named[0]) if named else ()
    factors = tuple(slopes.columns) if isinstance(slopes, pd.DataFrame) else ()
    for kind, names in (("item", items), ("factor", factors)):
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"The {kind} name {repeated!r} occurs twice. Give each its own.")
    return items, factors


def _checked_intercepts(intercepts: ArrayLike, items: tuple[Hashable, ...]) -> Floats:
    cuts = np.array(intercepts, dtype=float)
    if cuts.ndim not in (1, 2) or cuts.size == 0:
        raise ValueError(f"`intercepts` must be (item,) or (item, threshold), not {cuts.shape}.")
    cuts = cuts.reshape(len(cuts), -1)
    in_order = np.isnan(cuts[:, 1:]) | (cuts[:, 1:] < cuts[:, :-1])
    valid = np.isfinite(cuts[:, 0]) & ~np.isinf(cuts).any(axis=1) & in_order.all(axis=1)
    if not valid.all():
        j = int(np.argmin(valid))
        raise ValueError(
            f"The intercepts of {items[j] if items else f'item{j + 1}'!r} are {cuts[j].tolist()}. "
            "They must be finite and decrease, with NaN only after an item's last one."
        )
    return cuts


def _checked_slopes(slopes: ArrayLike, items: tuple[Hashable, ...]) -> Floats:
    values = np.array(slopes, dtype=float)
    if values.ndim == 0:
        values = np.full(len(items), values)
    if values.ndim > 2 or len(values) != len(items) or values.size == 0:
        raise ValueError(
            f"`slopes` has shape {values.shape}, but needs a row for each of {len(items)} items."
        )
    values = values.reshape(len(items), -1)
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise ValueError(
            f"A slope of {items[np.argmin(finite)]!r} is not finite. Use 0 for an absent slope."
        )
    return values


def _checked_correlation(correlation: ArrayLike | None, n_factors: int) -> Floats:
    if correlation is None:
        return np.eye(n_factors)
    matrix = np.array(correlation, dtype=float)
    if not (
        matrix.shape == (n_factors, n_factors)
        and np.allclose(matrix, matrix.T)
        and np.allclose(np.diag(matrix), 1)
        and np.linalg.eigvalsh(matrix)[0] > -1e-10
    ):
        raise ValueError(
            f"`correlation` must be a symmetric {n_factors} by {n_factors} matrix with ones on "
            "its diagonal and no negative eigenvalue."
        )
    return matrix
