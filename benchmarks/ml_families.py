"""Partial credit and nominal fits beside R's mirt, by maximum likelihood and by sampling.

    python benchmarks/ml_families.py --data DIR --reference DIR

docs/agreement.md describes the two directories and holds the results.
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from agreement import fit, mixing, show
from scipy import special

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities


def as_mirt(design: Design, values: Parameters, group: str, item: str, name: str) -> np.ndarray:
    """Compute one of mirt's parameters. Its Rasch models scale the abilities, not the slopes."""
    if item == "latent":
        means, variances, _ = design.spec.population.moments(values)
        g, slope = design.spec.labels.groups.index(group), values.slopes[..., 0, 0]
        return means[..., g, 0] * slope if name == "MEAN_1" else variances[..., g, 0, 0] * slope**2
    j = design.spec.labels.items.index(item)
    intercepts, slope = values.intercepts[..., j, :], values.slopes[..., j, 0]
    k = int(name.lstrip("adk") or 1) - 1
    if values.category_slopes is None:
        return slope if name == "a1" else intercepts[..., : k + 1].sum(axis=-1)
    top = intercepts.shape[-1]
    if name.startswith("ak"):
        return top * values.category_slopes[..., j, k, 0] / slope
    return slope / top if name == "a1" else intercepts[..., k]


def on_mirts_grid(design: Design, values: Parameters) -> float:
    """Return the log likelihood on 61 nodes in (-6, 6), in the units of a Rasch model."""
    nodes = np.linspace(-6, 6, 61)[:, None] / values.slopes[0]
    means, variances, _ = design.spec.population.moments(values)
    priors = special.log_softmax(-((nodes.T - means) ** 2) / (2 * variances[:, 0]), axis=1)
    responses, logs = design.responses, priors[design.responses.groups]
    chances = category_probabilities(design.spec, values, nodes)
    np.add.at(logs, responses.person, np.log(chances[:, responses.item, responses.category]).T)
    return float(special.logsumexp(logs, axis=1).sum())


def at_mirts_estimates(design: Design, mirt: pd.DataFrame) -> Parameters:
    """Read mirt's partial credit model of two groups."""
    latent, own = mirt.estimate[mirt.item == "latent"].to_numpy(), mirt[mirt.item != "latent"]
    by_item = own.groupby("item", sort=False).estimate
    steps = np.concatenate([np.diff(sums, prepend=0) for _, sums in by_item])
    slope, mean, sd = latent[0] ** 0.5, latent[1], latent[2] ** 0.5
    return design.spec.unpack(np.r_[steps, slope, mean / slope, sd / slope])


def lines(data: Path, reference: Path) -> Iterator[dict[str, str]]:
    """Yield a line for each of mirt's fits."""
    timss, science = pd.read_csv(data / "timss.csv"), pd.read_csv(data / "science.csv")
    theirs = pd.read_csv(reference / "further_fits.csv", index_col="fit").log_likelihood
    for name, model in {
        "timss_gpcm": pf.partial_credit(timss.drop(columns="country")),
        "timss_pcm_groups": pf.partial_credit(timss, common_slope=True, by="country"),
        "science_gpcm": pf.partial_credit(science),
        "science_nominal": pf.nominal(science),
    }.items():
        mirt = pd.read_csv(reference / f"{name}.csv")
        mirt = mirt[(mirt.item == "latent") | ~mirt.duplicated(["item", "parameter"])]
        ml, rows = pf.fit_ml(model), mirt[["group", "item", "parameter"]].to_numpy()
        draws = read_fit(fit(model)).draws
        estimates = np.array([as_mirt(ml.design, ml.estimates, *row) for row in rows])
        medians = np.array([np.median(as_mirt(ml.design, draws, *row)) for row in rows])
        gaps = abs(medians - mirt.estimate) / mirt.se_hessian
        cut = ""
        if "groups" in name:
            cut = f"{on_mirts_grid(ml.design, at_mirts_estimates(ml.design, mirt)):.4f}"
        yield {
            "Fit": name,
            "Log likelihood": f"{ml.log_likelihood:.4f}",
            "mirt's": f"{theirs[name]:.4f}",
            "Ours at mirt's estimates, on its grid": cut,
            "Estimates": f"{abs(estimates - mirt.estimate).max():.4f}",
            "Median gap": f"{gaps.median():.2f}",
            "Largest gap": f"{gaps.max():.2f}",
            "At": ", ".join(rows[gaps.argmax()]),
            "Largest from fit_ml": f"{(abs(medians - estimates) / mirt.se_hessian).max():.2f}",
            **mixing(pf.summary(fit(model))),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the response files")
    parser.add_argument("--reference", type=Path, required=True, help="mirt's estimates")
    options = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    show(lines(options.data, options.reference))
