"""Exact quantiles of tiny data sets, and the one check that every sampler must pass.

The quantiles come from rejection sampling straight from the definition of the set inverse, with
`effective_draws` draws; rejection.py makes them. `MAX_SLOPE` bounds the slopes' length under the
Lemma 1 law, and each parameter under the uniform-vertex law.
"""

from dataclasses import replace

import arviz as az
import numpy as np
from scipy import sparse, special

from helpers.designs import design_from_table
from helpers.family_cases import FAMILY_CASES
from pymc_fiducial.model import families
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Rows

PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
MAX_SLOPE = 20.0

CASES = {
    "common_slope": {
        "responses": [[1, 1, 1], [1, 0, 1], [0, 1, 0], [1, 0, 0]],
        "pattern": "common slope",
        "effective_draws": 88044,
        "quantiles": {
            "intercept[0]": [-1.338, 0.137, 1.148, 2.399, 5.061],
            "intercept[1]": [-2.676, -0.939, 0.035, 1.018, 2.991],
            "intercept[2]": [-2.761, -0.956, 0.028, 1.039, 3.044],
            "slope_length[0]": [0.097, 0.497, 1.125, 2.233, 5.9],
        },
    },
    "correlated": {
        "responses": [
            [1, 1, 1, 1],
            [1, 1, 1, 1],
            [1, 0, 1, 1],
            [0, 0, 0, 1],
            [0, 0, 0, 0],
            [0, 0, 0, 0],
        ],
        "pattern": [[1, 0], [0, 1], [1, 0], [0, 1]],
        "lkj_eta": 1.0,
        "effective_draws": 28159,
        "quantiles": {
            "intercept[0]": [-4.694, -1.181, -0.01, 1.123, 4.741],
            "slope_length[0]": [0.19, 0.998, 2.33, 5.048, 12.981],
            "intercept[1]": [-6.549, -2.115, -0.839, 0.1, 1.873],
            "slope_length[1]": [0.143, 0.744, 1.752, 3.916, 11.422],
            "intercept[2]": [-4.809, -1.157, -0.016, 1.155, 4.688],
            "slope_length[2]": [0.186, 0.98, 2.328, 5.035, 13.068],
            "intercept[3]": [-1.885, -0.108, 0.831, 2.075, 6.742],
            "slope_length[3]": [0.135, 0.718, 1.73, 3.916, 11.6],
            "abs_correlation": [0.058, 0.291, 0.565, 0.803, 0.964],
            "slope_product[0,1]": [-3.714, -0.084, 0.742, 4.808, 29.369],
        },
    },
    "graded": {
        "responses": [[2, 2, 1], [2, 1, 1], [1, 2, 0], [1, 1, 1], [0, 0, 0]],
        "pattern": [[1], [1], [1]],
        "effective_draws": 55845,
        "quantiles": {
            "intercept[0,0]": [-1.119, 0.574, 1.762, 3.678, 10.802],
            "intercept[0,1]": [-6.172, -1.901, -0.635, 0.409, 2.687],
            "slope_length[0]": [0.147, 0.767, 1.849, 4.152, 11.837],
            "intercept[1,0]": [-1.073, 0.487, 1.559, 3.113, 8.872],
            "intercept[1,1]": [-4.968, -1.677, -0.562, 0.373, 2.266],
            "slope_length[1]": [0.116, 0.627, 1.49, 3.275, 9.975],
            "intercept[2,0]": [-2.809, -0.552, 0.437, 1.565, 5.053],
            "slope_length[2]": [0.126, 0.656, 1.564, 3.504, 10.649],
            "slope_product[0,1]": [-4.651, -0.144, 1.277, 7.299, 41.564],
        },
    },
    "two_factor": {
        "responses": [[1, 1, 1], [1, 1, 0], [1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]],
        "pattern": [[1, 0], [1, 1], [1, 1]],
        "effective_draws": 45821,
        "quantiles": {
            "intercept[0]": [-3.321, -0.911, 0.009, 0.92, 3.342],
            "slope_length[0]": [0.117, 0.618, 1.478, 3.313, 10.266],
            "intercept[1]": [-4.421, -1.136, 0.0, 1.148, 4.378],
            "slope_length[1]": [0.508, 1.351, 2.583, 5.113, 12.86],
            "intercept[2]": [-4.42, -1.155, 0.002, 1.149, 4.318],
            "slope_length[2]": [0.509, 1.365, 2.576, 5.116, 12.968],
            "slope_product[0,1]": [-11.12, -1.049, 0.2, 3.163, 23.556],
        },
    },
    "two_factor_uniform_vertex": {
        "responses": [[1, 1, 1], [1, 1, 0], [1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]],
        "pattern": [[1, 0], [1, 1], [1, 1]],
        "law": "uniform vertex",
        "effective_draws": 100355,
        "quantiles": {
            "intercept[0]": [-8.774, -1.191, 0.008, 1.189, 8.593],
            "slope_length[0]": [0.152, 0.789, 2.192, 10.074, 20.0],
            "intercept[1]": [-16.159, -2.291, 0.001, 2.275, 15.991],
            "slope_length[1]": [0.668, 2.148, 7.76, 21.388, 28.284],
            "intercept[2]": [-15.951, -2.221, 0.006, 2.269, 16.129],
            "slope_length[2]": [0.679, 2.138, 7.614, 21.33, 28.284],
            "slope_product[0,1]": [-45.633, -2.172, 1.289, 21.752, 260.53],
        },
    },
    "two_pl": {
        "responses": [
            [1, 1, 1],
            [1, 1, 0],
            [1, 0, None],
            [0, 1, 0],
            [1, 0, 1],
            [0, 0, 0],
            [0, 0, 0],
        ],
        "pattern": [[1], [1], [1]],
        "effective_draws": 59560,
        "quantiles": {
            "intercept[0]": [-2.309, -0.473, 0.35, 1.289, 4.209],
            "slope_length[0]": [0.122, 0.658, 1.57, 3.485, 10.618],
            "intercept[1]": [-3.255, -1.136, -0.326, 0.432, 1.866],
            "slope_length[1]": [0.098, 0.507, 1.186, 2.575, 8.27],
            "intercept[2]": [-5.677, -1.889, -0.765, 0.153, 1.928],
            "slope_length[2]": [0.129, 0.667, 1.601, 3.58, 10.888],
            "slope_product[0,1]": [-9.386, -0.976, 0.201, 2.742, 18.432],
        },
    },
    "two_pl_uniform_vertex": {
        "responses": [
            [1, 1, 1],
            [1, 1, 0],
            [1, 0, None],
            [0, 1, 0],
            [1, 0, 1],
            [0, 0, 0],
            [0, 0, 0],
        ],
        "pattern": [[1], [1], [1]],
        "law": "uniform vertex",
        "effective_draws": 100064,
        "quantiles": {
            "intercept[0]": [-5.123, -0.576, 0.459, 1.859, 11.593],
            "slope_length[0]": [0.161, 0.873, 2.423, 10.638, 20.0],
            "intercept[1]": [-4.664, -1.18, -0.339, 0.418, 2.11],
            "slope_length[1]": [0.093, 0.493, 1.162, 2.702, 20.0],
            "intercept[2]": [-19.211, -3.418, -1.029, 0.153, 4.242],
            "slope_length[2]": [0.17, 0.953, 2.83, 17.949, 20.0],
            "slope_product[0,1]": [-21.263, -1.724, 0.311, 5.863, 42.575],
        },
    },
}

