"""The time that maximum likelihood takes with groups, items with DIF, and covariates.

    python benchmarks/ml_groups.py

docs/compare.md holds the results.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from agreement import show

import pymc_fiducial as pf


def times(rng: np.random.Generator) -> Iterator[dict[str, str]]:
    """Fit a 2PL to 5,000 persons in 50 groups on 30 items, and take the best of three runs."""
    group, covariates = np.arange(5000) // 100, pd.DataFrame(rng.normal(size=(5000, 30)))
    abilities = rng.normal(rng.normal(0, 0.5, 50)[group], rng.uniform(0.8, 1.3, 50)[group])
    abilities += 0.05 * covariates.to_numpy().sum(axis=1)
    logits = rng.normal(0, 0.8, 30) + rng.uniform(0.8, 2, 30) * abilities[:, None]
    table = pd.DataFrame(1 * (rng.logistic(logits) > 0)).add_prefix("q")
    cases: dict[str, dict[str, Any]] = {
        "one population": {},
        "30 covariates": {"covariates": covariates.add_prefix("x")},
        "50 groups": {"by": group},
        "50 groups, 5 items with DIF": {"by": group, "dif": list(table.columns[:5])},
    }
    for name, options in cases.items():
        model, seconds = pf.two_pl(table, **options), []
        for _ in range(3):
            start = time.process_time()
            pf.fit_ml(model).summary()
            seconds.append(time.process_time() - start)
        yield {"Model": name, "CPU seconds": f"{min(seconds):.2f}"}


if __name__ == "__main__":
    show(times(np.random.default_rng(1)))
