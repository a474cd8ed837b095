"""Linking: exact recovery from made-up draws, the criteria's definitions, and a sampled pair."""

from dataclasses import replace
from itertools import pairwise

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.made_up import KINDS, known, made_up
from helpers.populations import FACTORS, ITEMS, some_draws, survey, written_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.linking.calibration import NODES, WEIGHTS, Calibration
from pymc_fiducial.linking.methods import METHODS
from pymc_fiducial.model.probabilities import category_probabilities, response_probabilities
from pymc_fiducial.model.rescaling import rescaled

NAMES = [f"q{j}" for j in range(13)]
TRUTH = pd.DataFrame(
    {"intercept": 1.2 * np.sin(2.0 * np.arange(13)), "slope": 1.4 + 0.4 * np.cos(np.arange(13))},
    NAMES,
)
MEAN, SD = 0.7, 1.3


def sampled(items, mean, sd, seed, **options):
    rng = np.random.default_rng(seed)
    logits = rng.normal(mean, sd, (1500, 1)) * items["slope"].values + items["intercept"].values
    table = pd.DataFrame(1 * (rng.logistic(size=logits.shape) < logits), columns=items.index)
    model = pf.two_pl(table.assign(**options.pop("more", {})))
    return pf.sample(model, draws=200, chains=2, random_seed=seed, progressbar=False, **options)


@pytest.fixture(scope="module")
def base():
    return sampled(TRUTH[:9], 0, 1, 1)


@pytest.fixture(scope="module")
def new():
    return sampled(TRUTH[:3:-1], MEAN, SD, 2, store_abilities=True, more={"easy": 1})


@pytest.fixture(scope="module")
def linked(new, base):
    return pf.link(new, base)


def near(table, truth):
    """Within 4.5 standard errors, of intervals that are not wide."""
    errors = (table["upper"] - table["lower"]) / 3.92
    return (abs(table["median"] - truth) < 4.5 * errors).all() and (errors < 0.35).all()