#: Models whose parameters are shared in other ways than by one common slope. "items" gives each
#: item's intercepts and then its slope; its last "effects" arguments are random.
BORDER_CASES = {
    # From a separate rejection sampler, which rejection.py agrees with.
    "rasch_groups": {
        "responses": [[1, 1], [1, 0], [0, 0], [1, 1], [0, 1], [1, 0]],
        "group": [0, 0, 0, 1, 1, 1],
        "pattern": "common slope",
        "effective_draws": 30000,
        "quantiles": {
            "intercept[0]": [-4.609, -0.934, 0.363, 1.737, 5.854],
            "intercept[1]": [-5.825, -1.777, -0.37, 0.923, 4.66],
            "slope_length[0]": [0.159, 0.831, 1.999, 4.4, 12.205],
            "shift": [-5.586, -1.01, 0.768, 2.738, 8.312],
            "sd": [0.033, 0.208, 0.687, 2.312, 15.323],
        },
    },
    # These two are not linear in any parameters. They come from long Metropolis chains on the
    # density, good to about 0.015 in probability, which is two errors of 5,000 draws.
    "two_pl_groups": {
        "responses": [
            [1, 1, 1],
            [1, 0, 0],
            [0, 1, 0],
            [0, 0, 1],
            [1, 1, 0],
            [1, 1, 1],
            [0, 0, 1],
            [1, 0, 1],
        ],
        "group": [0, 0, 0, 0, 1, 1, 1, 1],
        "pattern": [[1], [1], [1]],
        "effective_draws": 5000,
        "quantiles": {
            "intercept[0]": [-2.962, -0.583, 0.335, 1.268, 3.673],
            "slope_length[0]": [0.062, 0.446, 1.192, 2.75, 9.07],
            "intercept[1]": [-3.414, -0.938, -0.016, 0.901, 3.278],
            "slope_length[1]": [0.064, 0.449, 1.202, 2.784, 8.983],
            "intercept[2]": [-2.866, -0.556, 0.356, 1.297, 3.86],
            "slope_length[2]": [0.062, 0.445, 1.195, 2.801, 9.134],
            "slope_product[0,1]": [-12.175, -0.44, 0.172, 2.549, 24.25],
            "shift": [-3.756, -0.602, 0.266, 1.809, 7.306],
            "sd": [0.068, 0.375, 1.075, 3.016, 15.0],
        },
    },
    "two_pl_regression": {
        "responses": [
            [1, 1, 1],
            [1, 0, 0],
            [0, 1, 0],
            [0, 0, 1],
            [1, 1, 0],
            [1, 1, 1],
            [0, 0, 1],
            [1, 0, 1],
        ],
        "covariate": [-1.5, 0.0, 0.5, -1.0, 1.0, 2.0, -0.5, -0.5],
        "pattern": [[1], [1], [1]],
        "effective_draws": 5000,
        "quantiles": {
            "intercept[0]": [-1.243, -0.1, 0.583, 1.381, 3.542],
            "slope_length[0]": [0.05, 0.349, 0.922, 2.116, 7.3],
            "intercept[1]": [-2.656, -0.775, 0.009, 0.821, 2.855],
            "slope_length[1]": [0.075, 0.48, 1.228, 2.804, 9.111],
            "intercept[2]": [-1.318, -0.126, 0.589, 1.427, 4.01],
            "slope_length[2]": [0.056, 0.386, 1.01, 2.361, 8.111],
            "slope_product[0,1]": [-4.058, -0.086, 0.377, 2.934, 20.011],
            "shift": [-1.034, -0.085, 0.351, 1.168, 3.74],
        },
    },
    "rasch_groups_regression": {
        "responses": [[1, 1], [0, 1], [0, 0], [1, 0], [1, 1], [0, None]],
        "group": [0, 0, 0, 1, 1, 1],
        "covariate": [1.0, 0.5, -0.5, -2.0, 2.0, -1.0],
        "pattern": "common slope",
        "effective_draws": 15094,
        "quantiles": {
            "intercept[0]": [-5.191, -1.859, -0.465, 0.83, 3.661],
            "slope_length[0]": [0.116, 0.635, 1.521, 3.339, 9.884],
            "shift": [-1.015, 0.233, 1.078, 2.429, 5.701],
            "sd": [0.075, 0.536, 1.725, 5.192, 29.974],
        },
    },
    "tie": {
        "responses": [[1, 1, 1], [1, 0, None], [0, 1, 0], [None, 0, 1]],
        "items": lambda b, c, a, d: [[b, a], [2 * b, d], [c, d / 2]],
        "effective_draws": 25054,
        "quantiles": {
            "intercept[0]": [-1.367, -0.386, 0.118, 0.655, 1.843],
            "intercept[2]": [-2.022, -0.487, 0.521, 1.6, 3.663],
            "slope_length[0]": [0.118, 0.633, 1.536, 3.429, 10.182],
            "slope_length[1]": [0.121, 0.632, 1.465, 3.133, 8.649],
            "slope_product[0,1]": [-13.432, -1.216, 0.165, 2.998, 25.839],
        },
    },
    # The first item has a slope of its own, and can hold two more faces.
    "graded_tie": {
        "responses": [[2, 1, 1], [1, 1, None], [0, 0, 0], [2, None, 0]],
        "items": lambda b, c, a, d, e: [[b, c, a], [2 * b, None, d], [c / 2 + 1, None, e]],
        "effective_draws": 15038,
        "quantiles": {
            "intercept[0,0]": [-1.361, 0.083, 0.957, 2.596, 7.684],
            "intercept[0,1]": [-7.323, -2.732, -1.103, 0.013, 2.106],
            "slope_length[0]": [0.176, 0.95, 2.366, 5.331, 12.375],
            "slope_length[1]": [0.223, 1.218, 3.39, 8.183, 16.437],
            "slope_length[2]": [0.116, 0.634, 1.544, 3.421, 9.705],
            "slope_product[0,1]": [-6.396, 0.064, 4.647, 26.156, 121.553],
        },
    },
    "shared_steps": {
        "responses": [[2, 1], [1, 2], [0, 0], [2, None]],
        "items": lambda b, c, step, a: [[b, b - step, a], [c, c - step, a]],
        "effective_draws": 25065,
        "quantiles": {
            "intercept[0,0]": [-1.739, 0.206, 1.374, 2.905, 8.217],
            "intercept[0,1]": [-4.29, -1.357, -0.204, 0.874, 3.387],
            "intercept[1,0]": [-2.46, -0.311, 0.96, 2.53, 7.922],
            "intercept[1,1]": [-5.049, -1.969, -0.65, 0.602, 3.244],
            "slope_length[0]": [0.144, 0.749, 1.725, 3.676, 10.605],
        },
    },
    "bank": {
        "responses": [[1, 1, 1], [1, 0, 0], [0, 0, 1]],
        "items": lambda b: [[0.5, 1.5], [-1.0, 0.75], [b, 1.0]],
        "bank": True,
        "effective_draws": 25039,
        "quantiles": {
            "intercept[2]": [-2.613, -0.786, 0.424, 1.673, 3.76],
            "shift": [-3.868, -0.849, 0.523, 2.228, 7.188],
            "sd": [0.148, 0.731, 1.643, 3.353, 8.47],
        },
    },
    # Each response is an item, whose intercept is a regression on its covariate.
    "random_intercept": {
        "responses": [
            [1, 0, 1] + [None] * 4,
            [None] * 3 + [1, 1] + [None] * 2,
            [None] * 5 + [0, 0],
        ],
        "items": lambda b, c, a: [[b + c * x, a] for x in (0, 1, 2, -1, 0.5, -2, 1.5)],
        "effective_draws": 25023,
        "quantiles": {
            "intercept[0]": [-5.482, -1.006, 0.195, 1.412, 5.85],
            "intercept[2]": [-6.721, -1.452, 0.295, 1.985, 6.406],
            "intercept[5]": [-7.75, -1.879, 0.216, 2.248, 8.011],
            "slope_length[0]": [0.175, 0.905, 2.194, 5.167, 13.612],
        },
    },
    "crossed": {
        "responses": [[1, 1, 0], [1, 0, 0], [1, 1, 1]],
        "items": lambda mean, a, e, f, g: [[mean + e, a], [mean + f, a], [mean + g, a]],
        "effects": 3,
        "effective_draws": 25040,
        "quantiles": {
            "intercept[0]": [-1.46, 0.6, 2.044, 4.837, 14.428],
            "intercept[1]": [-3.042, -0.319, 0.942, 2.572, 7.727],
            "intercept[2]": [-5.86, -1.663, -0.176, 1.158, 4.909],
            "slope_length[0]": [0.163, 0.813, 1.888, 4.213, 11.833],
            "effect_sd": [0.153, 0.783, 1.874, 4.238, 12.009],
        },
    },
}
ALL_CASES = CASES | BORDER_CASES | FAMILY_CASES
FAMILIES = {
    "cumulative logit": families.CumulativeLogit(),
    "probit": families.CumulativeProbit(),
    "guessing": families.Guessing(),
    "partial credit": families.PartialCredit(),
    "rating scale": families.RatingScale(),
    "nominal": families.Nominal(),
}


