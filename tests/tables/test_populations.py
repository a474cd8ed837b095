"""Tables of fits with groups, covariates and banks."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers.populations import ITEMS, case, some_draws, survey, written_fit

import pymc_fiducial as pf
from pymc_fiducial.data.saved import saved_design
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.metrics import METRICS
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.probabilities import response_probabilities

OPTIONS = {"draws": 200, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
TABLE, PERSONS, BANK = survey(900)


def made_up(name, n_draws=8):
    model = case(name)
    reading = read_model(model)
    return written_fit(
        model, reading, some_draws(reading.design, n_draws, np.random.default_rng(0))
    )


@pytest.fixture(scope="module")
def fit():
    table = TABLE.assign(q3=TABLE["q3"].mask(PERSONS["country"] == "Kenya", 1))
    covariates = PERSONS[["female", "age", "school"]]
    model = pf.two_pl(table, by=PERSONS["country"], dif=["q3"], covariates=covariates)
    return pf.sample(model, **OPTIONS)


def holds(table, truth):
    """Whether each true value is within four standard errors of its median."""
    rows = table.loc[list(truth)]
    return (abs(rows["median"] - pd.Series(truth)) < rows["upper"] - rows["lower"]).all()


def test_every_metric_has_the_rows_of_groups_and_covariates(fit):
    truth = {"group_mean[Japan]": 0.8, "group_mean[Kenya]": 0, "group_sd[Japan]": 1}
    truth |= {"coefficient[female]": 0.5, "coefficient[age]": 0, "coefficient[school=public]": 0}
    for metric in METRICS.keys() - {"logits"}:
        table = pf.summary(fit, metric=metric)
        assert holds(table, truth) and "group_mean[Chile]" not in table.index
    reference = fit["posterior"].to_dataset().sel(group="Chile")
    assert (reference["group_mean"] == 0).all() and (reference["group_sd"] == 1).all()


def test_an_item_that_is_constant_in_one_group_has_limits_there(fit):
    table = pf.summary(fit)
    row = table.loc["intercept[q3, Kenya]"]
    assert "every response is 1" in row["note"] and row["lower"] > 3 and row["upper"] == np.inf
    assert holds(table, {"slope[q3, Japan]": 1.2, "slope[q3, Chile]": 1.2})


def test_format_2_is_read_from_disk_by_label(fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    loaded = xr.open_datatree(tmp_path / "fit.nc").load()
    assert loaded["constant_data"]["fiducial_format"] == 2

    def reordered(group):
        return group.isel({dim: slice(None, None, -1) for dim in group.indexes if dim != "draw"})

    loaded = loaded.map_over_datasets(lambda group: reordered(group).transpose())
    found, expected = saved_design(loaded).responses, saved_design(fit).responses
    assert found.coding == expected.coding
    assert found.coding.levels["school"] == ("home", "private", "public")
    np.testing.assert_array_equal(found.covariates, expected.covariates)
    np.testing.assert_array_equal(found.group, expected.group)
    pd.testing.assert_series_equal(pf.summary(loaded)["median"], pf.summary(fit)["median"])
    for dim in "group", "covariate":
        with pytest.raises(ValueError, match=f"Some {dim} labels were selected"):
            pf.summary(fit.isel({dim: [0, 1]}))


@pytest.mark.parametrize(
    ("options", "version"),
    [({}, 1), ({"categories": [0, 1]}, 1), ({"reverse": ["q1"]}, 2), ({"fixed": BANK}, 2)],
)
def test_format_1_is_kept_unless_it_would_be_misread(options, version):
    assert pf.two_pl(TABLE, **options)["fiducial_format"].get_value() == version


def test_a_bank_sets_the_scale_and_has_no_rows():
    # On this bank's scale, abilities are 3 + 2 z.
    bank = BANK.assign(slope=BANK["slope"] / 2, intercept=BANK["intercept"] - 1.5 * BANK["slope"])
    with pf.two_pl(TABLE, fixed=bank[:6], by=PERSONS["country"], covariates=PERSONS["female"]):
        fit = pm.sample(step=pf.FiducialStep(), compute_convergence_checks=False, **OPTIONS)
    table = pf.summary(fit)
    assert table.filter(like="[q", axis=0).index.str[-3:-1].unique().tolist() == ITEMS[6:]
    truth = {"group_mean[Chile]": 3.5, "group_mean[Japan]": 5.1, "group_sd[Kenya]": 2}
    assert holds(table, truth | {"coefficient[female]": 1, "slope[q8]": 0.85})
    assert fit["posterior"]["ability"].mean() == pytest.approx(3.5 + 1.6 / 3, abs=0.4)
    assert pf.loading_table(fit)["note"][:6].eq("fixed").all()
    whole = pf.summary(pf.sample(pf.two_pl(TABLE, fixed=bank), **OPTIONS), metric="loadings")
    assert whole.index.tolist() == ["group_mean[all]", "group_sd[all]"]


def test_rows_name_the_factors():
    rows = pf.summary(made_up("correlated by reference covariates")).index
    expected = ["group_mean[Chile, spatial]", "group_sd[Kenya, verbal]", "coefficient[age, verbal]"]
    assert {*expected, "group_correlation[Chile, verbal, spatial]"} <= set(rows)
    assert not rows.str.contains("Japan").any()


def test_a_rotation_turns_the_groups_with_the_items():
    fit = made_up("exploratory by covariates")
    results = []
    for read in read_fit(fit), read_fit(pf.rotate(fit)):
        draw = read.draws.apply(lambda values: values[0, 3])
        means = draw.group_means @ draw.slopes.T, draw.regression @ draw.slopes.T
        spreads = draw.slopes @ draw.group_covariances @ draw.slopes.T
        results.append([*means, spreads, response_probabilities(read.design, draw)])
    for before, after in zip(*results, strict=True):
        np.testing.assert_allclose(before, after, atol=1e-6)
    assert "group_correlation[Japan, F1, F2]" in pf.summary(pf.rotate(fit)).index


def test_the_bound_is_noted_on_each_groups_scale():
    fit = made_up("by", 40)
    fit["posterior"].attrs["max_slope"] = 20.0
    scales, slopes = (fit["posterior"][name].values for name in ("group_sd", "slope"))
    scales[..., 1], slopes[0, :4, 1], scales[0, 4:8, 2] = 4.0, 3.0, 30.0
    noted = pf.summary(fit)["note"].str.contains("rest on the bound")
    expected = ["intercept[q2]", "slope[q2]", "group_mean[Kenya]", "group_sd[Kenya]"]
    assert noted.index[noted].tolist() == expected


def test_polytopes_hold_the_population_at_its_draw(fit):
    short = fit.isel(draw=slice(20))
    plain, wide = (pf.summary(short, conservative=c, random_seed=0) for c in (False, True))
    population = plain.index.str.startswith(("group", "coefficient"))
    assert wide["lower"].isna().tolist() == population.tolist()
    assert wide["note"][population].str.contains("no conservative limits").all()
    assert (wide["upper"] >= plain["upper"])[~population].all()
    found = pf.set_inverse(fit, "q3, Japan", random_seed=0)
    assert set(PERSONS["country"][found.persons]) == {"Japan"}
    with pytest.raises(ValueError, match="'q3, Chile' and 'q3, Japan'"):
        pf.set_inverse(fit, "q3")
