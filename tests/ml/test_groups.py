"""Maximum likelihood with groups, covariates and item banks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.designs import design_from_table
from helpers.integrals import FREE, MIXED, assert_derivatives, random_case
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_fiducial.builders import named as builders
from pymc_fiducial.marginal import patterns
from pymc_fiducial.ml.coordinates import Coordinates
from pymc_fiducial.ml.fit_ml import MLFit, fit_ml
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.ml.surface import Surface
from pymc_fiducial.studies.compare import compare

SLOPES, INTERCEPTS = np.linspace(1, 2, 8), np.array([1, -1, 0.5, -0.5, 0, 1.5, -1.5, 0.2])
ITEMS = list("abcdefgh")
BANK = pd.DataFrame({"slope": SLOPES, "intercept": INTERCEPTS}, index=ITEMS)


def answers(abilities, rng):
    logits = INTERCEPTS + SLOPES * abilities[:, None]
    return pd.DataFrame(rng.logistic(size=logits.shape) < logits, columns=ITEMS).astype(int)


@pytest.fixture(scope="module")
def study():
    """Return responses, groups and covariates, where group y is N(0.8, 1.4) and age adds 0.03."""
    rng, by = np.random.default_rng(0), np.resize(["x", "y"], 1200)
    covariates = pd.DataFrame({"age": rng.uniform(20, 60, len(by))})
    abilities = np.where(by == "y", rng.normal(0.8, 1.4, len(by)), rng.normal(size=len(by)))
    return answers(abilities + 0.03 * (covariates.age.to_numpy() - 40), rng), by, covariates


def surface_and_point(design, truth, rng):
    """Return the surface, and an arbitrary point at which brute force is accurate."""
    coordinates = Coordinates(design, truth.slopes / 3, 20.0)
    point = coordinates.start.copy()
    shared = len(point) - design.spec.population.size
    point[shared:] = rng.uniform(-0.4, 0.3, len(point) - shared)
    return Surface(design, coordinates), point


def banked(design, truth, n_fixed):
    """Return the arguments that fix the first items."""
    known = (np.arange(design.n_items) < n_fixed)[:, None]
    return {
        "free": design.spec.map.free & ~known,
        "fixed": truth.slopes * known,
        "fixed_intercepts": np.where(known, truth.intercepts, np.nan),
    }


@pytest.mark.parametrize("pattern", [*FREE, "correlated"])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    n_categories=st.integers(2, 4),
    missing=st.sampled_from([0, 0.6]),
    laws=st.sampled_from([(3, 0), (0, 2), (3, 2)]),
    n_fixed=st.sampled_from([0, 4, 6]),
)
def test_derivatives_match_brute_force(pattern, seed, n_categories, missing, laws, n_fixed):
    free, more = FREE.get(pattern, FREE["separate"]), {} if pattern in FREE else {"lkj_eta": 1.0}
    design, truth = random_case(seed, free, n_categories, missing, 9, *laws, **more)
    if n_fixed:
        more |= banked(design, truth, n_fixed)
        design = random_case(seed, more.pop("free"), n_categories, missing, 9, *laws, **more)[0]
    chosen = (design.responses.counts > 0) | design.spec.given[:, None]
    design = replace(design, spec=design.spec.select(possible=chosen))
    check_derivatives(design, truth, seed)


@pytest.mark.parametrize("pattern", FREE)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), laws=st.sampled_from([(0, 0), (2, 1)]), missing=st.booleans())
def test_derivatives_of_every_family_match_brute_force(pattern, seed, laws, missing):
    case = random_case(seed, FREE[pattern], 3, 0.2 * missing, 24, *laws, family=MIXED)
    check_derivatives(*case, seed)


def check_derivatives(design, truth, seed):
    rng, step = np.random.default_rng(seed), 1e-3
    surface, point = surface_and_point(design, truth, rng)
    along, found = rng.normal(size=len(point)), surface.at(point, 1e-9)
    moved = [surface.coordinates.parameters(point + k * step * along) for k in (-1, 0, 1)]
    assert_derivatives(found, along, design, moved, step)


@pytest.mark.parametrize("pattern", ["one", "bifactor"])
@pytest.mark.parametrize("n_categories", [2, 4])
def test_sparse_tables_change_nothing(monkeypatch, pattern, n_categories):
    design, truth = random_case(0, FREE[pattern], n_categories, 0.3, 200, 2, 2)
    surface, point = surface_and_point(design, truth, np.random.default_rng(0))
    monkeypatch.setattr(patterns, "_SPARSE_BELOW", 2.0)
    found = Surface(design, surface.coordinates).at(point, 1e-5)
    for got, wanted in zip(found, surface.at(point, 1e-5), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_estimates_find_the_truth_whichever_group_is_the_reference(study):
    responses, by, covariates = study
    first, second = (
        fit_ml(builders.two_pl(responses, by=by, covariates=covariates, dif=["h"], reference=name))
        for name in "xy"
    )
    assert first.converged
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=1e-5)
    table, other = first.summary(), second.summary()
    truth = pd.Series({"group_mean[y]": 0.8, "group_sd[y]": 1.4, "coefficient[age]": 0.03})
    found = table.loc[truth.index]
    assert (abs(found.estimate - truth) < 4 * found.se).all()
    np.testing.assert_allclose(first.summary("cross-product").se[truth.index], found.se, rtol=0.15)
    mean, scale, slope = found.estimate
    turned = other.estimate[["group_mean[x]", "group_sd[x]", "coefficient[age]", "slope[h, y]"]]
    expected = [-mean / scale, 1 / scale, slope / scale, table.estimate["slope[h, y]"] * scale]
    np.testing.assert_allclose(turned, expected, rtol=1e-4)
    assert other.se["group_sd[x]"] == pytest.approx(table.se["group_sd[y]"] / scale**2, rel=1e-3)


@pytest.mark.parametrize("n_fixed", [3, 8])
def test_a_bank_at_the_estimates_gives_the_same_maximum_in_its_own_units(study, n_fixed):
    responses, by, _ = study
    free = fit_ml(builders.two_pl(responses, by=by))
    slopes, intercepts = free.estimates.slopes[:, 0] / 100, free.estimates.intercepts[:, 0]
    bank = pd.DataFrame({"slope": slopes, "intercept": intercepts - 500 * slopes}, index=ITEMS)
    fit = fit_ml(builders.two_pl(responses, by=by, fixed=bank[:n_fixed]))
    assert fit.converged
    assert fit.n_parameters == 4 + 2 * (8 - n_fixed)
    assert fit.log_likelihood == pytest.approx(free.log_likelihood, abs=1e-5)
    mean, scale = free.summary().estimate[-2:]
    expected = [500, 500 + 100 * mean, 100, 100 * scale]
    np.testing.assert_allclose(fit.summary().estimate[-4:], expected, rtol=1e-4)


def test_a_scale_that_runs_to_its_bound_is_noted_on_its_row_alone(study):
    alike = pd.DataFrame([np.roll([1, 0] * 4, k) for k in range(30)], columns=ITEMS)
    responses = pd.concat([study[0], alike], ignore_index=True)
    fit = fit_ml(builders.two_pl(responses, by=[*study[1], *"z" * 30]))
    table = fit.summary()
    assert table.note[table.note != ""].to_dict() == {"group_sd[z]": "ran to a bound"}
    assert table.estimate["group_sd[z]"] == pytest.approx(1 / 20)
    assert not fit.converged


def test_a_group_with_every_answer_right_has_no_finite_mean(study):
    responses = study[0].copy()
    responses[:30] = 1
    design = design_from_table(responses, group=responses.index < 30)
    assert MLFit(design, maximize(design)).summary().note["group_mean[1]"] == "ran to a bound"


def test_linear_ties_of_slopes_and_random_items_are_refused():
    design = random_case(0, FREE["one"], 2, 0.0)[0]
    rows = design.spec.map
    for changed, reason in [
        (replace(rows, weights=2 * rows.weights), "tied parameters"),
        (replace(rows, random=np.arange(rows.size) < 6), "random item effects"),
    ]:
        with pytest.raises(ValueError, match=f"Maximum likelihood does not cover.*{reason}"):
            maximize(replace(design, spec=replace(design.spec, map=changed)))


@pytest.mark.parametrize(("options", "lost", "df"), [({}, 0, 54), ({"fixed": BANK}, 0.2, 68)])
def test_m2_of_groups_has_the_mean_of_its_chi_square(options, lost, df):
    rng, by, found = np.random.default_rng(0), np.resize([0, 0, 1], 600), []
    for _ in range(12):
        responses = answers(rng.normal(0.8 * by, 1 + 0.3 * by), rng)
        responses = responses.mask(rng.random(responses.shape) < lost)
        found.append(fit_ml(builders.two_pl(responses, by=by, **options)).goodness_of_fit())
    found = pd.DataFrame(found)
    assert (found.df == df).all()
    assert found.statistic.mean() == pytest.approx(df, abs=4 * np.sqrt(2 * df / len(found)))


def test_m2_finds_dif(study):
    responses, by, _ = study
    unfair = responses.assign(a=responses.a.mask((by == "y") & (responses.index % 3 == 0), 0))
    assert fit_ml(builders.two_pl(unfair, by=by)).goodness_of_fit().p_value < 1e-4
    assert fit_ml(builders.two_pl(unfair, by=by, dif=["a"])).goodness_of_fit().p_value > 1e-4


def test_compare_takes_only_fits_of_the_same_population(study):
    responses, by, covariates = study
    options = {"by": by, "covariates": covariates}
    ml = fit_ml(builders.two_pl(responses, **options))
    backward = builders.two_pl(responses[::-1], by=by[::-1], covariates=covariates[::-1])
    assert "group_sd[y]" in compare(backward, ml=ml, methods="wald-hessian").index
    for change, what in [
        ({"by": None}, "groups"),
        ({"by": by[::-1]}, "groups"),
        ({"reference": "y"}, "groups"),
        ({"covariates": None}, "covariates"),
        ({"covariates": covariates * 12}, "covariates"),
    ]:
        with pytest.raises(ValueError, match=f"its {what} differ"):
            compare(builders.two_pl(responses, **options | change), ml=ml, methods="wald-hessian")
    ml = fit_ml(builders.two_pl(responses, fixed=BANK))
    with pytest.raises(ValueError, match=r"its fixed .* differ"):
        compare(builders.two_pl(responses, fixed=2 * BANK), ml=ml, methods="wald-hessian")