def linear_map(case):
    """Return "items" as (item, intercept or slope, 1 + parameter): a constant, then weights."""
    size = case["items"].__code__.co_argcount
    zero, *units = (np.array(case["items"](*x), float) for x in np.eye(size + 1)[:, 1:])
    return np.dstack([zero, *(unit - zero for unit in units)])


def exact_design(name):
    case = ALL_CASES[name]
    table = np.array(case["responses"], dtype=float)
    if "items" in case:
        return mapped_design(table, linear_map(case), case.get("effects", 0), "bank" in case)
    persons = {"group": case.get("group"), "covariates": case.get("covariate")}
    persons["family"] = FAMILIES[case.get("family", "cumulative logit")]
    if case["pattern"] == "common slope":
        return design_from_table(table, common_slope=True, **persons)
    return design_from_table(table, case["pattern"], lkj_eta=case.get("lkj_eta"), **persons)


def mapped_design(table, takes, effects=0, bank=False):
    """A one-factor design with a `linear_map`, whose last `effects` parameters are random."""
    design, size = design_from_table(table), takes.shape[-1] - 1
    fixed, weights = takes[..., 0], np.nan_to_num(takes[..., 1:])
    rows = ParameterMap(
        sparse.csr_array(np.vstack([*weights[:, :-1], weights[:, -1]])),
        Rows.of(fixed[:, :-1], fixed[:, -1:]),
        shared=weights.any(axis=1).sum(axis=0) > 1,
        random=np.arange(size) >= size - effects,
    )
    spec = replace(
        design.spec,
        possible=~np.isnan(np.roll(fixed, 1, axis=1)),
        map=rows.select(slice(None)),
        population=replace(design.spec.population, reference=None if bank else 0),
    )
    return replace(design, spec=spec)


