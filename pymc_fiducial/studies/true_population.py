"""The persons of a true model: their groups and covariates, and the laws of their abilities."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.data.background import with_background
from pymc_fiducial.data.by_person import by_person
from pymc_fiducial.data.labels import as_list, as_text, suggestion
from pymc_fiducial.data.saved_population import group_labels
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import Labels, ModelSpec
from pymc_fiducial.studies.true_items import by_label
from pymc_fiducial.subsets import evenly_spaced


def described_persons(labels: Labels, by: Any, covariates: Any, dif: Any) -> Responses:
    """Code groups and covariates as a builder does, in responses that have no cells."""
    given = {"by": by, "covariates": covariates}
    by = pd.Series(by) if isinstance(by, Mapping) else by
    first = by if covariates is None else covariates
    index = pd.DataFrame([] if first is None else first).index
    frames = [None if x is None else by_person(x, index, name) for name, x in given.items()]
    # Covariates are checked among the persons with a response, so each is lent one.
    each = np.arange(len(index))
    lent = Responses(each, 0 * each, 0 * each, index, labels.items, labels.categories)
    persons = with_background(lent, *frames).without_cells()
    splits: dict[Hashable, int] = {}
    for name in [] if dif is None else as_list(dif):
        rows = {f"{as_text(name)}, {group}": g for g, group in enumerate(persons.coding.groups)}
        if not rows or name in labels.items or not rows.keys() <= set(labels.items):
            raise ValueError(
                f"dif= names {name!r}, so give the groups in by=, and in place of that item a row "
                f"of `intercepts` and `slopes` for each group: {list(rows) or f'{name}, group'!r}."
            )
        splits.update(rows.items())
    return replace(persons, coding=persons.coding._replace(splits=splits))


def representatives(persons: Responses, n_persons: int) -> Ints:
    """Choose so many of the persons, in their order, as evenly as keeps each group's share."""
    count = len(persons.persons)
    # A fixed shuffle keeps any period in the covariates from beating with that of the choice.
    ranked = np.lexsort([np.random.default_rng(0).random(count), persons.groups])
    return np.sort(ranked[evenly_spaced(n_persons, count)])


def with_laws(
    spec: ModelSpec, parameters: Parameters, mean: Any, sd: Any, coefficient: Any
) -> Parameters:
    """Add the values that `TrueModel` takes by group and covariate. Groups share correlations."""
    population, groups = spec.population, group_labels(spec)
    means = _by_name("group_mean", mean, groups, "groups", spec, 0.0)
    scales = _by_name("group_sd", sd, groups, "groups", spec, 1.0)
    regression = _by_name("coefficient", coefficient, spec.labels.covariates, "covariates", spec, 0)
    if (scales <= 0).any():
        raise ValueError(f"`group_sd` must be positive, but is {sd}.")
    if (home := population.reference) is not None and (
        means[home].any() or (scales[home] != 1).any()
    ):
        raise ValueError(
            f"Group {groups[home]!r} sets the scale, with a mean of 0 and a standard deviation of "
            "1. Leave it out of `group_mean` and `group_sd`, or pass reference= or fixed=."
        )
    if population.is_standard:
        return parameters
    return parameters._replace(
        correlation=np.eye(spec.n_factors) if home is None else parameters.correlation,
        group_means=means,
        group_covariances=parameters.correlation * scales[..., None] * scales[:, None],
        regression=regression,
    )


def _by_name(
    argument: str,
    given: Any,
    names: tuple[Hashable, ...],
    plural: str,
    spec: ModelSpec,
    default: float,
) -> Floats:
    """Return (name, factor) values from a mapping of some names to a number, or one a factor."""
    values, texts = np.full((len(names), spec.n_factors), float(default)), list(map(as_text, names))
    if not isinstance(given, Mapping | pd.Series | None):
        raise TypeError(f"`{argument}` maps {plural} to values, such as {{'name': 0.5}}.")
    for name, value in () if given is None else given.items():
        if as_text(name) not in texts:
            hint = suggestion(name, names, plural) if names else "Give them in covariates=."
            raise ValueError(
                f"`{argument}` names {name!r}, which is not among the {plural}. {hint}"
            )
        value = by_label(argument, value, spec.labels.factors)
        if np.shape(value) not in ((), (spec.n_factors,)) or not np.isfinite(value).all():
            raise ValueError(
                f"`{argument}` has {value!r} for {name!r}. Give a finite number, or one for each "
                f"of the {spec.n_factors} factors."
            )
        values[texts.index(as_text(name))] = value
    return values


def background_columns(persons: Responses) -> list[tuple[str, Any]]:
    """Return the persons' groups and covariates by name, as a user would give them."""
    coding, columns = persons.coding, []
    if coding.groups:
        columns.append(("group", pd.Categorical.from_codes(persons.groups, coding.groups)))
    if persons.covariates is not None:
        ends = np.cumsum([len(levels[1:]) or 1 for levels in coding.levels.values()])
        parts = np.split(persons.covariates + coding.centres, ends[:-1], axis=1)
        for (name, levels), part in zip(coding.levels.items(), parts, strict=True):
            codes = (part > 0.5) @ np.arange(1, part.shape[1] + 1)
            # Undoing the centring leaves whole numbers off by a rounding error.
            whole = np.allclose(part, part.round(), rtol=0, atol=1e-12 * np.abs(part).max())
            numbers = part[:, 0].round() + 0.0 if whole else part[:, 0]
            columns.append((name, pd.Categorical.from_codes(codes, levels) if levels else numbers))
    return columns
