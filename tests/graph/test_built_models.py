"""The builders' models are read, whatever their sizes, as the designs that they were built from."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers.designs import design_from_table
from helpers.readings import assert_same_design, assert_written_faithfully
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pymc_fiducial as pf
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.graph.recognition import recognise


def build(kind, frame, ordinal):
    """Return the builder's model, and the structure that it should have."""
    halves = np.arange(frame.shape[1])[:, None] % 2 == np.arange(2)
    groups = {"even": frame.columns[::2], "odd": frame.columns[1::2]}
    if kind == "rasch":
        return pf.rasch(frame), {"common_slope": True}
    if kind == "one factor":
        return (pf.graded if ordinal else pf.two_pl)(frame), {}
    if kind == "bifactor":
        free = np.column_stack([halves.any(axis=1), halves])
        return pf.bifactor(frame, groups, ordinal=ordinal), {"free": free}
    if kind == "confirmatory":
        return pf.confirmatory(frame, groups, ordinal=ordinal), {"free": halves, "lkj_eta": 1.0}
    return pf.exploratory(frame, 2, ordinal=ordinal), {"free": np.ones_like(halves)}


@pytest.mark.parametrize("kind", ["one factor", "rasch", "bifactor", "confirmatory", "exploratory"])
@settings(max_examples=3)
@given(st.integers(14, 30), st.integers(6, 30), st.booleans(), st.booleans())
@example(16, 16, False, False)
@example(16, 25, True, True)
def test_a_builders_model_is_read_back(kind, n_persons, n_items, ordinal, missing):
    ordinal = ordinal and kind != "rasch"
    rng = np.random.default_rng(n_persons * n_items)
    table = rng.integers(4 if ordinal else 2, size=(n_persons, n_items)).astype(float)
    if ordinal:  # unchosen categories, at the bottom and in the middle
        table[:, 0], table[:, 1] = np.maximum(table[:, 0], 1), 2 * (table[:, 1] // 2)
    table[:2, 2:] = [[0], [1]]
    table[:2, :2] = [[1, 0], [3, 2]] if ordinal else [[0], [1]]
    if missing:
        table[10:][rng.random(table[10:].shape) < 0.2] = np.nan
    frame = pd.DataFrame(table, columns=[f"q{n_items - j}" for j in range(n_items)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Nobody chose|The model is not identified")
        model, structure = build(kind, frame, ordinal)
    reading, expected = read_model(model), design_from_table(table, **structure)
    assert_same_design(reading.design, expected)
    assert_written_faithfully(model, reading, expected)
    assert reading.design.spec.labels.items == tuple(frame.columns)
    traced = recognise(model, ["ability"], rng).structure
    assert_same_design(traced.design, expected)


TABLE = np.random.default_rng(0).integers(2, size=(30, 5))


def test_a_builders_likelihood_is_verified_and_not_traced(monkeypatch):
    monkeypatch.delattr("pymc_fiducial.graph.recognition.trace_likelihood")
    assert read_model(pf.two_pl(TABLE)).design.n_items == 5
    monkeypatch.setattr(pm.distributions.discrete.pt, "sigmoid", pm.math.invprobit)
    with pytest.raises(ValueError, match="likelihood differs from the one that its data describe"):
        read_model(pf.two_pl(TABLE))


def test_a_changed_builders_model_is_refused():
    with pf.two_pl(TABLE) as model:
        pm.Deterministic("difficulty", -model["intercept"] / model["slope"])
        assert read_model(model).design.n_items == 5
        pm.Bernoulli("further", logit_p=model["ability"], observed=TABLE[:, 0])
    with pytest.raises(ValueError, match="changed after a builder made it"):
        read_model(model)
    with pytest.raises(ValueError, match="abilities are not standard normal"):
        read_model(pm.do(pf.two_pl(TABLE), {"ability": np.zeros(30)}))
