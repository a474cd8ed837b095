"""Undoing what Bambi does around its PyMC model: it centres predictors, and edits the draws."""

import gc
import sys
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.evaluate import sources

#: How the dimension of a group term, such as ``(1|person)``, ends.
GROUP_DIM = "__factor_dim"


def inner_model(model: Any) -> Any:
    """Return the PyMC model inside a Bambi model, built if need be, and anything else as it is."""
    from_bambi = isinstance(model, getattr(sys.modules.get("bambi"), "Model", ()))
    if not from_bambi:
        return model
    if not model.built:
        model.build()
    _tag_centring(model.backend)
    return model.backend.model


def is_bambi(model: pm.Model) -> bool:
    """Say whether Bambi made a PyMC model."""
    return "__obs__" in model.coords


def centring(model: pm.Model) -> dict[str, dict[str, Floats]] | None:
    """Return, for the intercept's name, the means that were taken from each term's predictors.

    Only Bambi's backend keeps them, and `inner_model` copies them from there. A PyMC model that the
    user took out has no link back, so its backend is looked for among the live objects. The result
    is None if that is gone.
    """
    if not is_bambi(model):
        return {}
    tag = model.observed_RVs[0].tag
    if not hasattr(tag, "centring"):
        kind = getattr(sys.modules.get("bambi.backend.pymc"), "PyMCModel", None)
        for backend in (x for x in gc.get_objects() if type(x) is kind and x.model is model):
            _tag_centring(backend)
    return getattr(tag, "centring", None)


def _tag_centring(backend: Any) -> None:
    found = {}
    for built in backend.distributional_components.values():
        if (predictors := built.design_matrix_without_intercept) is not None:
            intercept, terms = built.component.intercept_term, built.component.common_terms
            widths = [np.size(term.data) // len(predictors) for term in terms.values()]
            means = np.split(predictors.mean(axis=0), np.cumsum(widths)[:-1])
            names = [term.alias or term.name for term in (intercept, *terms.values())]
            found[names[0]] = dict(zip(names[1:], means, strict=True))
    for rv in backend.model.observed_RVs:
        rv.tag.centring = found


def as_sampled(posterior: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """Give the draws from Bambi's ``fit`` back their offsets and their centred intercept."""
    if posterior.attrs.get("modeling_interface") != "bambi":
        return posterior
    if (shifts := centring(model)) is None and "Intercept" in posterior:
        raise ValueError(
            "Bambi changed the intercept of this fit after sampling. Pass the Bambi model, or "
            "`model.backend.model` of one that is still kept in a variable."
        )
    restored = {}
    for name, means in (shifts or {}).items():
        restored[name] = posterior[name].transpose("chain", "draw").copy()
        for term, mean in means.items():
            values = posterior[term].transpose("chain", "draw", ...).to_numpy()
            restored[name] += values.reshape(*values.shape[:2], -1) @ mean
    for offset in {str(rv.name) for rv in model.free_RVs}.difference(posterior):
        if (term := offset.removesuffix("_offset")) in posterior:
            [scale] = {x.name for x in sources([model[term]], model.free_RVs)} - {offset}
            restored[offset] = posterior[term] / posterior[scale]
    return posterior.assign(restored)
