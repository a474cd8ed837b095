"""Groups, covariates and banks in a saved fit: what format 2 adds to its data and its draws."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import Population, scales_and_correlations
from pymc_fiducial.model.responses import Coding, Responses
from pymc_fiducial.model.spec import ModelSpec

#: The label of the only group, in a model with a bank and no groups.
ONLY_GROUP = "all"


def group_labels(spec: ModelSpec) -> tuple[Any, ...]:
    """Name every group of the population."""
    return spec.labels.groups or (ONLY_GROUP,)


def population_coordinates(design: Design) -> dict[str, Any]:
    """Return the labels of the dimensions that the design needs."""
    spec, levels = design.spec, design.responses.coding.levels
    named = tuple(dict.fromkeys(level for own in levels.values() for level in own))
    coords = {
        "group": group_labels(spec) if spec.population.free_groups.any() else (),
        "covariate": spec.labels.covariates,
        "covariate_column": tuple(levels) if named else (),
        "covariate_level": named,
    }
    return {dim: labels for dim, labels in coords.items() if labels}


def population_arrays(design: Design) -> dict[str, tuple[Any, tuple[str, ...]]]:
    """Return the arrays for ``constant_data``. PyMC's data hold no NaN, so infinity marks gaps."""
    spec, responses, coding = design.spec, design.responses, design.responses.coding
    population, coords = spec.population, population_coordinates(design)
    arrays: dict[str, tuple[Any, tuple[str, ...]]] = {}
    if "group" in coords and spec.labels.groups:
        arrays["person_group"] = responses.groups, ("person",)
    if "group" in coords and population.reference is not None:
        arrays["reference_group"] = population.reference, ()
    if coding.splits:
        arrays["item_group"] = [coding.splits.get(x, -1) for x in responses.items], ("item",)
    if "covariate" in coords:
        arrays["person_covariate"] = responses.covariates, ("person", "covariate")
        centres = coding.centres or np.zeros(population.n_covariates)
        arrays["covariate_centre"] = centres, ("covariate",)
    if "covariate_level" in coords:
        ranks = [pd.Index(x).get_indexer(coords["covariate_level"]) for x in coding.levels.values()]
        arrays["level_rank"] = ranks, ("covariate_column", "covariate_level")
    if population.reference is None:
        known = spec.thresholds & ~spec.map.free_intercepts
        intercepts = np.where(known, spec.map.fixed_intercepts, np.inf)
        arrays["fixed_intercept"] = np.insert(intercepts, 0, np.inf, axis=1), ("item", "category")
        if spec.ordinal:
            arrays["base_category"] = spec.possible.argmax(axis=1), ("item",)
        slopes, several = np.where(spec.map.free, np.inf, spec.map.fixed_slopes), spec.n_factors > 1
        arrays["fixed_slope"] = (
            (slopes, ("item", "factor")) if several else (slopes[:, 0], ("item",))
        )
        if population.full_covariance:
            arrays["correlated_groups"] = 1, ()
    return arrays


def saved_population(data: xr.Dataset, responses: Responses) -> dict[str, Any]:
    """Invert `population_arrays` on data in their saved order, to arguments of `Design.of`."""
    structure: dict[str, Any] = {}
    coding = Coding()
    if "person_group" in data:
        coding = coding._replace(groups=tuple(data["group"].values.tolist()))
        responses = replace(responses, group=data["person_group"].values.astype(np.intp))
    if "reference_group" in data:
        structure["reference"] = int(data["reference_group"].item())
    if "link_item" in data:  # the fit is on another's scale, where no group is standard
        structure["reference"] = None
    if "item_group" in data:
        groups = zip(responses.items, data["item_group"].values, strict=True)
        coding = coding._replace(splits={item: int(g) for item, g in groups if g >= 0})
    if "person_covariate" in data:
        structure["covariates"] = names = tuple(data["covariate"].values.tolist())
        levels: dict[str, tuple[str, ...]] = dict.fromkeys(map(str, names), ())
        if "level_rank" in data:
            ranks = data["level_rank"].to_pandas().iterrows()
            levels = {name: tuple(row[row >= 0].sort_values().index) for name, row in ranks}
        coding = coding._replace(levels=levels, centres=tuple(data["covariate_centre"].values))
        responses = replace(responses, covariates=data["person_covariate"].values.astype(float))
    if "fixed_intercept" in data:
        intercepts = data["fixed_intercept"].values[:, 1:].astype(float)
        slopes = data["fixed_slope"].values.reshape(len(intercepts), -1).astype(float)
        structure["fixed_intercepts"] = np.where(np.isinf(intercepts), np.nan, intercepts)
        structure |= {"fixed": slopes, "free": np.isinf(slopes)}
        structure["bases"] = data["base_category"].values if "base_category" in data else -1
        structure["lkj_eta"] = 1.0 if "correlated_groups" in data else None
    return structure | {"responses": replace(responses, coding=coding), "groups": coding.groups}


def population_dims(population: Population) -> dict[str, tuple[str, ...]]:
    """Return the dimensions of each variable that the population adds to the posterior."""
    dims: dict[str, tuple[str, ...]] = {}
    if population.free_groups.any():
        dims = dict.fromkeys(["group_mean", "group_sd"], ("group", "factor"))
        if population.full_covariance:
            dims["group_correlation"] = ("group", "factor", "factor_bis")
    return dims | ({"coefficient": ("covariate", "factor")} if population.n_covariates else {})


def population_draws(population: Population, parameters: Parameters) -> dict[str, Floats]:
    """Return the values of the variables in `population_dims`."""
    means, covariances, regression = population.moments(parameters)
    names = "group_mean", "group_sd", "group_correlation", "coefficient"
    values = dict(
        zip(names, (means, *scales_and_correlations(covariances), regression), strict=True)
    )
    return {name: values[name] for name in population_dims(population)}


def with_population(
    population: Population, parameters: Parameters, values: Callable[..., Floats]
) -> Parameters:
    """Invert `population_draws`; `values` looks a variable up by its name and dimensions."""
    found = {name: values(name, *dims) for name, dims in population_dims(population).items()}
    if not found:
        return parameters
    means, covariances, regression = population.moments(parameters)
    if (scales := found.get("group_sd")) is not None:
        correlations = found.get("group_correlation", np.eye(population.n_factors))
        covariances = correlations * scales[..., None] * scales[..., None, :]
    return parameters._replace(
        group_means=found.get("group_mean", means),
        group_covariances=covariances,
        regression=found.get("coefficient", regression),
    )