def quantity(draws, name):
    """A (chain, draw) array of one of the cases' quantities, from `Parameters`."""
    kind, _, index = name.rstrip("]").partition("[")
    index = [int(i) for i in index.split(",") if i]
    if kind == "intercept":
        return draws.intercepts[:, :, index[0], sum(index[1:])]
    if kind == "slope_length":
        return np.linalg.norm(draws.slopes[:, :, index[0]], axis=-1)
    if kind == "abs_correlation":
        return np.abs(draws.correlation[:, :, 0, 1])
    if kind == "shift":  # the last group's mean, or else the coefficient, on item 0's logit
        regression = getattr(draws, "regression", None)
        means = regression if regression is not None and regression.size else draws.group_means
        return draws.slopes[:, :, 0, 0] * means[:, :, -1, 0]
    if kind == "sd":
        return np.sqrt(draws.group_covariances[:, :, -1, 0, 0])
    if kind == "guessing":
        return special.expit(draws.guesses[:, :, index[0]])
    if kind == "category_product":
        return np.prod(draws.category_slopes[:, :, index[0], :, 0], axis=-1)
    if kind == "effect_sd":
        return draws.effect_sd[:, :, 0]
    first, second = (draws.slopes[:, :, i] for i in index)
    return np.einsum("cda,cdab,cdb->cd", first, draws.correlation, second)


