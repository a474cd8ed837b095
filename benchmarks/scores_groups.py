"""The coverage of scores, reliability and curves in each group, for docs/groups.md.

    python benchmarks/scores_groups.py --checkpoints DIR [--sets 100] [CONDITION ...]

Fits are kept in DIR. Errors are standard errors over data sets. The last rows set each group's
mean plausible value against its mean ability, both counted from the first group's.
"""

import argparse
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.model.design import Design, design_from_table
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Coding
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.scoring.curves import TEST_KINDS, fit_curves
from pymc_fiducial.scoring.item_map import item_difficulties
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities
from pymc_fiducial.scoring.reliability import fit_reliability, like_sample, reliabilities
from pymc_fiducial.scoring.score import fit_scores

SEED, PROB, DRAWS, SCORED = 2027, 0.95, 500, 25
ABILITIES = np.linspace(-3, 3, 7)


def condition(
    groups: list[tuple[int, float, float]],
    *,
    n_factors: int = 1,
    n_categories: int = 2,
    dif: int = 0,
    banked: int = 0,
    coefficient: float = 0.0,
) -> tuple[Design, Parameters]:
    """Twelve items, and groups with a size, a mean and a standard deviation."""
    sizes, means, scales = map(np.array, zip(*groups, strict=True))
    group = np.repeat(np.arange(len(sizes)), sizes)
    source = np.repeat(np.arange(12), [len(sizes)] * dif + [1] * (12 - dif))
    owner = np.r_[np.tile(np.arange(len(sizes)), dif), [-1] * (12 - dif)]
    steps = np.arange(n_categories - 1)
    intercepts = np.linspace(-1, 1, 12)[source * 5 % 12] - 0.5 * (owner > 0)
    intercepts = intercepts[:, None] + 1.2 * (steps.mean() - steps)
    loads = source[:, None] % n_factors == np.arange(n_factors)
    slopes = np.linspace(0.8, 2, 12)[source * 7 % 12, None] * loads
    table = np.tile(np.arange(len(group))[:, None] % n_categories, len(source))
    cells = design_from_table(
        np.where((owner < 0) | (owner == group[:, None]), table, np.nan),
        group=group,
        covariates=np.random.default_rng(SEED).normal(size=len(group)) if coefficient else None,
    )
    labels, known = cells.spec.labels, (source >= 12 - banked)[:, None]
    splits = {j: g for j, g in enumerate(owner.tolist()) if g >= 0}
    design = Design.of(
        replace(cells.responses, coding=Coding(labels.groups, splits=splits)),
        loads & ~known,
        tuple(range(n_factors)),
        groups=labels.groups,
        covariates=labels.covariates,
        fixed=slopes * known,
        fixed_intercepts=np.where(known, intercepts, np.nan),
        lkj_eta=1.0 if n_factors > 1 else None,
    )
    correlation = 0.5 + 0.5 * np.eye(n_factors)
    return design, Parameters(
        intercepts,
        slopes,
        correlation,
        np.zeros(0),
        group_means=np.outer(means, np.ones(n_factors)),
        group_covariances=scales[:, None, None] ** 2 * correlation,
        regression=np.full((len(labels.covariates), n_factors), coefficient),
    )


CONDITIONS = {
    "dif": condition([(200, 0, 1), (200, 0.74, 1.2), (25, -0.5, 0.8)], dif=2, coefficient=0.4),
    "bank": condition([(100, 0.5, 1.3), (25, 1.24, 0.8)], n_categories=3, banked=4),
    "factors": condition([(150, 0, 1), (60, 0.74, 1.2)], n_factors=2),
}


def persons(cells: Design, truth: Parameters, rng: np.random.Generator) -> tuple:
    """Return simulated responses and the abilities behind them."""
    normals = rng.standard_normal((cells.n_persons, cells.n_factors))
    abilities = cells.spec.population.place(normals, cells.responses, truth)
    chosen = simulate_responses(cells, truth._replace(abilities=abilities), rng)
    return cells.with_categories(chosen), abilities


