"""PyMC's options, interrupts and mistakes in a call."""

import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from helpers.model_forms import FORMS
from pymc.backends.zarr import ZarrTrace
from pymc.step_methods.compound import CompoundStep

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.samplers.chain import Chain
from pymc_fiducial.step import memory

QUICK = {
    "draws": 40,
    "chains": 2,
    "cores": 1,
    "progressbar": False,
    "compute_convergence_checks": False,
    "random_seed": 1,
}
TRUTH = pf.TrueModel(np.linspace(-1, 1, 6), np.linspace(1, 2, 6))
RESPONSES = pf.simulate(TRUTH, 200, missing=0.1, random_seed=0)
zarr_warnings = pytest.mark.filterwarnings("ignore::Warning:zarr", "ignore:.*Zarr")


@pytest.fixture(scope="module")
def model():
    return pf.two_pl(RESPONSES)


@pytest.fixture(scope="module")
def step(model):
    return pf.FiducialStep(model=model, max_slope=7)


@pytest.fixture(scope="module")
def fit(model):
    return pf.sample(model, max_slope=7, **QUICK)


def run(step, **options):
    return pm.sample(model=step.model, **QUICK | {"step": step} | options)


def assert_reads_as(tree, fit):
    read, expected = read_fit(tree), read_fit(fit)
    assert (read.kind, read.max_slope) == ("fiducial", 7)
    np.testing.assert_allclose(read.draws.slopes, expected.draws.slopes)
    np.testing.assert_array_equal(read.design.responses.codes, expected.design.responses.codes)


def joined(fits, dim):
    groups = {name: [fit[name].to_dataset() for fit in fits] for name in fits[0].children}
    options = {"data_vars": "all", "join": "outer"}
    return xr.DataTree.from_dict({k: xr.concat(v, dim, **options) for k, v in groups.items()})


@zarr_warnings
def test_a_zarr_trace_is_fiducial_also_when_reopened(step, fit, tmp_path):
    stored = run(step, trace=ZarrTrace(tmp_path / "fit.zarr"))
    stored.to_netcdf(tmp_path / "fit.nc")
    for tree in (stored, *(xr.load_datatree(tmp_path / f"fit.{x}") for x in ("zarr", "nc"))):
        assert_reads_as(tree, fit)
    assert_reads_as(stored.isel(person=np.roll(range(200), 1), item=np.roll(range(6), 1)), fit)


@zarr_warnings
def test_the_unmade_draws_of_an_interrupted_zarr_trace_are_refused(step, fit):
    trace = ZarrTrace(draws_per_chunk=10)
    stored = run(step, trace=trace, callback=ending(chain=1, at=35))
    with pytest.raises(ValueError, match=r"have \[40 20\] of 40"):
        read_fit(stored)
    assert_reads_as(stored.isel(draw=slice(20)), fit.isel(draw=slice(20)))


def test_a_fit_without_statistics_stays_fiducial(fit, tmp_path):
    fit.drop_nodes("sample_stats").to_netcdf(tmp_path / "fit.nc")
    assert_reads_as(xr.load_datatree(tmp_path / "fit.nc"), fit)


def test_pm_sample_s_fit_without_statistics_is_not_taken_for_bayesian(step, fit, caplog):
    bare = run(step).drop_nodes("sample_stats")
    with pytest.raises(ValueError, match="lost its sample_stats"):
        read_fit(bare)
    bare.posterior.attrs["tuning_steps"] = 1000
    with caplog.at_level(logging.WARNING):
        assert read_fit(bare).kind == "bayesian"
    assert "lost its sample_stats" in caplog.text
    bare.posterior.attrs["max_slope"] = 7
    assert_reads_as(bare, fit)


