"""Fits of simulated data that the first release saved, each with its table's item rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_fiducial as pf

FOLDER = Path(__file__).parent / "format-1"
NAMES = ["bifactor", "graded_correlated", "rasch", "rotated", "two_pl_missing"]


@pytest.mark.parametrize("name", NAMES)
def test_a_released_fit_gives_its_numbers_and_is_scored_and_checked(name):
    fit = xr.load_datatree(FOLDER / f"{name}.nc")
    expected = pd.read_csv(FOLDER / f"{name}.csv", index_col=0).rename_axis(None)
    table = pf.summary(fit)
    assert table.attrs["kind"] == "fiducial"
    items = table.loc[~table.index.str.startswith("correlation"), expected.columns]
    pd.testing.assert_frame_equal(items, expected, check_names=False, rtol=0, atol=1e-6)
    scores = pf.score(fit)
    assert len(scores.index.unique(0)) == 90
    assert np.isfinite(scores.select_dtypes(float)).all(axis=None)
    assert list(pf.check_fit(fit, random_seed=0).items.index) == [f"q{j}" for j in range(8)]
