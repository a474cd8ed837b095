"""True parameters, and data sets simulated from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pymc_fiducial.arguments import check_at_least
from pymc_fiducial.builders.item_kinds import item_kinds, linked, tied_slopes, with_guessing
from pymc_fiducial.data.background import reference_position
from pymc_fiducial.data.labels import as_list, suggestion
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.model.spec import Labels
from pymc_fiducial.model.specify import specify
from pymc_fiducial.studies import true_items
from pymc_fiducial.studies.true_population import described_persons, representatives, with_laws


class TrueModel:
    """An item response model with known parameters, to simulate from.

    An item's logit at threshold ``k`` is ``intercepts[item, k] + slopes[item] @ z``, and means
    what it does in its family's builder. The abilities ``z`` are normal, and standard unless groups
    or covariates say otherwise. Where `correlation`, `free` or a group's values carry the names of
    items or factors, they are matched by those.

    Parameters
    ----------
    intercepts : (item,) or (item, threshold)
        One for each binary item. Any other has a row, which decreases if the item is graded and
        ends in NaN if it has fewer categories than others. A pandas index names the items.
    slopes : scalar, (item,) or (item, factor)
        A scalar is the common slope of a Rasch model. A DataFrame's columns name the factors.
        The values of nominal items are ignored.
    family, link : optional
        As in `item_model`. By default all items are 3PL if `guessing` is given, nominal if
        `category_slopes` are, and otherwise binary or graded.
    guessing : scalar, (item,) or mapping, optional
        The chance to guess each 3PL item, and NaN for other items. A scalar is one parameter that
        they share, as with ``guessing="common"``.
    category_slopes : (item, threshold) or (item, threshold, factor), optional
        For nominal items, the slope of each category but the first. Other rows are ignored.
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
        slopes: ArrayLike | None = None,
        *,
        family: str | Mapping[str, Iterable[Hashable]] | None = None,
        link: Literal["logit", "probit"] = "logit",
        guessing: Any = None,
        category_slopes: ArrayLike | None = None,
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
        items, factors = true_items.item_names(intercepts, slopes)
        usual = "graded" if guessing is None else "three_pl"
        kinds = item_kinds(family or (usual if category_slopes is None else "nominal"), items)
        nominal = np.array([kind.family.nominal for kind in kinds])
        cuts = true_items.checked_intercepts(intercepts, items, kinds)
        values, by_category = true_items.checked_slopes(
            slopes, category_slopes, items, nominal, np.isfinite(cuts)
        )
        chances = true_items.checked_guessing(guessing, items, kinds)
        factors = factors or tuple(f"factor{d + 1}" for d in range(values.shape[1]))
        scale = tuple(range(cuts.shape[1] + 1) if categories is None else categories)
        if len(scale) != cuts.shape[1] + 1 or len(set(scale)) != len(scale):
            raise ValueError(
                f"`categories` needs {cuts.shape[1] + 1} distinct labels, one more than there "
                f"are intercepts for an item, but is {scale}."
            )
        loads = (values != 0) | np.nan_to_num(by_category).any(axis=1) | (len(factors) == 1)
        free = true_items.by_label("free", free, items, factors)
        estimated = loads if free is None else np.asarray(free, bool)
        if estimated.shape not in ((), values.shape):
            raise ValueError(f"`free` has shape {estimated.shape}, but needs {values.shape}.")
        persons = described_persons(Labels(items, factors, scale), by, covariates, dif)
        coding, bank = persons.coding, [] if fixed is None else as_list(fixed)
        for name in (name for name in bank if name not in items):
            hint = suggestion(name, items, "items")
            raise ValueError(f"fixed= names {name!r}, which is not an item. {hint}")
        if bank and reference is not None:
            raise ValueError("The items in fixed= set the scale, so drop reference=.")
        known = np.array([item in bank for item in items])
        tied = tied_slopes(kinds, False) | (np.isscalar(slopes) and estimated.all()) & ~nominal
        # A bank's common slope is that of every item that shares it.
        free = estimated & ~(known | (tied & known[tied].any()))[:, None]
        spec = specify(
            Labels(items, factors, scale, (), coding.groups, coding.covariates, coding.splits),
            np.isfinite(np.pad(cuts, ((0, 0), (1, 0)))),
            np.broadcast_to(free, values.shape),
            fixed=values,
            fixed_intercepts=np.where(known[:, None], cuts, np.nan),
            fixed_category_slopes=by_category if nominal.any() else np.nan,
            common_slope=tied,
            common_guess=np.isscalar(guessing),
            reference=0 if bank else reference_position(coding.groups, reference),
            lkj_eta=None if correlation is None or len(factors) == 1 else 1.0,
            **with_guessing(linked(kinds, link), np.where(known, chances, np.nan)),
        )
        self.design = Design(persons, spec)
        correlation = true_items.checked_correlation(correlation, factors)
        rows = Rows(cuts, values, chances[:, None], by_category)
        own = Parameters(cuts, values, correlation, np.zeros(0))
        own = own.with_rows(true_items.true_rows(spec.map, rows, items))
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
        truth.design = replace(design, responses=design.responses.without_cells().select(kept))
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
            persons,
            person=person,
            item=item,
            category=0 * item,
            persons=range(n_persons),
            scales={},
        )
        design = Design(responses, spec)
        answers = simulate_responses(design, self.parameters, rng)
        return design.with_categories(answers).with_chosen_categories()


def check_sample(n_persons: int, missing: float) -> None:
    """Refuse a sample size or a share of missing responses that makes no sense."""
    check_at_least("n_persons", n_persons, 1)
    if not isinstance(missing, Real) or not 0 <= missing < 1:
        raise ValueError(f"`missing` is a share from 0 up to, but not including, 1: got {missing}.")


def _some_cells(n_cells: int, share: float, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(n_cells, rng.binomial(n_cells, share), replace=False, shuffle=False))
