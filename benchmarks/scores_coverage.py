"""The coverage of scores and conversions, with groups and each family, for docs/coverage.md.

    python benchmarks/scores_coverage.py --checkpoints DIR [--sets N] [CONDITION ...]

Fits are kept in DIR. Errors are standard errors over data sets. With groups, the last rows set the
second group's mean plausible value against its mean ability, both counted from the first group's.
"""

import argparse
import pickle
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from designs import design_from_table
from scipy import special

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.model import families
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Coding
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.scoring.curves import fit_curves
from pymc_fiducial.scoring.equate import fit_equivalents
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities
from pymc_fiducial.scoring.reliability import fit_reliability, like_sample, reliabilities
from pymc_fiducial.scoring.score import fit_scores
from pymc_fiducial.scoring.score_table import fit_score_table

SEED, PROB, DRAWS, N_ITEMS = 2027, 0.95, 400, 12
ABILITIES = np.linspace(-3, 3, 7)
LOGIT, GUESSING, CREDIT = families.CumulativeLogit(), families.Guessing(), families.PartialCredit()


def condition(
    *groups: tuple[int, float, float],
    family: Any = LOGIT,
    n_categories: Any = 2,
    steepness: float = 1.0,
    n_factors: int = 1,
    dif: int = 0,
    banked: int = 0,
    coefficient: float = 0.0,
) -> tuple[Design, Parameters]:
    """Twelve items with slopes from 0.8 to 2, and groups with a size, a mean and a scale."""
    sizes, means, scales = map(np.array, zip(*groups, strict=True))
    group = np.repeat(np.arange(len(sizes)), sizes)
    source = np.repeat(np.arange(N_ITEMS), [len(sizes)] * dif + [1] * (N_ITEMS - dif))
    owner = np.r_[np.tile(np.arange(len(sizes)), dif), [-1] * (N_ITEMS - dif)]
    family, lengths = (np.resize(x, N_ITEMS)[source] for x in (family, n_categories))
    steps = np.arange(lengths.max() - 1)
    intercepts = np.linspace(-1, 1, N_ITEMS)[source * 5 % N_ITEMS] - 0.5 * (owner > 0)
    intercepts = intercepts[:, None] + 1.2 * (lengths[:, None] / 2 - 1 - steps)
    intercepts[steps > lengths[:, None] - 2] = np.nan
    loads = source[:, None] % n_factors == np.arange(n_factors)
    slopes = steepness * np.linspace(0.8, 2, N_ITEMS)[source * 7 % N_ITEMS, None] * loads
    table = np.arange(len(group))[:, None] % lengths
    cells = design_from_table(
        np.where((owner < 0) | (owner == group[:, None]), table, np.nan),
        group=group if len(sizes) > 1 else None,
        covariates=np.random.default_rng(SEED).normal(size=len(group)) if coefficient else None,
    )
    labels, known = cells.spec.labels, (source >= N_ITEMS - banked)[:, None]
    names = tuple(f"q{j}" + f", {g}" * int(g >= 0) for j, g in zip(source, owner, strict=True))
    splits = {name: g for name, g in zip(names, owner.tolist(), strict=True) if g >= 0}
    design = Design.of(
        replace(cells.responses, items=names, coding=Coding(labels.groups, splits=splits)),
        loads & ~known,
        tuple(range(n_factors)),
        groups=labels.groups,
        covariates=labels.covariates,
        fixed=slopes * known,
        fixed_intercepts=np.where(known, intercepts, np.nan),
        lkj_eta=1.0 if n_factors > 1 else None,
        family=list(family),
    )
    correlation = 0.5 + 0.5 * np.eye(n_factors)
    truth = Parameters(intercepts, slopes, correlation, np.zeros(0))
    if (guessed := design.spec.items_with("guessed")).any():
        truth = truth._replace(
            guesses=special.logit(np.where(guessed, 0.1 + source % 5 / 20, np.nan))
        )
    if (nominal := design.spec.items_with("nominal")[:, None, None]).any():
        shares = (steps + 1) / (lengths[:, None] - 1) + 0 * intercepts
        truth = truth._replace(
            category_slopes=np.where(nominal, (slopes * shares)[..., None], np.nan)
        )
    if labels.groups:
        truth = truth._replace(
            group_means=np.outer(means, np.ones(n_factors)),
            group_covariances=scales[:, None, None] ** 2 * correlation,
            regression=np.full((len(labels.covariates), n_factors), coefficient),
        )
    return design, truth


MIXED = [families.CumulativeProbit(), CREDIT, families.Nominal(), families.Nominal()]
#: Each has its number of data sets first.
CONDITIONS = {
    "2PL, 50": (100, condition((50, 0, 1))),
    "2PL, 150, weak": (80, condition((150, 0, 1), steepness=0.4)),
    "3PL, 500": (20, condition((500, 0, 1), family=GUESSING)),
    "3PL, 100": (50, condition((100, 0, 1), family=GUESSING)),
    "partial credit, 50": (80, condition((50, 0, 1), family=CREDIT, n_categories=3)),
    "partial credit, 150, weak": (
        30,
        condition((150, 0, 1), family=CREDIT, n_categories=4, steepness=0.25),
    ),
    "mixed, 100": (30, condition((100, 0, 1), family=MIXED, n_categories=[2, 3, 3, 4])),
    "groups": (
        60,
        condition((200, 0, 1), (200, 0.74, 1.2), (25, -0.5, 0.8), dif=2, coefficient=0.4),
    ),
    "groups, weak": (60, condition((100, 0, 1), (50, 0.74, 1), steepness=0.6)),
    "groups, bank": (40, condition((100, 0.5, 1.3), (25, 1.24, 0.8), n_categories=3, banked=4)),
    "groups, two factors": (20, condition((150, 0, 1), (60, 0.74, 1.2), n_factors=2)),
}


