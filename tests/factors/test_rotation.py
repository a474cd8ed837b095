from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from pymc_fiducial.factors.rotation import (
    best_rotation,
    consensus,
    minimize,
    nearest_orthogonal,
    rotate_draws,
    rotate_loadings,
)
from pymc_fiducial.model.spec import Labels
from pymc_fiducial.tables.criteria import read_criterion

UNROTATED = np.array(
    [
        [0.62, 0.55, 0.70, 0.48, 0.60, 0.52, 0.58, 0.41, 0.66],
        [0.35, 0.41, 0.30, -0.44, -0.38, -0.25, 0.05, -0.10, -0.12],
        [0.10, 0.21, -0.05, 0.22, 0.30, 0.12, -0.45, -0.52, -0.28],
    ]
).T
GROUPS = {"a": [0, 1, 2], "b": [3, 4, 5], "c": [6, 7, 8]}
OPTIONS = {"crawford_ferguson": {"kappa": 0.6}, "target": {"target": GROUPS}}

# Loadings (a row a factor) and correlations from R's GPArotation 2026.8-2, with eps=1e-8 and 50
# random starts: Varimax(A), quartimin(A), cfQ(A, kappa=1/9), cfQ(A, kappa=0.6),
# geominQ(A, delta=0.01); and targetQ(A, Target), zero outside GROUPS and NA inside.
GPAROTATION = {
    "varimax": (
        [
            [0.6767, 0.7051, 0.6506, 0.0589, 0.2014, 0.1915, 0.2830, 0.0471, 0.2617],
            [0.1879, 0.0509, 0.3627, 0.1173, 0.1032, 0.1979, 0.6730, 0.6646, 0.5920],
            [0.1537, 0.1220, 0.1663, 0.6747, 0.7370, 0.5210, 0.0916, 0.0677, 0.3308],
        ],
        [0.0000, 0.0000, 0.0000],
    ),
    "quartimin": (
        [
            [0.6889, 0.7579, 0.6176, -0.0898, 0.0617, 0.0706, 0.1486, -0.1102, 0.0969],
            [0.0266, 0.0047, 0.0220, 0.7135, 0.7589, 0.5117, -0.0364, -0.0206, 0.2398],
            [0.0408, -0.1125, 0.2384, 0.0142, -0.0413, 0.0988, 0.6723, 0.7169, 0.5504],
        ],
        [0.3983, 0.4390, 0.3532],
    ),
    "cf_varimax": (
        [
            [0.6714, 0.7348, 0.6059, -0.0647, 0.0829, 0.0866, 0.1567, -0.0935, 0.1127],
            [0.0519, 0.0304, 0.0481, 0.6975, 0.7466, 0.5066, -0.0191, -0.0123, 0.2481],
            [0.0669, -0.0822, 0.2591, 0.0275, -0.0204, 0.1124, 0.6683, 0.7029, 0.5526],
        ],
        [0.3249, 0.3802, 0.3037],
    ),
    "crawford_ferguson": (
        [
            [0.6586, 0.7174, 0.5978, -0.0458, 0.0988, 0.0990, 0.1643, -0.0794, 0.1258],
            [0.0746, 0.0531, 0.0719, 0.6870, 0.7397, 0.5050, -0.0028, -0.0038, 0.2577],
            [0.0940, -0.0517, 0.2816, 0.0398, -0.0008, 0.1257, 0.6673, 0.6918, 0.5568],
        ],
        [0.2588, 0.3206, 0.2591],
    ),
    "geomin": (
        [
            [0.0911, -0.0620, 0.2896, 0.0095, -0.0369, 0.1078, 0.7034, 0.7310, 0.5746],
            [0.0192, -0.0073, 0.0201, 0.7222, 0.7648, 0.5183, -0.0229, -0.0026, 0.2539],
            [0.6644, 0.7463, 0.5769, -0.1072, 0.0439, 0.0460, 0.0825, -0.1734, 0.0365],
        ],
        [0.3623, 0.4533, 0.4181],
    ),
    "target": (
        [
            [0.7067, 0.7820, 0.6280, -0.0982, 0.0586, 0.0659, 0.1343, -0.1330, 0.0825],
            [0.0146, -0.0012, 0.0018, 0.7183, 0.7643, 0.5089, -0.0704, -0.0527, 0.2139],
            [0.0115, -0.1495, 0.2185, 0.0144, -0.0498, 0.0959, 0.6872, 0.7446, 0.5621],
        ],
        [0.4275, 0.5070, 0.4066],
    ),
}


def criterion(method, shape=(9, 3), oblique=None, **options):
    labels = Labels(tuple(range(shape[0])), tuple(range(shape[1])))
    options = dict.fromkeys(["kappa", "epsilon", "target"]) | (options or OPTIONS.get(method, {}))
    return read_criterion(labels, method, oblique, **options)[0]


def random_turns(rng, *shape):
    return nearest_orthogonal(rng.normal(size=(*shape, 3, 3)))


@pytest.mark.parametrize("method", GPAROTATION)
def test_rotations_equal_gparotation(method):
    loadings, correlations = GPAROTATION[method]
    matrix = best_rotation(UNROTATED, criterion(method))
    np.testing.assert_allclose(rotate_loadings(UNROTATED, matrix).T, loadings, atol=2e-4)
    np.testing.assert_allclose((matrix.T @ matrix)[np.triu_indices(3, 1)], correlations, atol=2e-4)


@pytest.mark.parametrize("method", GPAROTATION)
def test_gradients_match_differences(method):
    objective = criterion(method).objective
    loadings = UNROTATED.T[None]
    numeric = approx_fprime(loadings.ravel(), lambda x: objective(x.reshape(1, 3, 9))[0][0])
    np.testing.assert_allclose(objective(loadings)[1].ravel(), numeric, atol=1e-5)


