"""Fits in the saved format whose draws are made up, for testing what is computed from draws."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_fiducial.data import saved
from pymc_fiducial.studies.truth import TrueModel

AWKWARD = [
    "cost $5 or $6",
    r"$\frac{",
    "_Größe é ñ",
    "How often do you " + "really " * 12 + "worry?",
]


def true_model(n_items, n_factors=1, n_categories=2, structure="exploratory", names=(), seed=0):
    """Ordinary items; `structure` is "exploratory", "correlated" or "bifactor"."""
    rng = np.random.default_rng(seed)
    steps = np.arange(n_categories - 1)
    intercepts = 0.8 * rng.normal(size=(n_items, 1)) + 1.1 * (steps.mean() - steps)
    slopes = rng.uniform(0.8, 2, (n_items, n_factors))
    general = structure == "bifactor"
    home = general + np.arange(n_items) * (n_factors - general) // n_items
    own = (home[:, None] == np.arange(n_factors)) | (general & (np.arange(n_factors) == 0))
    slopes *= np.where(own, 1.0, 0.15 if structure == "exploratory" else 0.0)
    items = [*names, *(f"item{j + 1}" for j in range(len(names), n_items))]
    correlation = 0.5 + 0.5 * np.eye(n_factors) if structure == "correlated" else None
    return TrueModel(pd.DataFrame(intercepts, items), slopes, correlation=correlation)


def scattered(truth, n_draws, spread, seed=0):
    """Draws, on one axis, that scatter around the true item parameters."""
    rng = np.random.default_rng(seed)
    draws = truth.parameters.apply(lambda values: np.repeat(values[None], n_draws, axis=0))
    n_items = truth.design.n_items
    shape = (n_draws, n_items, 1 if truth.design.spec.map.common_slope else truth.design.n_factors)
    scale = np.exp(spread * rng.normal(size=shape))
    return draws._replace(
        intercepts=draws.intercepts + spread * rng.normal(size=(n_draws, n_items, 1)),
        slopes=draws.slopes * (scale[:, :1] if truth.design.spec.map.common_slope else scale),
    )


def as_table(design):
    """The responses as a DataFrame of category positions."""
    table = np.full((design.n_persons, design.n_items), np.nan)
    table[design.responses.person, design.responses.item] = design.responses.category
    return pd.DataFrame(
        table, index=design.responses.persons, columns=list(design.spec.labels.items)
    )


def as_fit(design, draws):
    """A fiducial fit of one chain."""
    coords = {name: list(labels) for name, labels in saved.coordinates(design).items()}
    variables = {
        "intercept": (("draw", "item", "threshold"), draws.intercepts),
        "slope": (("draw", "item", "factor"), draws.slopes),
        "correlation": (("draw", "factor", "factor_bis"), draws.correlation),
    }
    if draws.guesses is not None:
        variables["guessing"] = ("draw", "item"), np.nan_to_num(special.expit(draws.guesses))
    if draws.category_slopes is not None:
        variables["category_slope"] = ("draw", "item", "threshold", "factor"), draws.category_slopes
    constants = {name: (dims, value) for name, (value, dims) in saved.constants(design).items()}
    response = (("cell",), design.responses.category)
    if saved.is_complete(design):
        response = (("person", "item"), design.responses.category.reshape(design.n_persons, -1))
    stats = xr.Dataset({"max_slope": ("draw", np.full(len(draws.slopes), 20.0))})
    groups = {
        "posterior": xr.Dataset(variables).expand_dims("chain"),
        "sample_stats": stats.expand_dims("chain"),
        "constant_data": xr.Dataset(constants, coords),
        "observed_data": xr.Dataset({"response": response}),
    }
    return xr.DataTree.from_dict(groups)


def constructed_fit(truth, n_persons=400, *, n_draws=64, spread=0.1, missing=0.0, seed=0):
    """Simulate responses, and return a fit of them with `scattered` draws, and their table."""
    design = truth.draw(n_persons, np.random.default_rng(seed), missing)
    return as_fit(design, scattered(truth, n_draws, spread, seed)), as_table(design)
