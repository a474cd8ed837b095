"""Exact cases of the families other than the cumulative logit, as exact_cases.py describes.

The first three were made by another program, which did not record its effective draws.
"""

FAMILY_CASES = {
    "probit": {
        "responses": [[1, 1], [1, 0], [0, 1], [0, 0], [1, 1], [1, 0]],
        "pattern": [[1], [1]],
        "family": "probit",
        "effective_draws": 20000,
        "quantiles": {
            "intercept[0]": [-0.924, -0.052, 0.476, 1.085, 3.06],
            "slope_length[0]": [0.066, 0.351, 0.813, 1.785, 5.61],
            "intercept[1]": [-1.796, -0.537, 0.002, 0.543, 1.799],
            "slope_length[1]": [0.064, 0.351, 0.819, 1.802, 5.63],
            "slope_product[0,1]": [-5.185, -0.625, 0.001, 0.631, 5.13],
        },
    },
    "guessing": {
        "responses": [[1, 1], [1, 0], [0, 1], [0, 0], [1, 1], [1, 0]],
        "pattern": [[1], [1]],
        "family": "guessing",
        "effective_draws": 20000,
        "quantiles": {
            "intercept[0]": [-4.397, -1.182, -0.065, 1.032, 4.044],
            "slope_length[0]": [0.122, 0.649, 1.553, 3.471, 10.748],
            "guessing[0]": [0.027, 0.138, 0.291, 0.483, 0.744],
            "intercept[1]": [-5.849, -1.829, -0.635, 0.357, 2.339],
            "slope_length[1]": [0.119, 0.645, 1.535, 3.493, 10.64],
            "guessing[1]": [0.02, 0.102, 0.224, 0.39, 0.643],
            "slope_product[0,1]": [-20.384, -2.144, 0.006, 2.231, 20.426],
        },
    },
    "partial_credit": {
        "responses": [[2, 2], [1, 0], [0, 1], [0, 0], [2, 1]],
        "pattern": [[1], [1]],
        "family": "partial credit",
        "effective_draws": 20000,
        "quantiles": {
            "intercept[0,0]": [-3.67, -1.292, -0.088, 1.274, 5.471],
            "intercept[0,1]": [-5.223, -1.248, 0.136, 1.366, 3.843],
            "slope_length[0]": [0.097, 0.52, 1.376, 3.474, 11.276],
            "intercept[1,0]": [-2.838, -0.727, 0.316, 1.551, 5.366],
            "intercept[1,1]": [-9.853, -3.244, -1.368, -0.105, 1.562],
            "slope_length[1]": [0.112, 0.609, 1.556, 3.642, 11.17],
            "slope_product[0,1]": [-2.273, 0.006, 1.286, 6.887, 40.175],
        },
    },
    "graded_probit": {
        "responses": [[2, 2], [1, 0], [0, 1], [0, 0], [2, 1]],
        "pattern": [[1], [1]],
        "family": "probit",
        "effective_draws": 15014,
        "quantiles": {
            "intercept[0,0]": [-1.115, -0.08, 0.501, 1.2, 3.685],
            "intercept[0,1]": [-3.56, -1.171, -0.481, 0.114, 1.205],
            "intercept[1,1]": [-5.66, -1.884, -0.971, -0.328, 0.567],
            "slope_length[0]": [0.076, 0.399, 0.936, 2.067, 6.334],
            "slope_length[1]": [0.078, 0.398, 0.938, 2.085, 6.394],
            "slope_product[0,1]": [-1.555, -0.057, 0.408, 2.36, 13.336],
        },
    },
    "nominal": {
        "responses": [[2, 1], [1, 0], [0, 1], [0, 0], [2, 1]],
        "pattern": [[1], [1]],
        "family": "nominal",
        "rows": lambda b, c, a, d, e, f: [[b, c, a, d], [e, None, None, f]],
        "effective_draws": 15050,
        "quantiles": {
            "intercept[0,0]": [-6.445, -1.839, -0.459, 0.782, 4.096],
            "intercept[0,1]": [-5.11, -1.275, -0.038, 1.16, 4.817],
            "intercept[1,0]": [-2.649, -0.545, 0.456, 1.579, 5.234],
            "slope_length[0]": [0.153, 0.786, 1.929, 4.437, 12.035],
            "slope_length[1]": [0.125, 0.651, 1.552, 3.523, 10.548],
            "category_product[0]": [-14.94, -0.856, 0.719, 8.039, 75.474],
            "slope_product[0,1]": [-10.434, -0.76, 0.659, 6.098, 40.487],
        },
    },
    "rating_scale": {
        "responses": [[2, 1], [1, 2], [0, 0], [2, None]],
        "pattern": "common slope",
        "family": "rating scale",
        "rows": lambda b, c, step, a: [[b + step, b - step, a], [c + step, c - step, a]],
        "effective_draws": 15007,
        "quantiles": {
            "intercept[0,0]": [-2.318, -0.277, 1.009, 2.788, 8.322],
            "intercept[0,1]": [-4.748, -1.095, 0.142, 1.287, 3.849],
            "intercept[1,0]": [-2.733, -0.636, 0.64, 2.462, 8.125],
            "intercept[1,1]": [-5.282, -1.576, -0.149, 1.078, 3.836],
            "slope_length[0]": [0.137, 0.747, 1.846, 4.112, 11.542],
        },
    },
}
