"""Small data sets with groups, covariates and banks, and models of every kind for them."""

import numpy as np
import pandas as pd
import xarray as xr
from pymc.backends.arviz import find_constants

import pymc_fiducial as pf
from helpers.readings import run

ITEMS = [f"q{j + 1}" for j in range(8)]
FACTORS = {"verbal": ITEMS[:4], "spatial": ITEMS[4:]}


def survey(n=240, n_categories=2, seed=0, shift=0.8):
    """Responses, persons and the true bank. Graded items are coded from 1."""
    rng = np.random.default_rng(seed)
    persons = pd.DataFrame(
        {
            "country": np.resize(["Japan", "Chile", "Kenya"], n),
            "female": rng.integers(2, size=n),
            "age": rng.normal(40, 10, n),
            "school": rng.choice(["public", "private", "home"], n),
        },
        index=[f"p{k}" for k in rng.permutation(n)],
    )
    ability = rng.normal(size=n) + shift * (persons["country"] == "Japan") + 0.5 * persons["female"]
    slopes = np.linspace(1.0, 1.7, 8)
    intercepts = np.linspace(-0.8, 0.2, 8)[:, None] + (n_categories - 2) / 2
    intercepts = intercepts - np.arange(n_categories - 1)
    latent = np.outer(ability, slopes) + rng.logistic(size=(n, 8))
    table = np.sum(latent[..., None] + intercepts > 0, axis=-1) + (n_categories > 2)
    names = ["intercept"] if n_categories == 2 else []
    names = names or [f"intercept[{k}]" for k in range(2, n_categories + 1)]
    bank = pd.DataFrame(intercepts, ITEMS, names).assign(slope=slopes)
    return pd.DataFrame(table, persons.index, ITEMS), persons, bank


def case(name):
    """Return a model that uses the arguments which its name lists."""
    ordinal = "graded" in name
    table, persons, bank = survey(n_categories=4 if ordinal else 2)
    options = {
        "by": {"by": persons["country"]},
        "reference": {"reference": "Japan"},
        "dif": {"dif": ["q3"]},
        "covariates": {"covariates": persons[["female", "age", "school"]]},
        "bank": {"fixed": bank.iloc[[0, 1, 5, 6]]},
        "whole": {"fixed": bank},
    }
    options = {key: x for word in name.split() for key, x in options.get(word, {}).items()}
    if "rasch" in name:
        if "fixed" in options:
            options["fixed"] = options["fixed"].assign(slope=1.3)
        return pf.rasch(table, **options)
    if "correlated" in name or "independent" in name:
        correlated = "correlated" in name
        return pf.confirmatory(table, FACTORS, ordinal=ordinal, correlated=correlated, **options)
    if "exploratory" in name:
        return pf.exploratory(table, 2, ordinal=ordinal, **options)
    return (pf.graded if ordinal else pf.two_pl)(table, **options)


CASES = [
    "by",
    "covariates",
    "bank",
    "whole by",
    "rasch by dif reference",
    "rasch bank covariates",
    "graded by dif covariates",
    "graded bank by",
    "graded whole",
    "correlated by reference covariates",
    "correlated covariates",
    "graded correlated bank",
    "independent by dif",
    "exploratory by covariates",
]


def some_draws(design, n_draws, rng):
    """Draws, on one axis and with abilities, that scatter around one ordinary value."""
    spec = design.spec
    vector = rng.uniform(0.3, 0.6, spec.size) + rng.uniform(-0.1, 0.1, (n_draws, spec.size))
    draws = spec.unpack(vector)
    steps = np.arange(spec.thresholds.shape[1]) * spec.map.free_intercepts
    abilities = rng.normal(size=(n_draws, design.n_persons, design.n_factors))
    return draws._replace(intercepts=draws.intercepts - steps, abilities=abilities)


def written_fit(model, reading, draws):
    """The fit that sampling would return for these draws, by PyTensor's own evaluation."""
    variables = model.unobserved_RVs
    values = reading.write(draws, np.random.default_rng(0))
    values = run(model, model.replace_rvs_by_values(variables), values)
    dims = model.named_vars_to_dims
    coords = {dim: list(labels) for dim, labels in model.coords.items() if labels is not None}

    def group(arrays, *lead):
        data = xr.Dataset({x: ((*lead, *dims.get(x, ())), v) for x, v in arrays.items()})
        return data.assign_coords({dim: coords[dim] for dim in data.dims if dim in coords})

    posterior = {x.name: value[None] for x, value in zip(variables, values, strict=True)}
    groups = {
        "posterior": group(posterior, "chain", "draw"),
        "constant_data": group(find_constants(model)),
        "observed_data": group({"response": model["observed_response"].get_value()}),
    }
    return xr.DataTree.from_dict(groups)
