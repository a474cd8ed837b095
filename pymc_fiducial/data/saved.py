"""The saved format: a design as the constant and observed data of a fit.

A builder registers these arrays as the model's data, PyMC copies them into every fit, and the
result functions rebuild the design from them. Any change of meaning needs a new `FORMAT_VERSION`.
"""

from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from pymc_fiducial.array_types import Floats
from pymc_fiducial.data.coding import coding_arrays, coding_coordinates, saved_scales
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.responses import Responses

FORMAT_VERSION = 1
#: The label of the only factor, in models that have no factor dimension.
ONLY_FACTOR = "F1"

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
    }
    return coords | ({"factor": labels.factors} if design.n_factors > 1 else {})


def constants(design: Design) -> Arrays:
    """Return the arrays that belong in ``constant_data``."""
    spec, responses = design.spec, design.responses
    # Dimensions reach a fit only through a variable, hence the counts.
    arrays: dict[str, tuple[Any, tuple[str, ...]]] = {
        "fiducial_format": (FORMAT_VERSION, ()),
        "category_count": (responses.counts, ("item", "category")),
        "response_count": (responses.answered, ("person",)),
        **coding_arrays(responses),
    }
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
    data = idata["constant_data"].to_dataset()
    version = int(data["fiducial_format"].item())
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This fit is in format {version}, and this version of pymc_fiducial reads formats up "
            f"to {FORMAT_VERSION}. Upgrade pymc_fiducial to read it."
        )
    if "observed_data" not in idata.children:
        raise ValueError("This fit has lost its observed_data group, which holds the responses.")
    response = idata["observed_data"].to_dataset()["response"]
    if "response_person" in data:
        person, item = data["response_person"].values, data["response_item"].values
        for index, count in ((person, "response_count"), (item, "category_count")):
            totals = data[count].values.reshape(len(data[count]), -1).sum(axis=1)
            if not np.array_equal(np.bincount(index, minlength=len(totals)), totals):
                raise ValueError(
                    "Persons or items were selected from this fit, which no longer matches its "
                    "responses. Pass the whole fit, and select from the result."
                )
    else:
        response = response.transpose("person", "item")
        person, item = np.indices(response.shape).reshape(2, -1)
    several = "loading_pattern" in data
    responses = Responses(
        person.astype(np.intp, copy=False),
        item.astype(np.intp, copy=False),
        response.values.ravel().astype(np.intp, copy=False),
        data.indexes["person"].rename(None),
        tuple(data["item"].values.tolist()),
        tuple(data["category"].values.tolist()),
        scales=saved_scales(data),
    )
    return Design.of(
        responses,
        data["loading_pattern"].values > 0 if several else np.ones((data.sizes["item"], 1), bool),
        tuple(data["factor"].values.tolist()) if several else (ONLY_FACTOR,),
        common_slope="common_slope" in data,
        lkj_eta=float(data["lkj_eta"].item()) if "lkj_eta" in data else None,
        bounds=Bounds(_saved_bounds(data, "intercept"), _saved_bounds(data, "slope")),
    )


def _saved_bounds(data: xr.Dataset, role: str) -> Floats | None:
    name = f"{role}_bounds"
    return data[name].values.reshape(data.sizes["item"], -1, 2) if name in data else None
