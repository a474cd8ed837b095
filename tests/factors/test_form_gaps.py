"""Forms that went to different populations stop a fit; other missing responses do not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers.designs import design_from_table
from helpers.routing import two_stage, up_and_down
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pymc_fiducial as pf
from pymc_fiducial.factors.form_gaps import check_forms

N, ITEMS = 2000, np.arange(25)
FORM = np.arange(N) % 2
REFUSAL = "ersons who got different forms differ in ability"


def complete(means=0.0, n_items=25):
    rng = np.random.default_rng(0)
    logits = 1.3 * rng.normal(means, 1, N)[:, None] + np.sin(np.arange(n_items))
    return 1.0 * (rng.logistic(size=logits.shape) < logits)


def two_forms(table, form=FORM, missing=0.0):
    given = (ITEMS < 5) | (form[:, None] == (ITEMS >= 15))
    given &= np.random.default_rng(1).random(given.shape) >= missing
    return pd.DataFrame(np.where(given, table, np.nan)).add_prefix("q")


APART = two_forms(complete(FORM - 0.5), missing=0.05)


def test_a_builder_stops_and_its_advice_works():
    with pytest.raises(ValueError, match=rf"{REFUSAL}: on common items 'q0'.*pf\.find_forms"):
        pf.two_pl(APART)
    forms = pf.find_forms(APART)
    assert np.array_equal(forms == forms[0], FORM == 0)
    pd.testing.assert_series_equal(pf.find_forms(APART.stack()), forms, check_index=False)
    with pytest.raises(ValueError, match="swaplevel"):
        pf.find_forms(APART.stack().rename_axis(["person", "item"]).swaplevel())
    pf.two_pl(APART, by=forms)
    pf.two_pl(APART, covariates=pd.DataFrame({"late": FORM}))
    pf.FiducialStep(model=pf.two_pl(APART, check_forms=False))
    with pytest.raises(ValueError, match="do not show two forms"):
        pf.find_forms(complete())


def test_forms_are_compared_within_groups():
    groups = pd.Series(np.where(np.arange(N) < N / 2, "north", "south"))
    table = two_forms(complete(FORM * (groups == "south")))
    with pytest.raises(ValueError, match=f"In group 'south', p{REFUSAL}"):
        pf.rasch(table, by=groups)
    pf.rasch(table, by=groups.astype(str) + pf.find_forms(table).astype(str))


def test_a_users_own_model_gets_its_own_advice():
    table = APART.to_numpy()
    person, item = np.nonzero(~np.isnan(table))
    with pm.Model() as model:
        ability, intercept = pm.Normal("ability", shape=N), pm.Normal("intercept", shape=25)
        logits = intercept[item] + pm.Normal("slope", shape=25)[item] * ability[person]
        pm.Bernoulli("y", logit_p=logits, observed=table[person, item])
    for fit in pf.FiducialStep, pf.fit_ml, pf.compare:
        with pytest.raises(ValueError, match=rf'{REFUSAL}.*pm\.Data\("check_forms", False\)'):
            fit(model=model)
    with model:
        pm.Data("check_forms", False)
        pf.FiducialStep()


def chained():
    form = np.arange(N) % 4
    given = np.isin(np.arange(45) // 5 - 2 * form[:, None], [0, 1, 2])
    return design_from_table(np.where(given, complete(0.5 * form - 0.75, 45), np.nan))


def second_factor():
    table = two_forms(np.where(ITEMS % 2, complete(), complete(1.5 * FORM[::-1])[::-1]))
    return design_from_table(table, np.eye(2)[ITEMS % 2], lkj_eta=1.0)


@pytest.mark.parametrize(
    "design",
    [
        chained,
        second_factor,
        lambda: design_from_table(np.abs(APART - ITEMS % 2)),
        lambda: design_from_table(two_forms(complete(FORM) + complete(FORM - 1.0))),
        lambda: design_from_table(APART.iloc[:, :15]),
        lambda: design_from_table(APART, covariates=np.arange(N) % 7),
    ],
    ids=["chained", "second factor", "mixed keys", "graded", "nested", "idle covariate"],
)
def test_other_designs_with_a_gap_are_stopped(design):
    with pytest.raises(ValueError, match=REFUSAL):
        check_forms(design(), "")


def routed(table, noise=0.0, misrouted=0.0):
    rng = np.random.default_rng(2)
    high = rng.normal(table[:, :5].sum(axis=1), noise) > 2.5
    return two_forms(table, high ^ (rng.random(N) < misrouted), missing=0.02)


@pytest.mark.parametrize(
    "blank",
    [
        lambda x, rng: two_forms(x, missing=0.1),
        two_stage,
        up_and_down,
        lambda x, rng: routed(x, noise=1.0),
        lambda x, rng: routed(x, misrouted=0.2),
        lambda x, rng: two_forms(x, x[:, 3] == 1),
        lambda x, rng: np.where(np.cumsum(1 - x, axis=1) - (1 - x) < 4, x, np.nan),
        lambda x, rng: np.where(rng.normal(10 + x.sum(axis=1), 3)[:, None] > ITEMS, x, np.nan),
    ],
    ids=["random", "staged", "adaptive", "noisy", "misrouted", "filter", "stopped", "not reached"],
)
def test_ordinary_missing_responses_pass(blank):
    assert check_forms(design_from_table(blank(complete(), np.random.default_rng(3))), "") is None


def test_a_covariate_that_explains_the_forms_is_enough():
    age = np.random.default_rng(4).normal(size=N)
    table = two_forms(complete(0.7 * age), age > 0)
    assert check_forms(design_from_table(table, covariates=age), "") is None
    with pytest.raises(ValueError, match=REFUSAL):
        check_forms(design_from_table(table), "")


@settings(max_examples=60)
@given(
    arrays(bool, (3, 4), fill=st.nothing()),
    arrays(float, (3, 4), elements=st.sampled_from([0, 0.1, 0.5, 1]), fill=st.nothing()),
    st.integers(1, 3),
)
def test_degenerate_forms_are_judged_without_numerical_trouble(blocks, chances, width):
    form, (blocks, chances) = np.arange(90) % 3, (np.repeat(x, width, 1) for x in (blocks, chances))
    table = np.random.default_rng(0).random(chances[form].shape) < chances[form]
    design = design_from_table(np.where(blocks[form], table, np.nan))
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        try:
            check_forms(design, "")
        except ValueError as refusal:
            assert REFUSAL in str(refusal)
