"""Writing a design as a PyMC model.

Sizes and indices are data, never constants, so that PyTensor's disk cache serves every data set.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_fiducial.builders import item_variables
from pymc_fiducial.builders.abilities import add_abilities
from pymc_fiducial.builders.likelihoods import passing_log_odds, probabilities
from pymc_fiducial.builders.priors import Priors, lkj_eta
from pymc_fiducial.data import saved
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import FAMILIES, ItemFamily, MultinomialLogit
from pymc_fiducial.model.spec import ModelSpec


def assemble(design: Design, ordinal: bool, priors: Priors) -> pm.Model:
    """Return the model of a checked design, with all that a saved fit needs among its data."""
    spec, complete = design.spec, saved.is_complete(design)
    ordinal |= any(isinstance(family, MultinomialLogit) for family in spec.families)
    with pm.Model(coords=saved.coordinates(design), model=None) as model:
        item_variables.register(saved.constants(design))
        intercept = item_variables.intercepts(spec, priors, ordinal)
        slope = item_variables.slopes(spec, priors)
        by_category = item_variables.category_slopes(spec, priors)
        guessing = item_variables.guessing(spec, priors)
        ability = add_abilities(design, lkj_eta(priors))

        def by_cell(values: TensorVariable) -> TensorVariable:
            return values if complete or not values.ndim else values[model["response_item"]]

        ability = ability[:, None] if complete else ability[model["response_person"]]
        if by_category is not None:
            slope = _known(by_category) + (0.0 if slope is None else _known(slope)[:, None])
            ability = ability[..., None, :] if design.n_factors > 1 else ability[..., None]
        assert slope is not None
        if complete and design.n_factors > 1 and by_category is None:
            effect = ability[:, 0] @ slope.T
        else:
            effect = ability * by_cell(slope)
            effect = effect if design.n_factors == 1 else effect.sum(axis=-1)

        dims = ("person", "item") if complete else ("cell",)
        observed = design.responses.category.reshape((-1, design.n_items) if complete else -1)
        data = pm.Data("observed_response", observed, dims=dims)
        # In the data's own type, or else a fit would hold them a second time as constant data.
        shared = {"observed": data, "dims": dims, "dtype": data.dtype}
        intercept = by_cell(intercept)
        codes = by_cell(model.named_vars.get("item_family", pt.zeros(1)))
        chance = pt.zeros(codes.shape) + (0.0 if guessing is None else by_cell(guessing))
        by_family = partial(_by_family, spec, codes, len(dims) - 1)
        if ordinal and "item_family" not in model:
            pm.OrderedLogistic("response", effect, -intercept, compute_p=False, **shared)
        elif ordinal:
            closed = np.where(spec.possible, 0.0, -np.inf)
            offset = by_cell(pm.Data("category_offset", closed, dims=("item", "category")))
            logits = intercept + (effect[..., None] if by_category is None else effect)
            p = by_family(lambda x, k: probabilities(x, logits[..., k, :], chance[k], offset[k]))
            pm.Categorical("response", p=p, **shared)
        else:
            logits = intercept + effect
            logit_p = by_family(lambda x, k: passing_log_odds(x, logits[..., k], chance[k]))
            pm.Bernoulli("response", logit_p=logit_p, **shared)
    return model


def _by_family(
    spec: ModelSpec,
    codes: TensorVariable,
    axis: int,
    function: Callable[[ItemFamily, Any], TensorVariable],
) -> TensorVariable:
    """Join a function's values for each family and its items or cells, whose `codes` tell it."""
    families = sorted(set(spec.families), key=FAMILIES.index)
    if len(families) == 1:
        return function(families[0], slice(None))
    members = [pt.eq(codes, FAMILIES.index(family)).nonzero()[0] for family in families]
    joined = pt.concatenate(list(map(function, families, members)), axis)
    return pt.take(joined, pt.argsort(pt.concatenate(members)), axis=axis)


def _known(values: TensorVariable) -> TensorVariable:
    return pt.where(pt.isnan(values), 0.0, values)