@pytest.mark.parametrize(
    "options",
    [
        {"discard_tuned_samples": False},
        {"var_names": ["slope", "intercept"]},
        {"idata_kwargs": {"include_transformed": True, "coords": {"item": list("abcdef")}}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_else_a_fit_holds_changes_nothing(step, fit, options):
    assert_reads_as(run(step, **options), fit)


@pytest.mark.filterwarnings("ignore:`return_inferencedata=False`:FutureWarning")
def test_a_multitrace_is_told_how_to_become_a_fit(model, fit):
    trace = pf.sample(model, max_slope=7, return_inferencedata=False, **QUICK)
    with pytest.raises(TypeError, match=r"pm\.to_inference_data"):
        read_fit(trace)
    assert_reads_as(pm.to_inference_data(trace, model=model), fit)


def test_fits_may_be_thinned_and_joined_unless_they_differ(model, fit):
    assert_reads_as(joined([fit.isel(chain=[k]) for k in range(2)], "chain"), fit)
    assert_reads_as(joined([fit.isel(draw=slice(k, k + 20)) for k in (0, 20)], "draw"), fit)
    assert read_fit(fit.isel(draw=slice(None, None, 4))).draws.slopes.shape[:2] == (2, 10)
    with pytest.raises(ValueError, match="different options"):
        read_fit(joined([fit, pf.sample(model, **QUICK)], "chain"))
    bayesian, other = fit.copy(), fit.copy(deep=True)
    bayesian["sample_stats"] = xr.Dataset({"diverging": fit.sample_stats["sweeps"] < 0})
    with pytest.raises(ValueError, match="fiducial and Bayesian"):
        read_fit(joined([fit, bayesian], "chain"))
    other.observed_data["response"].values[0] ^= 1
    with pytest.raises(ValueError, match="different data"):
        read_fit(joined([fit, other], "chain"))


def test_set_data_on_a_builder_s_model_changes_later_fits_only():
    model = pf.two_pl(RESPONSES)
    step = pf.FiducialStep(model=model, max_slope=7)
    before = run(step)
    other = pf.simulate(TRUTH, 200, random_seed=1).where(RESPONSES.notna())
    fresh = pf.two_pl(other)
    model.set_data("observed_response", fresh["observed_response"].get_value())
    assert_reads_as(run(step), pf.sample(fresh, max_slope=7, **QUICK))
    pd.testing.assert_frame_equal(pf.score(before, model=model), pf.score(before))
    model.set_data("response_person", 199 - model["response_person"].get_value())
    with pytest.raises(ValueError, match="call the builder again"):
        run(step)


def test_the_step_must_be_alone(model, step, fit):
    assert_reads_as(pm.sample(model=model, step=[step], **QUICK), fit)
    other = pm.Metropolis([model["intercept"]], model=model, mode="FAST_COMPILE")
    for steps in ([step, other], [other, step], CompoundStep([other, step]), (step, step)):
        with pytest.raises(ValueError, match="must be the only step"):
            pm.sample(model=model, step=steps, **QUICK)


def test_a_variable_added_after_the_step_is_not_left_to_nuts():
    with pf.two_pl(RESPONSES):
        step = pf.FiducialStep()
        pm.Normal("extra")
    with pytest.raises(ValueError, match="extra"):
        run(step)


def ending(chain, at):
    def callback(trace, draw):
        if (draw.chain, draw.draw_idx) == (chain, at):
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize("chain", [0, 1])
def test_a_callback_ends_one_chain_and_the_step_works_again(step, fit, chain):
    assert run(step, callback=ending(chain, 39)).posterior["slope"].shape == (2, 30, 6)
    assert_reads_as(run(step), fit)


@pytest.mark.parametrize(
    ("owner", "method", "callback"),
    [(Chain, "draw", None), (Chain, "draw", ending(9, 0)), (pm.backends.NDArray, "record", None)],
)
def test_ctrl_c_ends_every_chain_and_the_step_works_again(step, fit, owner, method, callback):
    original, calls = getattr(owner, method), []

    def interrupted_once(*args, **kwargs):
        calls.append(None)
        if len(calls) == 31:
            raise KeyboardInterrupt
        return original(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chain, "batch_size", lambda *args: 1)
        patch.setattr(owner, method, interrupted_once)
        sizes = run(step, callback=callback).posterior.sizes
    assert sizes["chain"] == 1
    assert 0 < sizes["draw"] <= 20
    assert_reads_as(run(step), fit)


@pytest.mark.parametrize("cores", [1, 2])
def test_the_memory_guard_counts_all_chains_and_only_what_is_stored(step, monkeypatch, cores):
    one_chain = 2 * 8 * (200 + 12) * 50
    monkeypatch.setattr(memory, "_total_memory", lambda: 3 * one_chain)
    with pytest.raises(MemoryError, match=r"200 draws of 212 values.*store_abilities=False"):
        run(step, chains=4, cores=cores)
    assert run(step, chains=4, var_names=["slope"]).posterior["slope"].shape == (4, 40, 6)


def test_the_memory_guard_counts_deterministics():
    with pf.two_pl(RESPONSES) as model:
        pm.Deterministic("effect", model["ability"][:, None] * model["slope"])
        with pytest.raises(MemoryError, match="1,412 values"):
            pf.sample(store_abilities=True, draws=10**10)


@pytest.mark.filterwarnings("ignore::Warning:bambi", "ignore::Warning:formulae")
def test_the_memory_guard_can_size_every_form_of_model():
    for form in FORMS.values():
        with pytest.raises(MemoryError, match="fewer draws"):
            memory.check_memory(form.model(), None, 10**12, [])


@pytest.mark.parametrize(("limit", "expected"), [("1000000\n", True), ("max\n", False)])
def test_a_container_s_memory_limit_counts(tmp_path, monkeypatch, limit, expected):
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    memory._CONTAINER_LIMIT.write_text(limit)
    assert (memory._total_memory() == 10**6) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "`draws` must be"),
        ({"draws": 2.5}, "`draws` must be"),
        ({"tune": -1}, "`tune` must be"),
        ({"maxslope": 3}, "`maxslope`. Did you mean 'max_slope'"),
        ({"target_accept": 0.9}, "`target_accept` is an option of NUTS"),
        ({"nuts_sampler": "nutpie"}, "`nuts_sampler` is an option of NUTS"),
        ({"var_names": ["slopes"]}, "Did you mean 'slope'"),
        ({"var_names": "slope"}, "must be a list"),
    ],
)
def test_a_bad_argument_is_named_by_both_ways_of_sampling(model, step, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.sample(model, **options)
    with pytest.raises((TypeError, ValueError), match=message):
        run(step, **options)


def test_other_mistakes_in_a_call_are_named(model, step):
    for name in ("chains", "cores"):
        with pytest.raises(ValueError, match=f"`{name}` must be"):
            pf.sample(model, **{name: 0})
    for call in (pf.sample, pf.fit_ml, pf.compare, lambda x: pf.FiducialStep(model=x)):
        with pytest.raises(TypeError, match=r"pf\.two_pl\(responses\); got DataFrame"):
            call(RESPONSES)
    with pytest.raises(TypeError, match=r"pf\.FiducialStep\(max_slope="):
        run(step, max_slope=3)
    with pytest.raises(TypeError, match="makes its own `step`"):
        pf.sample(model, step=step)


def test_no_progress_bar_means_no_output(model, capfd, caplog):
    with caplog.at_level(logging.INFO, "pymc"):
        pf.sample(model, **QUICK | {"draws": 100})
        assert logging.getLogger("pymc").level == logging.INFO
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


def test_the_progress_bar_is_legible(model, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    pf.sample(model, **QUICK | {"progressbar": True})
    shown = capsys.readouterr().out
    assert "Sweeps" in shown
    assert "…" not in shown
    assert " 0.00 draws/s" not in shown


GROUPS = {"u": RESPONSES.columns[:3], "v": RESPONSES.columns[3:]}
GRADES = RESPONSES + pf.simulate(TRUTH, 200, random_seed=0).shift(1, axis=1, fill_value=0)
BUILDERS = {
    "two_pl": lambda: pf.two_pl(RESPONSES),
    "rasch": lambda: pf.rasch(RESPONSES),
    "graded": lambda: pf.graded(GRADES),
    "exploratory": lambda: pf.exploratory(RESPONSES, 2),
    "bifactor": lambda: pf.bifactor(RESPONSES, {"u": GROUPS["u"]}),
    "confirmatory": lambda: pf.confirmatory(RESPONSES, GROUPS),
    "graded confirmatory": lambda: pf.confirmatory(GRADES, GROUPS, ordinal=True),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_builder_samples_in_single_precision(name):
    medians = []
    for precision in ("float64", "float32"):
        with pytensor.config.change_flags(floatX=precision, mode="FAST_COMPILE"):
            fit = pf.sample(BUILDERS[name](), sweeps=2, **QUICK)
        medians.append(pf.summary(fit)["median"])
    pd.testing.assert_series_equal(*medians, check_dtype=False, atol=1e-3)
