"""The items' scales in a saved fit, so that new persons' responses are coded in the same way.

A fit without these arrays has the test's categories as every item's codes.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from pymc_fiducial.data.labels import storable
from pymc_fiducial.model.responses import Responses, Scale


def coding_coordinates(responses: Responses) -> dict[str, Any]:
    """Return the labels of the codes, if any item has a scale of its own."""
    codes = dict.fromkeys(code for scale in responses.scales.values() for code in scale.positions)
    return {"response_code": storable(list(codes)).unique()} if codes else {}


def coding_arrays(responses: Responses) -> dict[str, tuple[Any, tuple[str, ...]]]:
    """Return the arrays for ``constant_data``, each with its dimensions."""
    codes = coding_coordinates(responses).get("response_code")
    if codes is None:
        return {}
    scales = list(map(responses.scale, responses.items))
    table = np.full((len(scales), len(codes)), -1, np.int16)
    columns = Scale.of(tuple(codes))
    for row, scale in zip(table, scales, strict=True):
        for code, position in scale.positions.items():
            row[columns.position(code)] = position
    return {
        "code_category": (table, ("item", "response_code")),
        "scale_declared": (np.array([scale.declared for scale in scales], np.int8), ("item",)),
    }


def saved_scales(data: xr.Dataset) -> dict[Hashable, Scale]:
    """Read the scales from a fit's ``constant_data``."""
    if "code_category" not in data:
        return {}
    table = data["code_category"].transpose("item", "response_code").to_pandas().astype(int)
    return {
        item: Scale(row[row >= 0].sort_values().to_dict(), bool(declared))
        for (item, row), declared in zip(
            table.iterrows(), data["scale_declared"].values, strict=True
        )
    }
