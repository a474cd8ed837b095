"""Compare default fiducial fits with maximum likelihood estimates from R's mirt.

    python benchmarks/agreement.py --data DIR --reference DIR [one-factor groups ability sat12 epi]

README.md here describes the two directories, and docs/agreement.md holds the results.
"""

import argparse
import logging
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.optimize import linear_sum_assignment

import pymc_fiducial as pf

ONE_FACTOR = ("lsat6", "lsat7", "ability", "sat12", "mobility", "abortion", "wirs")
ROTATIONS = ("varimax", "quartimin", "cf_varimax", "geomin")


@lru_cache(maxsize=2)
def fit(model: pm.Model) -> xr.DataTree:
    """Sample with the defaults, on one core."""
    return pf.sample(model, random_seed=1, cores=1, progressbar=False)


def beside_mirt(model: pm.Model, path: Path) -> pd.DataFrame:
    """Return the fiducial table with mirt's estimates, and the gap in its standard errors."""
    table, mirt = pf.summary(fit(model)), pd.read_csv(path)
    factors = model.coords.get("factor", ())
    if "group" in mirt:
        split = ~mirt["item"].isin(model.coords["item"])
        named = mirt["group"].where(mirt["item"] == "latent", mirt["item"] + ", " + mirt["group"])
        mirt = mirt.assign(item=named.where(split, mirt["item"]))
        mirt = mirt.drop_duplicates(["item", "parameter"])
    mirt.index = [
        _row(item, name, factors, model.coords["category"], model.coords.get("group", ()))
        for item, name in zip(mirt["item"], mirt["parameter"], strict=True)
    ]
    mirt = mirt.rename(columns={"se_hessian": "se"})
    # mirt frees variances, whose roots are a group's scale or the Rasch slope: the delta method.
    variances = mirt["parameter"] == "COV_11"
    mirt.loc[variances, "estimate"] **= 0.5
    mirt.loc[variances, "se"] /= 2 * mirt.loc[variances, "estimate"]
    if set(mirt.index) != set(table.index):
        raise ValueError(f"{path.name} has other parameters than the model.")
    table = table.join(mirt[["parameter", "estimate", "se"]])
    for _, rows in table[table["parameter"].str.startswith("a")].groupby("parameter"):
        table.loc[rows.index, "estimate"] *= np.sign(rows["estimate"] @ rows["median"])
    return table.assign(gap=(table["median"] - table["estimate"]) / table["se"])


def _row(item: str, name: str, factors: tuple, categories: tuple, groups: tuple) -> str:
    """Translate one of mirt's parameter names into a row of `pf.summary`."""
    if item in groups:
        return f"group_{'sd' if name == 'COV_11' else 'mean'}[{item}]"
    if name == "COV_11":
        return "slope"
    if name.startswith("COV"):
        return f"correlation[{factors[int(name[5]) - 1]}, {factors[int(name[4]) - 1]}]"
    if name == "d":
        return f"intercept[{item}]"
    if name.startswith("d"):
        return f"intercept[{item}, {categories[int(name[1:])]}]"
    return f"slope[{item}, {factors[int(name[1:]) - 1]}]" if factors else f"slope[{item}]"


def digest(name: str, table: pd.DataFrame) -> dict[str, str]:
    """Condense a table of `beside_mirt` into one line."""
    gap = table["gap"].abs()
    width = (table["upper"] - table["lower"]) / (2 * 1.96 * table["se"])
    return {
        "Fit": name,
        "Median gap": f"{gap.median():.2f}",
        "Largest gap": f"{gap.max():.2f}",
        "At": f"`{gap.idxmax()}`",
        "Width / Wald's": f"{width.min():.2f} to {width.max():.2f}",
        **mixing(table),
    }


def mixing(table: pd.DataFrame) -> dict[str, str]:
    """Report a table's worst diagnostics."""
    return {
        "R-hat": f"{table['r_hat'].max():.3f}",
        "ESS": f"{table[['ess_bulk', 'ess_tail']].min(axis=None):.0f}",
    }


def show(lines: Iterable[dict[str, str]]) -> None:
    """Print a Markdown table, a line as soon as it is known."""
    for number, line in enumerate(lines):
        if number == 0:
            print("\n| " + " | ".join(line) + " |\n" + "|---" * len(line) + "|")
        print("| " + " | ".join(line.values()) + " |", flush=True)


def one_factor(data: Path, reference: Path) -> None:
    """The 2PL on every binary data set, Rasch's model on the LSAT, the graded model on Science."""
    cases = [(name, "2PL", pf.two_pl) for name in ONE_FACTOR]
    cases += [("lsat6", "Rasch", pf.rasch), ("science", "graded", pf.graded)]
    show(
        digest(
            f"{name}, {kind}",
            beside_mirt(
                build(pd.read_csv(data / f"{name}.csv", skip_blank_lines=False)),
                reference / f"{name}_{kind.lower()}.csv",
            ),
        )
        for name, kind, build in cases
    )


def populations(data: Path) -> dict[str, pm.Model]:
    """Return the models with groups or covariates, by the names of mirt's files."""
    fims, pisa = pd.read_csv(data / "fims.csv").drop(columns="sex"), data / "pisa_math.csv"
    return {
        "fims_groups": pf.two_pl(fims, by="country"),
        "fims_groups_anchors": pf.two_pl(fims, by="country", dif=list(fims.columns[6:])),
        "pisa_math_regression": pf.two_pl(
            pd.read_csv(pisa), covariates=["female", "hisei", "migra"]
        ),
    }


