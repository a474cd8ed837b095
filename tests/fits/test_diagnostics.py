import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from pymc_fiducial.fits import diagnostics
from pymc_fiducial.fits.diagnostics import diagnose


def autoregressive(rng, shape, memory):
    return lfilter([1.0], [1.0, -memory], rng.standard_t(2, shape), axis=1)


@given(
    chains=st.integers(2, 4),
    draws=st.sampled_from([4, 5, 7, 10, 13, 51, 200, 1001]),
    memory=st.sampled_from([-0.9, 0.0, 0.5, 0.99]),
    repeats=st.integers(1, 2),
    seed=st.integers(0, 1000),
)
def test_diagnostics_equal_arviz(chains, draws, memory, repeats, seed):
    rng = np.random.default_rng(seed)
    values = autoregressive(rng, (chains, draws, 6), memory).repeat(repeats, axis=1)
    values[0, :, 0] += 3
    ours = diagnose(values)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(values, method="bulk", **axes))
    tail = array_stats.ess(values, method="tail", prob=(0.11, 0.89), **axes)
    np.testing.assert_allclose(ours.ess_tail, tail)
    with np.errstate(divide="ignore", invalid="ignore"):
        np.testing.assert_allclose(ours.r_hat, array_stats.rhat(values, **axes))


def test_batches_do_not_change_the_result(monkeypatch):
    values = autoregressive(np.random.default_rng(0), (2, 100, 7), 0.5)
    whole = diagnose(values)
    monkeypatch.setattr(diagnostics, "_BATCH", 500)
    np.testing.assert_allclose(diagnose(values), whole)


def test_one_chain_has_an_ess_but_no_r_hat():
    result = diagnose(np.random.default_rng(0).normal(size=(1, 1000, 2)))
    assert np.isnan(result.r_hat).all()
    assert result.ess_bulk == pytest.approx(1000, rel=0.3)


def test_too_few_draws_or_undefined_values_give_nan():
    assert np.isnan(diagnose(np.arange(6.0).reshape(2, 3, 1))).all()
    values = np.random.default_rng(0).normal(size=(2, 50, 2))
    values[0, 0, 0] = np.inf
    assert np.isnan(diagnose(values)).tolist() == [[True, False]] * 3
