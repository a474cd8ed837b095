"""The time that maximum likelihood takes with groups and covariates, and the level of their M2.

    python benchmarks/ml_groups.py

docs/compare.md holds the results.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from agreement import show

from pymc_fiducial.ml.fit_ml import MLFit
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model.design import design_from_table

N_SETS = 300


def fit(
    sizes: list[int],
    n_items: int,
    rng: np.random.Generator,
    n_covariates: int = 0,
    n_fixed: int = 0,
    lost: float = 0.0,
) -> MLFit:
    """Simulate and fit a 2PL for groups of these sizes. The first `n_fixed` items are a bank."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    means, scales = rng.normal(0, 0.5, len(sizes)), rng.uniform(0.8, 1.3, len(sizes))
    covariates = rng.normal(size=(len(group), n_covariates))
    abilities = rng.normal(means[group], scales[group]) + 0.15 * covariates.sum(axis=1)
    slopes, intercepts = rng.uniform(0.8, 2, n_items), rng.normal(0, 0.8, n_items)
    logits = intercepts + slopes * abilities[:, None]
    table = np.where(rng.random(logits.shape) < lost, np.nan, rng.logistic(logits) > 0)
    known = np.arange(n_items) < n_fixed
    structure: dict[str, Any] = {
        "group": group,
        "covariates": covariates if n_covariates else None,
        "fixed": (slopes * known)[:, None],
        "fixed_intercepts": np.where(known, intercepts, np.nan)[:, None],
    }
    design = design_from_table(table, ~known[:, None], **structure)
    return MLFit(design, maximize(design))


def times(rng: np.random.Generator) -> Iterator[dict[str, str]]:
    """Fit 5,000 persons on 30 items."""
    for n_groups, n_covariates in [(1, 0), (2, 0), (50, 0), (1, 30), (50, 30)]:
        start = time.process_time()
        fit([5000 // n_groups] * n_groups, 30, rng, n_covariates).summary()
        seconds = f"{time.process_time() - start:.2f}"
        yield {"Groups": str(n_groups), "Covariates": str(n_covariates), "CPU seconds": seconds}


def levels(rng: np.random.Generator) -> Iterator[dict[str, str]]:
    """Test true models of ten items."""
    cases: dict[str, tuple[list[int], dict[str, Any]]] = {
        "300 and 300 persons": ([300, 300], {}),
        "300, 100 and 25 persons": ([300, 100, 25], {}),
        "300 and 100 persons, half the items in a bank": ([300, 100], {"n_fixed": 5}),
        "300 and 150 persons, 20% missing": ([300, 150], {"lost": 0.2}),
    }
    for name, (sizes, options) in cases.items():
        tests = [fit(sizes, 10, rng, **options).goodness_of_fit() for _ in range(N_SETS)]
        yield {
            "Design": name,
            "Rejected at 5%": f"{np.mean([t.p_value < 0.05 for t in tests]):.3f}",
        }


if __name__ == "__main__":
    for lines in (times, levels):
        show(lines(np.random.default_rng(1)))
