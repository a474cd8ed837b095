"""The builders' models through sampling and on to ArviZ, predictive sampling and disk."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pymc.stats.convergence import run_convergence_checks

from pymc_fiducial.builders.named import bifactor, confirmatory, exploratory, graded, rasch, two_pl
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.step.fiducial_step import FiducialStep
from pymc_fiducial.step.sample import sample
from pymc_fiducial.tables.summary import summary

ITEMS = list("abcdefghi")
GROUPS = {"x": ITEMS[:3], "y": ITEMS[3:6], "z": ITEMS[6:]}
UNCOMPILED = {"mode": "FAST_COMPILE"}
OPTIONS = {"random_seed": 1, "cores": 1, "progressbar": False, "compile_kwargs": UNCOMPILED}


def simulated(cuts, n=200):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n, 1)) + np.repeat(rng.normal(size=(n, 3)), 3, axis=1)
    return pd.DataFrame(np.digitize(factors + rng.logistic(size=(n, 9)), cuts), columns=ITEMS)


def with_gaps(responses):
    gaps = np.random.default_rng(1).random(responses.shape) < 0.1
    gaps[[0, -1]] = True
    return responses.mask(gaps)


ANSWERS, RATINGS = simulated([0]), simulated([-1.5, 0, 1.5])
RAGGED = RATINGS.assign(a=ANSWERS["a"], b=RATINGS["b"].clip(1))
MODELS = {
    "two_pl": lambda: two_pl(with_gaps(ANSWERS)),
    "rasch": lambda: rasch(ANSWERS),
    "graded": lambda: graded(RATINGS),
    "bifactor": lambda: bifactor(ANSWERS, GROUPS),
    "confirmatory": lambda: confirmatory(with_gaps(RAGGED), GROUPS, ordinal=True),
    "exploratory": lambda: exploratory(ANSWERS, 2),
}


@pytest.fixture(scope="module", params=MODELS)
def sampled(request):
    with MODELS[request.param]() as model:
        options = OPTIONS | {"compute_convergence_checks": False}
        return model, pm.sample(100, step=FiducialStep(), **options)


def draws(model):
    return read_fit(sample(model, draws=10, chains=1, **OPTIONS)).draws


def test_convergence_checks_see_no_constant_or_padding(sampled):
    model, fit = sampled
    # A constant would raise NumPy's warning here, which is an error in these tests.
    run_convergence_checks(fit.isel(person=slice(3), missing_dims="ignore"), model)
    for variable in model.free_RVs:
        assert (fit["posterior"][variable.name].std(("chain", "draw")) > 1e-6).all()


def test_the_table_has_one_row_a_parameter_also_from_disk(sampled, tmp_path):
    model, fit = sampled
    fit.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as loaded:
        table = summary(loaded)
    pd.testing.assert_frame_equal(table, summary(fit))
    free = [fit["posterior"][rv.name][0, 0] for rv in model.free_RVs]
    assert len(table) == sum(x.size for x in free if "person" not in x.dims)


def test_predictive_responses_follow_the_observed_ones(sampled):
    model, fit = sampled
    options = {"random_seed": 0, "progressbar": False, "compile_kwargs": UNCOMPILED}
    predicted = pm.sample_posterior_predictive(fit.isel(draw=slice(20)), model, **options)
    predicted, observed = (
        predicted["posterior_predictive"]["response"],
        fit["observed_data"]["response"],
    )
    assert set(np.unique(predicted)) == set(np.unique(observed))
    # New persons, or responses in another order, would not correlate at all.
    fitted = predicted.mean(("chain", "draw"))
    assert np.corrcoef(fitted.values.ravel(), observed.values.ravel())[0, 1] > 0.4


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")
@pytest.mark.parametrize("sampled", ["confirmatory"], indirect=True)
def test_arviz_takes_a_fit_with_fixed_and_padded_entries(sampled):
    _, fit = sampled
    table = az.summary(fit, var_names=["free_intercept", "free_slope"], round_to="none")
    assert table.notna().all(axis=None)
    assert "free_intercept[b, 2]" in table.index
    for plot in (az.plot_trace, az.plot_rank, az.plot_forest):
        collection = plot(fit, var_names=["intercept", "slope"], coords={"item": ["a"]})
        assert collection.viz["figure"].item().axes
        plt.close("all")


@pytest.mark.parametrize("sampled", ["two_pl"], indirect=True)
def test_persons_with_no_answers_keep_their_rows_and_the_population_law(sampled):
    abilities = sampled[1]["posterior"]["ability"]
    assert abilities.sizes["person"] == len(ANSWERS)
    unknown = abilities.isel(person=[0, -1])
    error = 1 / np.sqrt(az.ess(unknown.to_dataset(), method="mean")["ability"])
    assert (abs(unknown.mean(("chain", "draw"))) < 4 * error).all()
    assert (abs(unknown.std(("chain", "draw")) - 1) < 4 * error).all()


def test_all_kinds_of_binary_input_give_the_same_draws():
    floats = with_gaps(ANSWERS)
    masked = np.ma.array(ANSWERS == 1, mask=floats.isna())
    expected = draws(two_pl(floats))
    for responses in (floats.astype("boolean"), floats.astype("Int8"), masked):
        np.testing.assert_equal(draws(two_pl(responses)), expected)
    np.testing.assert_equal(draws(two_pl(ANSWERS == 1)), draws(two_pl(ANSWERS.astype(float))))


def test_all_codings_of_a_scale_give_the_same_draws():
    words = pd.CategoricalDtype(["never", "seldom", "often", "always"], ordered=True)
    expected = draws(graded(RAGGED))
    for responses in (
        RAGGED + 1,
        RAGGED - 3,
        RAGGED.map(words.categories.__getitem__).astype(words),
    ):
        np.testing.assert_equal(draws(graded(responses)), expected)


@pytest.mark.slow
def test_the_order_of_items_and_factors_does_not_change_the_law():
    def fitted(responses, factors):
        posterior = sample(confirmatory(responses, factors), draws=300, **OPTIONS)["posterior"]
        return posterior["slope"].sel(item=ITEMS, factor=list(GROUPS)).sum("factor")

    first = fitted(ANSWERS, GROUPS)
    second = fitted(ANSWERS[ITEMS[::-1]], {k: v[::-1] for k, v in reversed(GROUPS.items())})
    errors = [az.mcse(x.to_dataset(), method="median")["slope"] for x in (first, second)]
    gap = first.median(("chain", "draw")) - second.median(("chain", "draw"))
    assert (abs(gap) < 4 * np.hypot(*errors)).all()


GUTTMAN = pd.DataFrame(np.arange(200)[:, None] % 10 > np.arange(9), columns=ITEMS)


@pytest.mark.parametrize(
    ("responses", "steep"),
    [(ANSWERS.assign(i=ANSWERS["a"]), "ai"), (GUTTMAN, ITEMS)],
    ids=["copied", "Guttman"],
)
def test_items_without_error_finish_and_rest_on_the_bound(responses, steep):
    table = summary(sample(two_pl(responses), draws=200, **OPTIONS))
    assert np.isfinite(table[["median", "lower", "upper"]]).all(axis=None)
    marked = [item for item in ITEMS if "bound" in table.loc[f"slope[{item}]", "note"]]
    assert marked == list(steep)


@pytest.mark.parametrize("build", [two_pl, graded])
def test_nuts_has_a_finite_start_and_gradient(build):
    model = build(with_gaps(RAGGED if build is graded else ANSWERS))
    point = model.initial_point()
    assert np.isfinite(model.compile_logp(**UNCOMPILED)(point))
    assert np.isfinite(model.compile_dlogp(**UNCOMPILED)(point)).all()
