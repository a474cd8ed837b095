"""Coverage of a linked fit's 95% intervals, with five common items.

    python benchmarks/link.py [--datasets N] [CONDITION ...]

Items and groups are those of benchmarks/dif.py. Each form has ten more items of its own.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from designs import design_from_table
from dif import MEAN, SD, SEED, Condition, simulate

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.linking.link import link_fit
from pymc_fiducial.linking.methods import METHODS
from pymc_fiducial.samplers.chain import sample_design

COMMON, OWN = 5, 10
N_ITEMS = COMMON + 2 * OWN
CONDITIONS = {
    "500": Condition((500, 500), n_items=N_ITEMS),
    "150": Condition((150, 150), n_items=N_ITEMS),
    "bank": Condition((0, 500), n_items=N_ITEMS),
    "drift": Condition((1000, 1000), 1, 1.0, n_items=N_ITEMS),
    "graded": Condition((300, 300), n_items=N_ITEMS, n_categories=3),
    "rasch": Condition((300, 300), n_items=N_ITEMS, rasch=True),
}


def fitted(table: np.ndarray, items: np.ndarray, rasch: bool, rng: np.random.Generator) -> Fit:
    """Fit some of a table's items."""
    design = design_from_table(table, common_slope=rasch).select(items).estimable
    draws = sample_design(design, draws=500, chains=1, seed=int(rng.integers(2**63)))
    return Fit(design, draws, "fiducial", False, 20.0)


def trial(condition: Condition, methods: list[str], rng: np.random.Generator) -> dict:
    """Return, by method and quantity, the share of one data set's intervals that cover."""
    table, focal, slopes, intercepts = simulate(condition, rng)
    number = np.arange(N_ITEMS)
    new = fitted(table[focal == 1], number < COMMON + OWN, condition.rasch, rng)
    if condition.sizes[0]:
        items = (number < COMMON) | (number >= COMMON + OWN)
        base = fitted(table[focal == 0], items, condition.rasch, rng)
    else:
        base = pd.DataFrame({"intercept": intercepts[0, :COMMON, 0], "slope": slopes[0, :COMMON]})
    items, found = np.array(new.design.spec.labels.items), {}
    own = (items >= COMMON) & new.design.spec.thresholds.all(axis=1)
    for method in methods:
        with warnings.catch_warnings(record=True, action="always") as cautions:
            shift, scale, marks = link_fit(new, base, method)
        linked = new.draws.slopes[0][:, own] / scale[:, None, None]
        moved = new.draws.intercepts[0][:, own] - linked * shift[:, None, None]
        for name, values, truth in [
            ("Mean", shift, MEAN),
            ("SD", scale, SD),
            ("Slopes", linked, slopes[1, items[own], None]),
            ("Intercepts", moved, intercepts[1, items[own]]),
        ]:
            lower, upper = np.quantile(values, [0.025, 0.975], axis=0)
            found[method, name] = np.mean((lower <= truth) & (truth <= upper))
        left = [item for item, mark in marks.items() if mark < 0]
        found[method, "Drift found"] = 0 in left if condition.n_dif else np.nan
        found[method, "Sound item left out"] = max(left, default=-1) >= condition.n_dif
        found[method, "Doubted"] = any("trusted" in str(x.message) for x in cautions)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="by default, all")
    parser.add_argument("--datasets", type=int, default=200)
    options = parser.parse_args()
    for name in options.conditions or CONDITIONS:
        streams = np.random.default_rng([SEED, *name.encode()]).spawn(options.datasets)
        methods = list(METHODS)[: None if name == "500" else 1]
        trials = pd.DataFrame([trial(CONDITIONS[name], methods, rng) for rng in streams])
        shares = pd.Series(trials.astype(float).mean().to_dict()).unstack(sort=False)
        print(f"{name}, in percent\n{(100 * shares).round(1).to_string()}\n", flush=True)
