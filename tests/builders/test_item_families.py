"""Every family's model has its likelihood, takes draws, and is read back from a saved fit."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers.readings import run
from pymc.backends.arviz import find_constants, find_observations

import pymc_fiducial as pf
from pymc_fiducial.data.saved import saved_design
from pymc_fiducial.fits.fit import named_draws
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.graph.variables import free_variables, random_point
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.probabilities import response_probabilities
from pymc_fiducial.model.stand_ins import with_stand_ins

pytestmark = pytest.mark.filterwarnings("ignore:Nobody chose")

RNG = np.random.default_rng(0)
ITEMS = [f"q{j}" for j in range(1, 9)]
RATINGS = pd.DataFrame(RNG.permuted(np.tile(np.arange(48)[:, None] % 4, 8), axis=0), columns=ITEMS)
ANSWERS = RATINGS // 2
RAGGED = RATINGS.assign(q1=RATINGS.q1.replace(1, 2), q2=RATINGS.q2.clip(1))
OPTIONS = RAGGED.map("abcd".__getitem__)
MIXED = RAGGED.assign(q2=OPTIONS.q2, q3=ANSWERS.q3, q4=ANSWERS.q4, q5=ANSWERS.q5)
FORMATS = {
    "partial_credit": ["q1"],
    "nominal": ["q2"],
    "three_pl": ["q3", "q4"],
    "rasch": ["q5"],
    "graded": ["q6"],
    "rating_scale": ["q7", "q8"],
}
HALVES = {"even": ITEMS[1::2], "odd": ITEMS[::2]}
GAPS, GROUP = RNG.random(RATINGS.shape) < 0.1, np.arange(48) % 2


def bank(**columns):
    return pd.DataFrame(
        {x.replace("_", "[") + "]" * ("_" in x): y for x, y in columns.items()}, ITEMS[4:]
    )


STEPS = bank(intercept_1=-0.5, intercept_2=1.0, intercept_3=0.2, slope=1.3)
LABELS = bank(intercept_b=0.1, intercept_c=1, intercept_d=0, slope_b=-1, slope_c=0.5, slope_d=2)
CASES = {
    "3PL": (pf.three_pl, ANSWERS),
    "fixed guessing": (partial(pf.three_pl, guessing=0.2), ANSWERS),
    "some fixed": (partial(pf.three_pl, guessing={"q1": 0.2, "q2": 0}), ANSWERS),
    "common guessing": (partial(pf.three_pl, guessing="common"), ANSWERS),
    "3PL with DIF": (partial(pf.three_pl, by=GROUP, dif=["q2"]), ANSWERS),
    "3PL bank": (partial(pf.three_pl, fixed=bank(intercept=1, slope=2, guessing=0.1)), ANSWERS),
    "probit": (partial(pf.rasch, link="probit"), ANSWERS),
    "graded probit": (partial(pf.graded, link="probit"), RAGGED),
    "partial credit": (pf.partial_credit, RAGGED),
    "Masters": (partial(pf.partial_credit, common_slope=True), RATINGS),
    "partial credit bank": (partial(pf.partial_credit, fixed=STEPS), RAGGED),
    "rating scale": (pf.rating_scale, RAGGED),
    "binary rating scale": (pf.rating_scale, ANSWERS),
    "rating scale bank": (partial(pf.rating_scale, fixed=STEPS), RAGGED),
    "rating scales": (partial(pf.item_model, family="rating_scale", factors=HALVES), RAGGED),
    "nominal": (pf.nominal, OPTIONS),
    "nominal bank": (partial(pf.nominal, fixed=LABELS), OPTIONS),
    "nominal factors": (partial(pf.item_model, family="nominal", factors=HALVES), OPTIONS),
    "mixed": (partial(pf.item_model, family=FORMATS), MIXED),
    "mixed factors": (partial(pf.item_model, family=FORMATS, factors=HALVES), MIXED),
}


def as_fit(model, values):
    """Return the fit that sampling would, had it drawn these value variables."""
    variables = model.free_RVs + model.deterministics
    draws = run(model, model.replace_rvs_by_values(variables), values)
    posterior = {x.name: value[None] for x, value in zip(variables, draws, strict=True)}
    dims = {name: list(dims) for name, dims in model.named_vars_to_dims.items()}
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    coords = {dim: list(labels) for dim, labels in model.coords.items() if labels}
    return az.from_dict(groups | {"posterior": posterior}, coords=coords, dims=dims)


def written(model, n_draws=3):
    """Return a reading, draws of its design with stand-ins, and their value variables."""
    reading, rng = read_model(model), np.random.default_rng(1)
    points = [random_point(free_variables(model, rng), rng) for _ in range(n_draws)]
    draws = reading.parameters_at({rv: np.array([x[rv] for x in points]) for rv in points[0]})
    draws = with_stand_ins(reading.design, draws.select(~reading.design.unbounded), rng)
    return reading, draws, reading.write(draws, rng)


@pytest.mark.parametrize("case", CASES)
def test_a_model_has_its_familys_likelihood_and_is_saved(case, tmp_path):
    build, table = CASES[case]
    gaps = case in ("3PL", "graded probit", "nominal factors", "mixed", "Masters")
    model = build(table.mask(GAPS) if gaps else table)
    reading, draws, values = written(model)
    expected = [np.log(response_probabilities(reading.design, x)).sum() for x in draws.each()]
    np.testing.assert_allclose(run(model, [model.observedlogp], values)[0], expected, rtol=1e-7)

    as_fit(model, values).to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as fit:
        assert fit["constant_data"]["fiducial_format"] == 2
        spec = saved_design(fit).spec
        found = named_draws(spec, fit["posterior"].to_dataset())
    assert spec.families == reading.design.spec.families
    np.testing.assert_allclose(spec.pack(found)[0], spec.pack(draws), atol=1e-8)
    np.testing.assert_allclose(found.rows.join()[0], draws.rows.join(), atol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.slow
def test_absent_categories_leave_the_gradient_finite(link):
    formats = {"graded": ["q1", "q6", "q7", "q8"], "two_pl": ["q3", "q4", "q5"], "nominal": ["q2"]}
    model = pf.item_model(MIXED, FORMATS if link == "logit" else formats, link=link)
    assert np.isfinite(run(model, [model.dlogp()], written(model, 1)[2])[0]).all()


@pytest.mark.parametrize("case", ["3PL", "partial credit", "rating scale", "nominal", "mixed"])
def test_stand_ins_reproduce_constant_items(case):
    build, table = CASES[case]
    constant = {item: table[item].max() for item in ("q2", "q3", "q8")} | {"q1": table.q1.min()}
    scale = {"q2": list("abcd")} if table.q2.isin(["d"]).any() else None
    reading, draws, values = written(model := build(table.assign(**constant), categories=scale))
    design = reading.design
    assert design.unbounded.sum() == 4
    probabilities = response_probabilities(design, next(draws.each()))
    assert probabilities[design.unbounded[design.responses.item]].min() > 0.999
    assert np.isfinite(run(model, [model.logp()], values)[0]).all()


def test_guessing_of_zero_is_the_2pl():
    assert set(read_model(pf.three_pl(ANSWERS, 0)).design.spec.families) == {CumulativeLogit()}


def test_rows_are_named_after_items_and_their_own_categories():
    model = pf.item_model(MIXED, FORMATS)
    rows = set(pf.summary(as_fit(model, written(model, 8)[2])).index)
    assert rows >= {"guessing[q3]", "slope[q2, c]", "intercept[q2, d]", "intercept[q1, 2]"}
    assert not rows & {"guessing[q5]", "slope[q2]", "slope[q2, b]", "intercept[q1, 1]"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(pf.three_pl, ANSWERS, 1.0), "a chance from 0 to below 1"),
        (partial(pf.three_pl, ANSWERS, {"q9": 0.2}), "'q9', which is no item with guessing"),
        (partial(pf.three_pl, RATINGS), "must be 0 or 1"),
        (partial(pf.three_pl, ANSWERS, link="probit"), "not for items with guessing"),
        (partial(pf.three_pl, ANSWERS, fixed=bank(intercept=1, slope=1)), "no guessing"),
        (partial(pf.three_pl, ANSWERS, priors={"guessing": pm.Uniform.dist(0, 0.4)}), "0 to 1"),
        (partial(pf.two_pl, ANSWERS, link="normal"), "'logit' or 'probit'"),
        (partial(pf.nominal, OPTIONS, reverse=["q1"]), "no order to turn round"),
        (partial(pf.nominal, OPTIONS, fixed=LABELS.iloc[:, :-1]), "no slope for some category"),
        (partial(pf.graded, RATINGS, fixed=STEPS), "out of order"),
        (partial(pf.item_model, ANSWERS, "3pl"), "Unknown family '3pl'"),
        (partial(pf.item_model, ANSWERS, {"rasch": ITEMS[1:]}), "No family lists item 'q1'"),
        (partial(pf.item_model, ANSWERS, {"rasch": ITEMS, "two_pl": "q1"}), "Both 'rasch' and"),
        (partial(pf.item_model, ANSWERS, "rasch", 2), "one factor only"),
        (partial(pf.item_model, ANSWERS, "two_pl", guessing=0.2), "there are none"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