def measure(name: str, number: int, folder: Path, reliable: np.ndarray) -> dict:
    """Return, by quantity and group, the share of one data set's intervals that hold."""
    (cells, truth), rng = CONDITIONS[name], np.random.default_rng([SEED, number + 1])
    whole, abilities = persons(cells, truth, rng)
    design, path = whole.with_chosen_categories().estimable, folder / f"{name}-{number}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(sample_design(design, draws=DRAWS, chains=1, seed=number)))
    fit = Fit(design, pickle.loads(path.read_bytes()), "fiducial", False, 20.0)
    true = truth.select(~whole.unbounded).apply(lambda values: values[None, None])
    known = Fit(whole.estimable, true, "bayesian", False, None)

    group, items = design.responses.groups, list(range(design.n_items))
    limits = fit_reliability(fit, PROB).reshape(*reliable.shape, 3)
    values = draw_abilities(design, pooled_draws(fit, 10), 10, rng, False).mean(axis=1)
    new, new_abilities = persons(known.design, true.apply(lambda x: x[0, 0]), rng)
    found: dict = {}
    for g in range(len(reliable)):
        shares = {"reliability": holds(reliable[g], *limits[g].T[1:])}
        own = np.flatnonzero(group == g)[:SCORED]
        for key, some, z in ("score", design, abilities), ("new score", new, new_abilities):
            scores = fit_scores(
                fit, replace(design, responses=some.responses.select(own)), PROB, 64
            )
            shares[key] = holds(z[own], scores[..., 2], scores[..., 3]).mean()
        for kind in (*TEST_KINDS, "item", "item-information"):
            shown = items if kind in TEST_KINDS else np.flatnonzero(design.spec.map.n_own).tolist()
            band, curve = (
                fit_curves(x, kind, shown, None, ABILITIES, PROB, False, g) for x in (fit, known)
            )
            curve = curve["median"].values
            shares[kind] = holds(curve, band["lower"].values, band["upper"].values)
            outer = band["simultaneous_lower"].values, band["simultaneous_upper"].values
            shares[f"{kind}, whole"] = holds(curve, *outer).all(axis=-1)
        shown = np.flatnonzero(
            design.spec.items_of(g) & design.spec.map.loads[:, 0] & ~design.spec.given
        )
        drawn, exact = (
            item_difficulties(design.spec, item_draws(x, DRAWS), shown, 0)[0] for x in (fit, known)
        )
        shares["difficulty"] = holds(exact, *np.quantile(drawn, [0.025, 0.975], axis=0))
        found |= {(key, g): 100 * np.mean(share) for key, share in shares.items()}
        for key, z in ("gap in plausible values", values), ("gap in abilities", abilities):
            found[key, g] = z[group == g].mean() - z[group == 0].mean()
    return found


def holds(true: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Tell which intervals hold their values."""
    return (lower <= true) & (true <= upper)


def main() -> None:
    """Print a table for each condition."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", default=list(CONDITIONS))
    parser.add_argument("--checkpoints", type=Path, required=True)
    parser.add_argument("--sets", type=int, default=100)
    options = parser.parse_args()
    options.checkpoints.mkdir(exist_ok=True)
    for name in options.conditions:
        cells, truth = CONDITIONS[name]
        copies = truth.apply(lambda values: np.repeat(values[None], 8, axis=0))
        reliable = reliabilities(like_sample(cells, 2**12), copies).mean(axis=0)
        reliable = reliable.reshape(-1, cells.n_factors)
        rows = [measure(name, k, options.checkpoints, reliable) for k in range(options.sets)]
        table = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(rows[0]))
        table = table.agg(["mean", "sem"]).T.unstack(sort=False)
        print(f"{name}, {options.sets} data sets\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