def persons(cells: Design, truth: Parameters, rng: np.random.Generator) -> tuple:
    """Return simulated responses and the abilities behind them."""
    normals = rng.standard_normal((cells.n_persons, cells.n_factors))
    abilities = cells.spec.population.place(normals, cells.responses, truth)
    chosen = simulate_responses(cells, truth._replace(abilities=abilities), rng)
    return cells.with_categories(chosen), abilities


def measure(name: str, number: int, folder: Path, reliable: np.ndarray) -> dict:
    """Return, by quantity, the share of one data set's intervals that hold, and their length."""
    (cells, truth), rng = CONDITIONS[name][1], np.random.default_rng([SEED, number + 1])
    whole, abilities = persons(cells, truth, rng)
    design, path = whole.with_chosen_categories().estimable, folder / f"{name}-{number}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(sample_design(design, draws=DRAWS, chains=1, seed=number)))
    fit = Fit(design, pickle.loads(path.read_bytes()), "fiducial", False, 20.0)
    truth, found = truth.select(~whole.unbounded), {}
    known = Fit(whole.estimable, truth.apply(lambda x: x[None, None]), "bayesian", False, None)

    def record(quantity: str, true: Any, lower: Any, upper: Any) -> None:
        found[quantity, "covered"] = 100 * np.mean((lower <= true) & (true <= upper))
        found[quantity, "length"] = np.median(upper - lower)

    record("reliability", reliable, *fit_reliability(fit, PROB).T[1:])
    # New persons, 64 from each group, take the whole test.
    new, z = persons(like_sample(known.design, 64), truth, rng)
    new = replace(new, spec=design.spec)
    record("score", z, *np.moveaxis(fit_scores(fit, new, PROB)[..., 2:], -1, 0))
    group, last = new.responses.groups, new.responses.groups.max()
    items = design.responses.distinct_sources()[0]
    home = last if design.spec.labels.groups else None
    sums = np.bincount(new.responses.person, new.responses.category).astype(int)[group == last]
    limits = fit_score_table(fit, items, home, PROB)[1].take(sums, axis=0, mode="clip")
    record("score table", z[group == last], limits[..., 2], limits[..., 3])
    band, curve = (
        fit_curves(
            x, "standard-error", list(range(design.n_items)), None, ABILITIES, PROB, False, home
        )
        for x in (fit, known)
    )
    record("standard error", curve["median"].values, band["lower"].values, band["upper"].values)
    if design.n_factors == 1:
        record("weighted", z[:, 0], *fit_scores(fit, new, PROB, weighted=True)[:, 0, 2:].T)
        z = np.resize([-2.0, 2.0], z.shape)
        far = simulate_responses(
            replace(new, spec=known.design.spec), truth._replace(abilities=z), rng
        )
        limits = fit_scores(fit, new.with_categories(far), PROB, weighted=True)[:, 0, 2:]
        record("weighted, at 2", z[:, 0], *limits.T)
        limits, exact = (
            fit_equivalents(x, items[:6], items[6:], home, PROB)[1] for x in (fit, known)
        )
        record("equating", exact[1 : len(limits) - 1, 0], *limits[1:-1, 1:].T)
    if design.spec.labels.groups:
        values = draw_abilities(design, pooled_draws(fit, 10), 10, rng, False).mean(axis=1)
        for key, z in ("plausible values", values), ("abilities", abilities):
            means = [z[design.responses.groups == g].mean() for g in (0, 1)]
            found[f"gap in {key}", "length"] = means[1] - means[0]
    return found


def main() -> None:
    """Print a table for each condition."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", default=list(CONDITIONS))
    parser.add_argument("--checkpoints", type=Path, required=True)
    parser.add_argument("--sets", type=int, help="instead of each condition's own number")
    options = parser.parse_args()
    options.checkpoints.mkdir(exist_ok=True)
    for name in options.conditions:
        (usual, (cells, truth)), start = CONDITIONS[name], time.process_time()
        copies = truth.apply(lambda values: np.repeat(values[None], 8, axis=0))
        reliable = reliabilities(like_sample(cells, 2**12), copies, sample=cells).mean(axis=0)
        rows = [
            measure(name, k, options.checkpoints, reliable) for k in range(options.sets or usual)
        ]
        table = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(rows[0]))
        with np.errstate(invalid="ignore"):
            table = table.agg(["mean", "sem", "median"]).T.unstack(sort=False)
        print(f"{name}, {len(rows)} data sets, {time.process_time() - start:.0f} CPU s")
        print(table.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
