"""Matching a fit to the model that a user passes with it."""

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.data.order import DRAW_DIMS, data_group, in_order
from pymc_fiducial.graph.pymc_internals import likelihood_data


def check_same_data(idata: xr.DataTree, model: pm.Model) -> list[xr.Dataset]:
    """Refuse a fit of other data than the model's, and return its data in the model's order."""
    names = ("observed_data", "constant_data")
    groups = [in_order(data_group(idata, name), model.coords) for name in names]
    for name, value in likelihood_data(model).items():
        for stored in (group[name] for group in groups if name in group):
            table = _with_model_axes(stored, model).values
            if not np.array_equal(table.squeeze(), value.squeeze(), equal_nan=True):
                raise ValueError(
                    f"The data of `{name}` differ between the fit and the model. Pass the whole "
                    "fit, and the model with the data that were sampled: undo any pm.set_data."
                )
    return groups


def in_model_order(idata: xr.DataTree, posterior: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """Put the posterior's labels in the model's order, unless the fit is of other data."""
    labels = dict(model.coords)
    # Labels that only `idata_kwargs` gave are in order where the data agree.
    for group in check_same_data(idata, model):
        labels = dict(group.indexes) | labels
    posterior = in_order(posterior, {dim: x for dim, x in labels.items() if dim not in DRAW_DIMS})
    return posterior.map(_with_model_axes, model=model, keep_attrs=True)


def _with_model_axes(variable: xr.DataArray, model: pm.Model) -> xr.DataArray:
    """Undo any transposing, also of the dimensions that PyMC named itself."""
    own = set(variable.dims) - set(DRAW_DIMS)
    named = model.named_vars_to_dims.get(variable.name) or [None] * len(own)
    dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]
    return variable.transpose(..., *dims) if sorted(own, key=str) == sorted(dims) else variable