def groups(data: Path, reference: Path) -> None:
    """Groups beside mirt; then with covariates, whose errors mirt understates, beside `fit_ml`."""
    models = populations(data)
    show(
        digest(name, beside_mirt(model, reference / f"{name}.csv"))
        for name, model in models.items()
        if "group" in model.coords
    )
    tables = {
        name: pf.summary(fit(model)).join(pf.fit_ml(model).summary()[["estimate", "se"]])
        for name, model in models.items()
    }
    show(
        digest(name, table.assign(gap=(table["median"] - table["estimate"]) / table["se"]))
        for name, table in tables.items()
    )


def ability(data: Path, reference: Path) -> None:
    """Four correlated factors."""
    responses = pd.read_csv(data / "ability.csv")
    names = ("reason", "letter", "matrix", "rotate")
    model = pf.confirmatory(responses, {name: list(responses.filter(like=name)) for name in names})
    table = beside_mirt(model, reference / "ability_4factor_direct.csv")
    correlations = table.index.str.startswith("correlation")
    show([digest("items", table[~correlations]), digest("correlations", table[correlations])])


def sat12(data: Path, reference: Path) -> None:
    """The bifactor model, and the rows that differ most."""
    specific = pd.read_csv(reference / "sat12_bifactor_specific.csv")
    sets = {f"S{number}": list(rows["item"]) for number, rows in specific.groupby("specific")}
    model = pf.bifactor(pd.read_csv(data / "sat12.csv"), sets)
    table = beside_mirt(model, reference / "sat12_bifactor.csv")
    names = {"d": "intercepts", "a1": "general slopes"}
    names |= {f"a{d + 2}": f"slopes on {name}" for d, name in enumerate(sets)}
    show(digest(name, table[table["parameter"] == key]) for key, name in names.items())
    worst = table.loc[
        table["gap"].abs().nlargest(4).index.union(table.filter(like="item29", axis=0).index)
    ]
    show(
        {
            "Row": f"`{row.Index}`",
            "Fiducial": f"{row.median:.2f} ({row.lower:.2f}, {row.upper:.2f})",
            "mirt": f"{row.estimate:.2f} ± {1.96 * row.se:.2f}",
            "Gap": f"{row.gap:.2f}",
            "Note": row.note,
        }
        for row in worst.itertuples()
    )
    inside = table["estimate"].between(table["lower"], table["upper"])
    print(f"\nmirt's estimate is inside {inside.sum()} of the {len(table)} intervals.")
    slopes = table[~table["parameter"].isin(["d", "a1"])]
    smaller = slopes["median"].abs() < slopes["estimate"].abs()
    print(f"{smaller.sum()} of the {len(slopes)} specific slopes are nearer to zero than mirt's.")
    print(f"Largest log-likelihood, by pf.fit_ml: {pf.fit_ml(model).log_likelihood:.2f}")


def epi(data: Path, reference: Path) -> None:
    """Rotated loadings and correlations of two and three exploratory factors."""
    responses = pd.read_csv(data / "epi.csv")
    fits = {n_factors: fit(pf.exploratory(responses, n_factors)) for n_factors in (2, 3)}
    show(
        _rotation_line(idata, method, reference, n_factors)
        for n_factors, idata in fits.items()
        for method in ROTATIONS
    )


def _rotation_line(
    idata: xr.DataTree, method: str, reference: Path, n_factors: int
) -> dict[str, str]:
    loadings, correlations = (
        pd.read_csv(reference / f"epi_efa{n_factors}_{part}.csv", index_col=[0, 1])
        .sort_index(level=0, sort_remaining=False)
        .loc[method]
        for part in ("loadings", "correlations")
    )
    rotated = pf.rotate(idata, method)
    medians = rotated["posterior"].to_dataset().median(("chain", "draw"))
    ours = medians["loading"].sel(item=list(loadings.index)).values
    overlap = ours.T @ loadings.to_numpy()
    match = np.zeros_like(overlap)
    pairs = linear_sum_assignment(-np.abs(overlap))
    match[pairs] = np.sign(overlap[pairs])
    apart = match.T @ medians["correlation"].values @ match - correlations.to_numpy()
    return {
        "Factors": str(n_factors),
        "Rotation": method,
        "Loadings": f"{np.abs(ours @ match - loadings.to_numpy()).max():.3f}",
        "Correlations": f"{np.abs(apart).max():.3f}",
        **mixing(pf.summary(rotated, metric="loadings")),
    }


def main() -> None:
    """Run the chosen comparisons."""
    parts = {
        "one-factor": one_factor,
        "groups": groups,
        "ability": ability,
        "sat12": sat12,
        "epi": epi,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the response files")
    parser.add_argument("--reference", type=Path, required=True, help="mirt's estimates")
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default all")
    arguments = parser.parse_args()
    for name in ("pymc", "pymc_fiducial"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for name in arguments.parts or parts:
        parts[name](arguments.data, arguments.reference)


if __name__ == "__main__":
    main()
