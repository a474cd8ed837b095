"""The saved format: a design as the constant and observed data of a fit.

A builder registers these arrays as the model's data, PyMC copies them into every fit, and the
result functions rebuild the design from them. Any change of meaning needs a new `FORMAT_VERSION`.
A fit is marked as format 1 unless a reader of that format would misread it.
"""

from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.data.order import WHOLE_FIT, data_group, in_order, row_order
from pymc_fiducial.data.saved_families import family_arrays, saved_families
from pymc_fiducial.data.saved_population import (
    population_arrays,
    population_coordinates,
    saved_population,
)
from pymc_fiducial.data.saved_scales import coding_arrays, coding_coordinates, saved_scales
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.responses import Responses, Scale

FORMAT_VERSION = 2
#: The label of the only factor, in models that have no factor dimension.
ONLY_FACTOR = "F1"
#: The variables that hold each of the `Rows`. Guessing is a probability there.
ITEM_VARIABLES = ("intercept", "slope", "guessing", "category_slope")
#: Dimensions whose lengths are saved, since no other array would show a selection from them.
_COUNTED = ("factor", "group", "covariate", "covariate_column")
_LABELLED = ("person", "item", "category", *_COUNTED)

#: The value and dimensions of each array, by name.
type Arrays = dict[str, tuple[np.ndarray, tuple[str, ...]]]


def is_complete(design: Design) -> bool:
    """Whether every person answered every item, so that responses are stored as a table."""
    return len(design.responses) == design.n_persons * design.n_items


def coordinates(design: Design) -> dict[str, Any]:
    """Return the labels of the saved arrays' dimensions."""
    labels = design.spec.labels
    coords = {
        "person": design.responses.persons,
        "item": labels.items,
        "category": labels.categories,
        **coding_coordinates(design.responses),
        **population_coordinates(design),
    }
    return coords | ({"factor": labels.factors} if design.n_factors > 1 else {})


def constants(design: Design) -> Arrays:
    """Return the arrays that belong in ``constant_data``."""
    spec, responses = design.spec, design.responses
    newer = population_arrays(design) | family_arrays(spec)
    usual = Scale.of(responses.categories).positions
    recoded = any(scale.positions != usual for scale in responses.scales.values())
    # Dimensions reach a fit only through a variable, hence the counts.
    arrays: dict[str, tuple[Any, tuple[str, ...]]] = {
        "fiducial_format": (FORMAT_VERSION if newer or recoded else 1, ()),
        "category_count": (responses.counts, ("item", "category")),
        "response_count": (responses.answered, ("person",)),
        **coding_arrays(responses),
        **newer,
    }
    for dim, labels in coordinates(design).items():
        if dim in _LABELLED:
            arrays[f"{dim}_position"] = (np.arange(len(labels)), (dim,))
        if dim in _COUNTED:
            arrays[f"{dim}_count"] = (len(labels), ())
    if not is_complete(design):
        arrays["response_person"] = (responses.person, ("cell",))
        arrays["response_item"] = (responses.item, ("cell",))
    if design.n_factors > 1:
        arrays["loading_pattern"] = (spec.map.free.astype(np.int8), ("item", "factor"))
    if spec.map.common_slope:
        arrays["common_slope"] = (1, ())
    if spec.population.correlated:
        arrays["lkj_eta"] = (spec.population.lkj_eta, ())
    return {name: (np.asarray(value), dims) for name, (value, dims) in arrays.items()}


def bounds(role: str, limits: Floats) -> Arrays:
    """Return the array for the (item, column, 2) supports of the "intercept" or "slope" priors."""
    if limits.shape[1] == 1:
        return {f"{role}_bounds": (limits[:, 0], ("item", "bound"))}
    return {f"{role}_bounds": (limits, ("item", "factor", "bound"))}


def is_saved(idata: xr.DataTree) -> bool:
    """Whether a fit comes from a builder's model."""
    return "constant_data" in idata.children and "fiducial_format" in idata["constant_data"]


def declared_abilities(names: Container[str]) -> str | None:
    """Name the free variable of the abilities, if a model with these variables is a builder's."""
    if "fiducial_format" not in names:
        return None
    return "whitened_ability" if "whitened_ability" in names else "ability"