def share_error(values, quantile, probability, exact_draws=np.inf, min_ess=1000):
    """How many Monte Carlo errors the share of (chain, draw) values below a quantile is off.

    Quantiles are rounded to three decimals and may sit on an atom, so the share is a range.
    """
    low, high = np.mean(values < quantile - 5e-4), np.mean(values <= quantile + 5e-4)
    below = (values < quantile - 5e-4).astype(float)
    ess = float(az.ess(below, method="mean")) if 0 < low < 1 else below.size
    # A chain that barely moves must not earn a wide tolerance.
    error = np.sqrt(probability * (1 - probability) * (1 / max(ess, min_ess) + 1 / exact_draws))
    return max(low - probability, probability - high, 0.0) / error


def worst_error(name, draws):
    """The largest `share_error` over a case's quantiles, and where it is."""
    case = ALL_CASES[name]
    return max(
        (share_error(quantity(draws, key), q, p, case["effective_draws"]), key, p)
        for key, quantiles in case["quantiles"].items()
        for q, p in zip(quantiles, PROBABILITIES, strict=True)
    )


#: Standard errors allowed: a right sampler exceeds this in one of 50 quantiles once in 3,000 runs.
TOLERANCE = 4.5


def assert_exact(name, draws):
    error, key, probability = worst_error(name, draws)
    assert error < TOLERANCE, f"{key} at {probability} is off by {error:.1f} Monte Carlo errors"