@given(method=st.sampled_from(list(GPAROTATION)), seed=st.integers(0, 1000))
def test_every_draw_gets_its_own_best_rotation_however_it_was_turned(method, seed):
    rng = np.random.default_rng(seed)
    draws = UNROTATED + rng.normal(0, 0.02, (20, 9, 3))
    turned = draws @ random_turns(rng, 20)
    matrices, converged = rotate_draws(turned, criterion(method))
    rotated = rotate_loadings(turned, matrices)
    assert converged.all()
    np.testing.assert_allclose(rotated @ (matrices.mT @ matrices) @ rotated.mT, draws @ draws.mT)
    alone = rotate_loadings(draws[0], best_rotation(draws[0], criterion(method)))
    match = np.abs(rotated[0].T @ alone).argmax(axis=1)
    np.testing.assert_allclose(rotated[0], alone[:, match], atol=1e-3)
    # Two factors are nearly the same size, so ordering each draw by itself would exchange them.
    assert np.ptp(rotated, axis=0).max() < 0.3


def test_several_starts_escape_local_minima_of_geomin():
    rng = np.random.default_rng(0)
    geomin, escaped = criterion("geomin", (15, 3)), 0
    for loadings in rng.uniform(-0.55, 0.55, (10, 15, 3)):
        values = minimize(np.tile(loadings, (20, 1, 1)), random_turns(rng, 20), geomin)[1]
        best = rotate_loadings(loadings, best_rotation(loadings, geomin))
        assert geomin.objective(best.T[None])[0] <= values.min() + 1e-8
        escaped += np.ptp(values) > 1e-3
    assert escaped >= 3


def test_factors_keep_their_labels_in_very_noisy_draws():
    rng = np.random.default_rng(0)
    draws = UNROTATED + rng.normal(0, 0.25, (300, 9, 3))
    rotated = rotate_loadings(draws, rotate_draws(draws, criterion("varimax"))[0])
    centre = consensus(draws)[1]
    overlap = rotate_loadings(centre, best_rotation(centre, criterion("varimax"))).T @ rotated
    assert (np.diagonal(overlap, axis1=1, axis2=2) > 0).all()
    matches = [np.abs(overlap)[:, range(3), order].sum(axis=1) for order in permutations(range(3))]
    assert (np.argmax(matches, axis=0) == 0).all()


@pytest.mark.parametrize("method", ["quartimin", "geomin"])
def test_debiasing_restores_the_correlation_that_noise_takes_away(method):
    rng = np.random.default_rng(0)
    true = np.repeat(0.6 * np.linalg.cholesky([[1, 0.6], [0.6, 1]]), 10, axis=0)
    rule = criterion(method, true.shape)
    best = best_rotation(true, rule)
    errors = np.zeros((25, 2))
    for row in errors:
        draws = rng.normal(rng.normal(true, 0.07), 0.07, (60, *true.shape))
        for debias in (0, 1):
            matrices = rotate_draws(draws, rule, debias)[0]
            row[debias] = np.median((matrices.mT @ matrices - best.T @ best)[:, 0, 1])
    plain, debiased = errors.mean(axis=0)
    assert plain < -0.06
    assert abs(debiased) < 0.015 + 4 * errors[:, 1].std() / 5 < -plain


@given(seed=st.integers(0, 1000), real=st.integers(0, 3), n_draws=st.sampled_from([1, 8]))
@settings(max_examples=10)
def test_debiased_axes_are_a_rotation_even_of_noise(seed, real, n_draws):
    noise = np.random.default_rng(seed).normal(0, 0.2, (n_draws, 9, 3))
    draws = UNROTATED * (np.arange(3) < real) + noise
    matrices = rotate_draws(draws, criterion("quartimin"), debias=True)[0]
    np.testing.assert_allclose(np.linalg.norm(matrices, axis=1), 1)
    rotated = rotate_loadings(draws, matrices)
    reproduced = rotated @ (matrices.mT @ matrices) @ rotated.mT
    np.testing.assert_allclose(reproduced, draws @ draws.mT, atol=1e-9)


def test_a_target_with_values_settles_the_sign():
    target = np.where(np.arange(9)[:, None] // 3 == np.arange(3), [0.7, -0.7, 0.7], 0.0)
    matrix = best_rotation(UNROTATED, criterion("target", oblique=False, target=target))
    np.testing.assert_allclose(matrix, nearest_orthogonal(UNROTATED.T @ target), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("promax", {}, "Unknown rotation 'promax'"),
        ("varimax", {"oblique": True}, "cf_varimax"),
        ("quartimin", {"kappa": 0.5}, "`kappa` belongs to method='crawford_ferguson'"),
        ("quartimin", {"target": GROUPS}, "`target` belongs to method='target'"),
        ("crawford_ferguson", {"kappa": None}, "needs `kappa`"),
        ("crawford_ferguson", {"kappa": 1.5}, "got 1.5"),
        ("geomin", {"epsilon": 0}, "got 0"),
        ("target", {"target": None}, "needs `target`"),
        ("target", {"target": GROUPS | {"c": [6, "x"]}}, "'x'"),
        ("target", {"target": {"a": [0], "b": [1]}}, r"shape \(9, 2\)"),
        ("target", {"target": np.full((9, 3), 2.0)}, "item 0 on 0 is 2.0"),
        ("target", {"target": np.full((9, 3), np.nan)}, "too few"),
        ("target", {"target": np.zeros((9, 3))}, "nothing tells them apart"),
    ],
)
def test_bad_arguments_are_refused(method, options, message):
    with pytest.raises(ValueError, match=message):
        criterion(method, **options)