def saved_design(idata: xr.DataTree) -> Design:
    """Rebuild the design from the fit of a builder's model."""
    data = data_group(idata, "constant_data")
    version = int(data["fiducial_format"].item())
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This fit is in format {version}, and this version of pymc_fiducial reads formats up "
            f"to {FORMAT_VERSION}. Upgrade pymc_fiducial to read it."
        )
    if "observed_data" not in idata.children:
        raise ValueError("This fit has lost its observed_data group, which holds the responses.")
    data = in_saved_order(idata)
    labels = {dim: data.indexes[dim] for dim in ("person", "item")} | {"cell": None}
    response = in_order(data_group(idata, "observed_data"), labels)["response"]
    if "response_person" in data:
        person, item = data["response_person"].values, data["response_item"].values
    else:
        response = response.transpose("person", "item")
        person, item = np.indices(response.shape).reshape(2, -1)
    cells = [x.ravel().astype(np.intp, copy=False) for x in (person, item, response.values)]
    person, item, category = cells
    shape = [data.sizes[dim] for dim in _LABELLED[:3]]
    if any(len(x) != len(item) or x.max() >= size for x, size in zip(cells, shape, strict=True)):
        raise _altered()
    if "item_position" not in data:
        data = _by_counts(data, item, category)
    several = "loading_pattern" in data
    responses = Responses(
        person,
        item,
        category,
        data.indexes["person"].rename(None),
        tuple(data["item"].values.tolist()),
        tuple(data["category"].values.tolist()),
        scales=saved_scales(data),
    )
    _check_counts(responses, data)
    free = data["loading_pattern"].values > 0 if several else np.ones((data.sizes["item"], 1), bool)
    structure: dict[str, Any] = {
        "free": free,
        "factors": tuple(data["factor"].values.tolist()) if several else (ONLY_FACTOR,),
        "common_slope": "common_slope" in data,
        "lkj_eta": float(data["lkj_eta"].item()) if "lkj_eta" in data else None,
        "bounds": Bounds(_saved_bounds(data, "intercept"), _saved_bounds(data, "slope")),
    }
    return Design.of(**structure | saved_families(data) | saved_population(data, responses))


def _check_counts(responses: Responses, data: xr.Dataset) -> None:
    """Refuse responses that differ from the saved counts in more than what was answered."""
    counts, saved = responses.counts, data["category_count"].values
    same = (
        np.array_equal(responses.answered, data["response_count"])
        and np.array_equal(counts.sum(axis=1), saved.sum(axis=1))
        and (counts.shape[1] == 2 or np.array_equal(counts > 0, saved > 0))
    )
    if not same:
        raise _altered()


def _altered() -> ValueError:
    return ValueError(
        "The responses no longer match the persons, items and categories that the builder saw. "
        f"{WHOLE_FIT} A fit saved without `person_position` must keep its order too. For other "
        "persons, cells or categories, call the builder again instead of pm.set_data."
    )


def in_saved_order(idata: xr.DataTree) -> xr.Dataset:
    """Return the constant data, with any sorting or transposing undone."""
    data = data_group(idata, "constant_data")
    if not {"person", "item", "category"} <= data.indexes.keys():
        raise ValueError(f"This fit has lost labels of persons, items or categories. {WHOLE_FIT}")
    for dim in _LABELLED:
        if (name := f"{dim}_position") in data:
            size = int(data[f"{dim}_count"].item()) if dim in _COUNTED else data[name].size
            if not np.array_equal(np.sort(data[name], axis=None), np.arange(size)):
                raise ValueError(f"Some {dim} labels were selected from this fit. {WHOLE_FIT}")
            data = data.sortby(name)
    data = in_order(data, {"cell": None, "bound": None})
    return data.transpose(*_LABELLED, ..., missing_dims="ignore")


def _by_counts(data: xr.Dataset, item: Ints, category: Ints) -> xr.Dataset:
    """Recover what the counts tell of the order of a fit that has no positions."""
    saved = data["category_count"].values
    codes = item * saved.shape[1] + category
    counts = np.bincount(codes, minlength=saved.size).reshape(saved.shape)
    if "loading_pattern" in data and data["loading_pattern"].all():
        names = [f"F{k + 1}" for k in range(data.sizes["factor"])]
        data = data.sel(factor=names) if set(names) == set(data["factor"].values) else data
    # Other numbers than were saved come from pm.set_data, not from sorting.
    if (saved == counts).all() or (np.sort(saved, axis=None) != np.sort(counts, axis=None)).any():
        return data
    if (order := row_order(saved.T, counts.T)) is not None:
        return data.isel(category=order)
    if "response_item" in data and (order := row_order(saved, counts)) is not None:
        return data.isel(item=order)
    raise _altered()


def _saved_bounds(data: xr.Dataset, role: str) -> Floats | None:
    name = f"{role}_bounds"
    return data[name].values.reshape(data.sizes["item"], -1, 2) if name in data else None
