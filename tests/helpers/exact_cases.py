"""Exact quantiles of tiny data sets, and the one check that every sampler must pass.

The quantiles come from rejection sampling straight from the definition of the set inverse, with
`effective_draws` draws; rejection.py makes them. `MAX_SLOPE` bounds the slopes' length under the
Lemma 1 law, and each parameter under the uniform-vertex law.
"""

import arviz as az
import numpy as np

from pymc_fiducial.model.design import design_from_table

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


def exact_design(name):
    case = CASES[name]
    table = np.array(case["responses"], dtype=float)
    if case["pattern"] == "common slope":
        return design_from_table(table, common_slope=True)
    return design_from_table(table, case["pattern"], lkj_eta=case.get("lkj_eta"))


def quantity(draws, name):
    """A (chain, draw) array of one of the quantities in CASES, from `Parameters`."""
    kind, _, index = name.rstrip("]").partition("[")
    index = [int(i) for i in index.split(",") if i]
    if kind == "intercept":
        return draws.intercepts[:, :, index[0], sum(index[1:])]
    if kind == "slope_length":
        return np.linalg.norm(draws.slopes[:, :, index[0]], axis=-1)
    if kind == "abs_correlation":
        return np.abs(draws.correlation[:, :, 0, 1])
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
    case = CASES[name]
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
