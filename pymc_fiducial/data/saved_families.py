"""Item families in a saved fit: what format 2 adds for items that are not cumulative logits."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_fiducial.model.families import FAMILIES
from pymc_fiducial.model.spec import ModelSpec


def family_arrays(spec: ModelSpec) -> dict[str, tuple[Any, tuple[str, ...]]]:
    """Return the arrays for ``constant_data``. PyMC's data hold no NaN, so infinity marks gaps."""
    rows, arrays = spec.map, dict[str, tuple[Any, tuple[str, ...]]]()
    if any(codes := list(map(FAMILIES.index, spec.families))):
        arrays["item_family"] = codes, ("item",)
    if rows.tied.any() and not rows.common_slope:
        arrays["tied_slope"] = rows.tied.any(axis=1).astype(np.int8), ("item",)
    guesses, slopes = (
        np.where((numbers < 0) & ~np.isnan(values), values, np.inf)
        for numbers, values in zip(rows.leading[2:], rows.fixed[2:], strict=True)
    )
    if np.isfinite(guesses).any():
        arrays["fixed_guessing_logit"] = guesses[:, 0], ("item",)
    if rows.ties.guesses.any():
        arrays["common_guessing"] = 1, ()
    if (spec.given & spec.items_with("nominal")).any():
        slopes, dims = np.insert(slopes, 0, np.inf, axis=1), ("item", "category", "factor")
        several = spec.n_factors > 1
        arrays["fixed_category_slope"] = (slopes, dims) if several else (slopes[..., 0], dims[:2])
    return arrays


def saved_families(data: xr.Dataset) -> dict[str, Any]:
    """Invert `family_arrays` on data in their saved order, to arguments of `Design.of`."""
    structure: dict[str, Any] = {"common_guess": "common_guessing" in data}
    if "item_family" in data:
        structure["family"] = [FAMILIES[int(code)] for code in data["item_family"].values]
    if "tied_slope" in data:
        structure["common_slope"] = data["tied_slope"].values > 0
    if (logits := data.get("fixed_guessing_logit")) is not None:
        structure["fixed_guesses"] = logits.where(np.isfinite(logits)).values
    if (slopes := data.get("fixed_category_slope")) is not None:
        values = slopes.where(np.isfinite(slopes)).values
        structure["fixed_category_slopes"] = np.atleast_3d(values)[:, 1:]
    return structure
