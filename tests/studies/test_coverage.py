"""The coverage study: its counts, its seeds, resuming, and spreading the work."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest

from pymc_fiducial.studies import coverage
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.truth import TrueModel

TRUTH = TrueModel([-0.5, 0.0, 0.5, 1.0, -1.0, 0.2], [1.0, 1.5, 1.2, 0.9, 1.4, -1.1])
SMALL = {"n_persons": [80, 120], "n_datasets": 3, "draws": 100, "random_seed": 7}


@pytest.fixture(scope="module")
def expected():
    return coverage_study(TRUTH, **SMALL, cores=1)


def test_intervals_cover_at_their_nominal_rate():
    table = coverage_study(TRUTH, 600, 60, prob=0.8, draws=200, random_seed=0, cores=1)
    np.testing.assert_allclose(table.coverage + table.too_low + table.too_high, 1)
    assert (table.intervals == 60).all()
    # Twelve parameters share 60 data sets; count them as four independent ones.
    error = np.sqrt(0.8 * 0.2 / (4 * 60))
    np.testing.assert_allclose(table.groupby("method").coverage.mean(), 0.8, atol=3 * error)
    lengths = table.median_length.unstack("method")
    np.testing.assert_allclose(lengths["fiducial"], lengths["wald-hessian"], rtol=0.12)


def test_the_table_counts_what_the_checkpoint_holds(tmp_path):
    path = tmp_path / "study.jsonl"
    options = {"methods": "wald-hessian", "prob": 0.5, "cores": 1, "checkpoint": path}
    table = coverage_study(TRUTH, 300, 20, metric=["slope-intercept", "difficulty"], **options)
    found = [json.loads(line)[2]["wald-hessian"] for line in path.read_text().splitlines()[1:]]
    lower, upper = (np.array([one[side] for one in found]) for side in ("lower", "upper"))
    true = table.true.to_numpy()
    assert len(table) == 18
    assert table.true[300, "wald-hessian", "difficulty[item4]"] == pytest.approx(-1 / 0.9)
    np.testing.assert_allclose(table.too_low, np.mean(upper < true, axis=0))
    np.testing.assert_allclose(table.too_high, np.mean(lower > true, axis=0))
    np.testing.assert_allclose(table.median_length, np.median(upper - lower, axis=0))
    np.testing.assert_allclose(table.mc_error**2, table.coverage * (1 - table.coverage) / 20)


def test_refused_data_sets_are_counted():
    # Where the last item is constant, four items are left for two factors.
    truth = TrueModel([0, 0.5, -0.5, 0, -4.5], np.eye(2)[[0, 0, 1, 1, 1]], free=True)
    table = coverage_study(truth, 40, 12, methods="fiducial", draws=50, random_seed=0, cores=1)
    refused = sum(table.attrs["refusals"].values())
    assert 0 < refused < 12
    assert all("item5" in reason for reason in table.attrs["refusals"])
    assert (table.no_interval[40, "fiducial"] == refused).all()
    assert (table.intervals + table.no_interval == 12).all()
    assert table.note.str.contains(f"data set refused ({refused})", regex=False).all()


def test_a_category_that_nobody_chose_costs_only_its_own_row():
    truth = TrueModel([[1, -1], [1, -1], [1, -1], [0, -5.5]], np.ones(4), categories="abc")
    table = coverage_study(truth, 60, 8, methods="fiducial", draws=50, random_seed=0, cores=1)
    missing = table.no_interval[60, "fiducial"]
    assert list(missing[missing > 0].index) == ["intercept[item4, c]"]
    assert table.note[60, "fiducial", "intercept[item4, c]"].startswith("category not chosen")


def test_factors_are_turned_toward_the_truth():
    slopes = np.repeat([[-1.6, 0.0], [0.3, 1.6]], 5, axis=0)
    truth = TrueModel(np.zeros(10), slopes, free=True)
    table = coverage_study(truth, 800, 5, draws=100, random_seed=0, cores=1)
    assert table.filter(like="slope", axis=0).groupby("method").coverage.mean().min() > 0.8


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_local_processes_give_the_same_table(expected):
    pd.testing.assert_frame_equal(coverage_study(TRUTH, **SMALL, cores=2), expected)


def test_threads_give_the_same_table(expected):
    with ThreadPoolExecutor(3) as executor:
        pd.testing.assert_frame_equal(coverage_study(TRUTH, **SMALL, executor=executor), expected)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table(expected):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    options["scheduler_kwargs"] = {
        "dashboard_address": "127.0.0.1:0"
    }  # any port for its health page
    with (
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        table = coverage_study(TRUTH, **SMALL, executor=client.get_executor())
    pd.testing.assert_frame_equal(table, expected)


def test_an_interrupted_study_resumes(tmp_path, monkeypatch, expected):
    path, done, replicate = tmp_path / "new" / "study.jsonl", [], coverage.replicate

    def interrupted(study, *task):
        if len(done) == 4:
            done.append("stop")
            raise KeyboardInterrupt
        done.append(task)
        return replicate(study, *task)

    monkeypatch.setattr(coverage, "replicate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        coverage_study(TRUTH, **SMALL, cores=1, checkpoint=path)
    path.write_text(path.read_text()[:-25])
    table = coverage_study(TRUTH, **SMALL | {"random_seed": None}, cores=1, checkpoint=path)
    pd.testing.assert_frame_equal(table, expected)
    assert done[5:] == [(120, 0), (120, 1), (120, 2)]
    part = coverage_study(TRUTH, **SMALL | {"n_persons": 120}, cores=1, checkpoint=path)
    pd.testing.assert_frame_equal(part, expected.loc[[120]])
    assert len(done) == 8


def test_other_files_are_left_alone(tmp_path):
    path, options = tmp_path / "study", {"methods": "wald-hessian", "cores": 1}
    coverage_study(TRUTH, 100, 1, checkpoint=path, **options)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="differs in truth, prob"):
        coverage_study(TrueModel(np.zeros(6), 1.0), 100, 1, checkpoint=path, prob=0.9, **options)
    assert path.read_bytes() == before
    path.write_bytes(b"\xff my thesis")
    for target in (path, tmp_path):
        with pytest.raises(ValueError, match="not the checkpoint"):
            coverage_study(TRUTH, 100, 1, checkpoint=target, **options)
    assert path.read_bytes() == b"\xff my thesis"


@pytest.mark.slow
def test_bayesian_intervals_follow_the_priors_and_each_data_set(tmp_path):
    persons = {"by": np.repeat(["a", "b"], 50), "covariates": np.arange(100.0) % 7}
    truth, path = TrueModel(np.zeros(5), np.full(5, 2.0), **persons), tmp_path / "study"
    priors = {"slope": lambda: pm.Normal.dist(0.5, 0.02)}
    options = {"methods": ["bayesian", "wald-hessian"], "draws": 300, "cores": 1, "random_seed": 0}
    table = coverage_study(truth, 100, 6, priors=priors, checkpoint=path, **options)
    assert (table.too_low[100, "bayesian"].filter(like="slope") == 1).all()
    assert (table.intervals[100, "bayesian"][["group_sd[b]", "coefficient[x1]"]] == 6).all()
    found = [json.loads(line)[2] for line in path.read_text().splitlines()[1:]]
    bayesian, wald = (
        np.ravel([np.add(one[method]["lower"], one[method]["upper"])[:5] for one in found])
        for method in options["methods"]
    )
    assert np.corrcoef(bayesian, wald)[0, 1] > 0.9
    with pytest.raises(ValueError, match="differs in priors"):
        coverage_study(truth, 100, 6, checkpoint=path, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_persons": [100, 0]}, "n_persons"),
        ({"n_persons": []}, "n_persons"),
        ({"n_datasets": 2.5}, "n_datasets"),
        ({"methods": ["wald"]}, "must be some of"),
        ({"metric": "loading"}, "Unknown metric 'loading'"),
        ({"metric": ["logits", "difficulty"]}, "a study of its own"),
        ({"prob": 95}, "prob"),
        ({"cores": 0}, "cores"),
        ({"priors": {}}, "Add 'bayesian'"),
        ({"truth": TrueModel(np.zeros(12), np.ones((12, 4)))}, "methods='fiducial'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        coverage_study(**{"truth": TRUTH, "n_persons": 100} | arguments)


@pytest.mark.slow
def test_reliability_scores_and_curves_cover_in_a_small_sample():
    truth = TrueModel(np.linspace(-1, 1, 20), np.full(20, 0.8))
    metrics = ["reliability", "score", "test-information", "expected-score"]
    options = {"methods": "fiducial", "prob": 0.8, "draws": 60, "random_seed": 0, "cores": 1}
    table = coverage_study(truth, 60, 30, metric=metrics, **options).loc[60, "fiducial"]
    # Alpha of these items is 0.71, and the scores' reliability is a little above it.
    assert 0.71 < table.true["reliability[factor1]"] < 0.74
    kinds = table.coverage.groupby(table.index.str.split("[").str[0]).mean()
    assert len(kinds) == 6
    # Percentiles of the fit's own draws hold reliability and information half as often or less.
    assert kinds.min() > 0.8 - 3.5 * np.sqrt(0.8 * 0.2 / 30)
    # Thirty persons share a calibration; count them as ten independent ones.
    assert kinds["score_error"] == pytest.approx(0.8, abs=3.5 * np.sqrt(0.8 * 0.2 / 300))


def test_item_curves_have_rows_by_ability_and_no_wald_interval():
    truth = TrueModel([[1, -1]] * 6, np.repeat(1.5 * np.eye(2), 3, axis=0))
    metrics = ["slope-intercept", "category"]
    table = coverage_study(truth, 300, 1, metric=metrics, draws=200, random_seed=0, cores=1)
    curves = table.filter(like="category", axis=0).loc[300]
    assert len(curves.loc["fiducial"]) == 6 * 3 * (7 + 1)
    assert curves.coverage["fiducial"].mean() > 0.6
    assert (curves.no_interval["wald-hessian"] == 1).all()
    assert (curves.note["wald-hessian"] == "the method has no such interval (1)").all()