# Chance leaves out a common item in one link of twenty.
pytestmark = pytest.mark.filterwarnings("ignore:The link (leaves out|uses) the common")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(KINDS), min_size=3, max_size=5), st.floats(-1, 1), st.floats(0.6, 1.6)
)
def test_any_method_recovers_an_exact_link_of_any_families(kinds, mean, sd):
    fit = known(kinds, n_draws=2)
    spec, draws = fit.design.spec, fit.draws.apply(np.concatenate)
    moved = rescaled(spec, draws, np.full(2, mean), np.full(2, sd))
    points = NODES[:, None]
    np.testing.assert_allclose(
        category_probabilities(spec, moved, mean + sd * points),
        category_probabilities(spec, draws, points),
        atol=1e-12,
    )
    sides = [Calibration.of(spec, x, np.full(len(kinds), 60)) for x in (draws, moved)]
    for name, method in METHODS.items():
        if name == "mean-sigma" and spec.items_with("nominal").any():
            with pytest.raises(ValueError, match="needs difficulties"):
                method(*sides, np.zeros((2, 2)))
        else:
            found = method(*sides, np.zeros((2, 2)))
            np.testing.assert_allclose(found, [[mean, np.log(sd)]] * 2, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_each_draw_meets_the_criterion_as_the_books_write_it(new, method):
    bank, common = TRUTH[:9], NAMES[4:9]
    found = pf.link(new, bank, method, anchors=common).posterior.isel(chain=1, draw=7)
    own = new.posterior.to_dataset().isel(chain=1, draw=7).sel(item=common)
    d, a, (d0, a0) = own["intercept"].values, own["slope"].values, bank.loc[common].values.T

    def loss(x):
        old = special.expit(d0 + a0 * (x[0] + x[1] * NODES[:, None]))
        gaps = special.expit(d + a * NODES[:, None]) - old
        return WEIGHTS @ (gaps.sum(1) ** 2 if method == "stocking-lord" else (gaps**2).sum(1))

    scale = np.std(d0 / a0) / np.std(d / a)
    expected = [np.mean(-d0 / a0) - scale * np.mean(-d / a), scale]
    if method != "mean-sigma":
        expected = optimize.minimize(loss, [0, 1], tol=1e-9).x
    np.testing.assert_allclose([found["link_shift"], found["link_scale"]], expected, atol=1e-4)


def test_the_items_and_persons_reach_the_scale_of_the_base(linked, new):
    table = pf.summary(linked)
    assert near(table.loc[["group_mean[all]", "group_sd[all]"]], [MEAN, SD])
    for name in TRUTH:
        assert near(table.loc[[f"{name}[{x}]" for x in NAMES[4:]]], TRUTH[name][4:].values)
    assert "every response is 1" in table.loc["intercept[easy]", "note"]
    before, after = (x.posterior.to_dataset().drop_sel(item="easy") for x in (new, linked))
    xr.testing.assert_allclose(*(x.intercept + x.slope * x.ability for x in (before, after)))
    assert "link_shift" not in new.posterior
    wide = pf.summary(linked.isel(draw=slice(40)), conservative=True, random_seed=1)
    assert near(wide.loc[[f"slope[{x}]" for x in NAMES[4:]]], TRUTH["slope"][4:].values)


def test_arviz_shows_what_the_table_does(linked):
    names = ["intercept", "slope", "group_mean", "group_sd"]
    theirs = az.summary(linked, names, kind="all_median", ci_prob=0.95, round_to="none")
    ours = pf.summary(linked).dropna(subset="median")
    columns = ["median", "eti95_lb", "eti95_ub"]
    np.testing.assert_allclose(theirs.loc[ours.index, columns].astype(float), ours.iloc[:, :3])


def test_results_move_with_the_scale_or_stay(linked, new, tmp_path):
    linked.to_netcdf(tmp_path / "fit.nc")
    fit = xr.load_datatree(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pf.summary(fit), pf.summary(linked))
    shift, scale = (fit.posterior[name].mean().item() for name in ("link_shift", "link_scale"))
    for function in pf.score, pf.score_table:
        after, before = function(fit), function(new)
        np.testing.assert_allclose(after["mean"], shift + scale * before["mean"], atol=0.05)
        assert (after["sd"] > 0.99 * scale * before["sd"]).all()
    values = pf.plausible_values(fit, n=20, random_seed=1).values
    np.testing.assert_allclose([values.mean(), values.std()], [shift, scale], atol=0.1)
    np.testing.assert_allclose(*(pf.reliability(x, draws=30) for x in (fit, new)), atol=0.03)
    np.testing.assert_allclose(
        *(pf.equate(x, NAMES[4:8], NAMES[8:]) for x in (fit, new)), atol=0.05
    )
    curve = pf.curves(fit, items=["q12"], ability=[MEAN])["median"].item()
    assert curve == pytest.approx(special.expit(TRUTH.loc["q12"] @ [1, MEAN]), abs=0.12)
    checks = [pf.check_fit(x, random_seed=1).test["misfit"] for x in (fit, new)]
    np.testing.assert_allclose(*checks, atol=0.01)
    items, old = pf.item_table(fit), pf.item_table(new)
    np.testing.assert_allclose(items["slope"], old["slope"] / scale, rtol=0.05)
    np.testing.assert_allclose(items["infit"], old["infit"], atol=0.03)
    ranks = pf.compare_models({"linked": fit, "new": new})
    for column in "elpd", "n_parameters", "aic":
        assert np.ptp(ranks[column]) < 0.5
    for plot in pf.plot_curves, pf.plot_item_person_map:
        plt.close(plot(fit).viz["figure"].item())


def test_a_linked_fit_links_again_and_serves_as_a_base(linked, new, base):
    again = pf.link(linked, base).posterior
    np.testing.assert_allclose(again["group_mean"], linked.posterior["group_mean"], atol=1e-3)
    assert near(pf.summary(pf.link(base, linked)).tail(2), [0, 1])


def test_a_base_in_other_units_and_the_other_direction_is_followed(new):
    bank = pd.DataFrame({"slope": -TRUTH["slope"] / 100})
    bank["intercept"] = TRUTH["intercept"] - 500 * bank["slope"]
    far, plain = (pf.link(new, x, anchors=NAMES[4:]) for x in (bank, TRUTH))
    means = [pf.summary(x).loc["group_mean[all]", "median"] for x in (far, plain)]
    assert means[0] == pytest.approx(500 - 100 * means[1], abs=0.1)


def test_a_drifting_item_is_named_and_left_out(new):
    bank = TRUTH[:9].copy()
    bank.loc["q6", "intercept"] -= 1.5
    with pytest.warns(UserWarning, match="leaves out the common item.*'q6'"):
        fit = pf.link(new, bank)
    assert fit.constant_data["link_item"].sel(item=["q6", "q12"]).values.tolist() == [-1, 0]
    assert near(pf.summary(fit).tail(2), [MEAN, SD])
    with pytest.warns(UserWarning, match="'q6'.* in spite of drift"):
        fit = pf.link(new, bank, anchors=NAMES[4:9])
    assert fit.constant_data["link_item"].sum() == 5
    # So few responses behind the bank explain the gap.
    assert pf.link(new, bank.assign(n=5)).constant_data["link_item"].sum() == 5


def test_a_link_on_which_half_the_items_disagree_is_doubted(new):
    bank = TRUTH[5:].copy()
    bank.iloc[::2, 0] += 2
    with pytest.warns(UserWarning, match="for any link to be trusted"):
        pf.link(new, bank)


def binary(build, **options):
    return build(survey()[0], **options)


def ordered(build, **options):
    return build(survey(n_categories=4)[0], **options)


MODELS = {
    "rasch": lambda: binary(pf.rasch),
    "two_pl": lambda: binary(pf.two_pl),
    "probit": lambda: binary(pf.two_pl, link="probit"),
    "three_pl": lambda: binary(pf.three_pl),
    "graded": lambda: ordered(pf.graded),
    "partial_credit": lambda: ordered(pf.partial_credit),
    "rating_scale": lambda: ordered(pf.rating_scale),
    "nominal": lambda: ordered(pf.nominal),
}


@pytest.fixture(scope="module")
def made():
    return {name: made_up(build(), 60) for name, build in MODELS.items()}


@pytest.mark.filterwarnings("ignore:Too many common items")
@pytest.mark.parametrize("name", [*MODELS, "groups"])
def test_every_probability_of_a_fit_survives_its_link_to_a_bank(made, name):
    if name == "groups":
        persons = survey()[1]
        model = binary(pf.two_pl, by=persons["country"], covariates=persons[["female"]])
        reading = read_model(model)
        fit = written_fit(model, reading, some_draws(reading.design, 60, np.random.default_rng(0)))
    else:
        fit = made[name]
    bank = pf.item_table(fit).filter(regex=r"^(intercept|slope|guessing)(\[|$)")
    bank[bank.filter(like="slope").columns] /= 2
    before, after = read_fit(fit), read_fit(pf.link(fit, bank, "haebara"))
    chances = [
        response_probabilities(x.design, x.draws.apply(lambda y: y[0, 3])) for x in (before, after)
    ]
    np.testing.assert_allclose(*chances)
    old, spread = (x.design.spec.population.moments(x.draws)[1] for x in (before, after))
    assert np.median(np.sqrt(spread / old)) == pytest.approx(2, rel=0.1)
    assert replace(after.design.spec.population, reference=0) == before.design.spec.population


def test_families_that_do_not_match_are_refused(made):
    for first, second in [*pairwise(made), ("two_pl", "rasch"), ("graded", "two_pl")]:
        with pytest.raises(ValueError, match="families do not match"):
            pf.link(made[first], made[second])
    bank = survey()[2]
    for name, other in [
        ("rasch", bank),
        ("three_pl", bank),
        ("two_pl", bank.assign(guessing=0.2)),
        ("graded", bank),
        ("two_pl", survey(n_categories=4)[2]),
        ("graded", survey(n_categories=4)[2].assign(family="partial_credit")),
    ]:
        with pytest.raises(ValueError, match=r"(?i)famil"):
            pf.link(made[name], other)


def test_bad_input_is_refused_by_name(new, base, made):
    factors = made_up(pf.confirmatory(survey()[0], FACTORS), 60)
    banked = made_up(binary(pf.two_pl, fixed=survey()[2].loc[ITEMS[:4]]), 60)
    for text, arguments in {
        "too few common items: 'q5' and 'q4'": {"base": TRUTH[:6]},
        "too few common items: none": {"base": TRUTH.rename(str.upper)},
        "too few common items: 'q4'": {"anchors": "q4"},
        "'q99', for which the fit has no": {"anchors": ["q4", "q99"]},
        "'q12', for which the base has no": {"anchors": ["q4", "q12"]},
        "Did you mean 'haebara'": {"method": "Haebra"},
        "The bank needs a column": {"base": TRUTH[["slope"]]},
        "several factors": {"fit": factors},
        "fixed=": {"fit": banked},
        "has 20 draws": {"fit": new.isel(draw=slice(10))},
    }.items():
        with pytest.raises(ValueError, match=text):
            pf.link(**{"fit": new, "base": base} | arguments)
