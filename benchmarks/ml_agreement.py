"""The largest differences between `fit_ml` and R's mirt on real data.

    python benchmarks/ml_agreement.py --data DIR --reference DIR

docs/agreement.md describes the two directories, and docs/compare.md holds the results.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from agreement import ONE_FACTOR, populations, show

import pymc_fiducial as pf


def differences(name: str, model: pm.Model, path: Path) -> dict[str, str]:
    """Compare a fit with mirt's, whose file lists intercepts and slopes item by item."""
    fit, mirt = pf.fit_ml(model), pd.read_csv(path)
    mirt = pd.concat(mirt[mirt.parameter.str.startswith(letter)] for letter in "da")
    hessian, cross_product = fit.summary(), fit.summary("cross-product")
    errors = np.c_[hessian.se, cross_product.se] - mirt[["se_hessian", "se_crossprod"]].to_numpy()
    return {
        "Fit": name,
        "Log likelihood": f"{fit.log_likelihood:.4f}",
        "Estimates": f"{np.abs(hessian.estimate - mirt.estimate.to_numpy()).max():.5f}",
        "Standard errors": f"{np.abs(errors).max():.5f}",
    }


def population_differences(name: str, model: pm.Model, path: Path) -> dict[str, str]:
    """Compare a fit with groups or covariates, on the rows that mean the same in mirt's."""
    fit, mirt = pf.fit_ml(model), pd.read_csv(path)
    ours = fit.summary()
    names = {"a1": "slope", "d": "intercept", "MEAN_1": "group_mean", "COV_11": "group_sd"}
    variances = mirt.parameter == "COV_11"
    mirt.loc[variances, "estimate"] **= 0.5
    mirt.loc[variances, "se_hessian"] /= 2 * mirt.estimate[variances]
    rows = []
    for group, item, parameter in mirt[["group", "item", "parameter"]].to_numpy():
        kind = names.get(parameter, "coefficient")
        labels = (f"{kind}[{at}]" for at in (f"{item}, {group}", item, group, parameter))
        rows.append(next(label for label in labels if label in ours.index))
    gaps = (ours.loc[rows, ["estimate", "se"]] - mirt[["estimate", "se_hessian"]].to_numpy()).abs()
    if gaps.index.str.startswith("coefficient").any():
        # mirt does not centre the covariates, and its errors take the abilities as known.
        gaps = gaps[~gaps.index.str.startswith("intercept")].assign(se=np.nan)
    return {
        "Fit": name,
        "Log likelihood": f"{fit.log_likelihood:.4f}",
        "Estimates": f"{gaps.estimate.max():.5f}",
        "Standard errors": f"{gaps.se.max():.5f}",
    }


def lines(data: Path, reference: Path) -> Iterator[dict[str, str]]:
    """Yield a line for each data set and model."""
    tables = {name: pd.read_csv(data / f"{name}.csv") for name in (*ONE_FACTOR, "science", "epi")}
    for name in ONE_FACTOR:
        yield differences(name, pf.two_pl(tables[name]), reference / f"{name}_2pl.csv")
    yield differences("science", pf.graded(tables["science"]), reference / "science_graded.csv")
    for name, model in populations(data).items():
        yield population_differences(name, model, reference / f"{name}.csv")
    specific = pd.read_csv(reference / "sat12_bifactor_specific.csv")
    model = pf.bifactor(tables["sat12"], specific.groupby("specific")["item"].agg(list).to_dict())
    yield differences("sat12, bifactor", model, reference / "sat12_bifactor.csv")
    for n_factors in (2, 3):
        fit = pf.fit_ml(pf.exploratory(tables["epi"], n_factors))
        loadings = pd.read_csv(reference / f"epi_efa{n_factors}_loadings.csv", index_col=[0, 1])
        theirs = (loadings.xs("unrotated") ** 2).sum(axis=1).to_numpy()
        ours = fit.summary(metric="loadings").estimate.filter(like="communality")
        yield {
            "Fit": f"epi, {n_factors} factors (communalities)",
            "Log likelihood": f"{fit.log_likelihood:.4f}",
            "Estimates": f"{np.abs(ours - theirs).max():.5f}",
            "Standard errors": "",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the response files")
    parser.add_argument("--reference", type=Path, required=True, help="mirt's estimates")
    options = parser.parse_args()
    show(lines(options.data, options.reference))
