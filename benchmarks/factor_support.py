"""How often the table says that a factor is not supported, when it is real and when it is not.

    python benchmarks/factor_support.py --replications 40

docs/factors.md holds the results.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_fiducial.factors.evidence import unsupported_factors
from pymc_fiducial.model.design import Design
from pymc_fiducial.progress import track
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.truth import TrueModel


class Case(NamedTuple):
    """Items split evenly over `real` factors, and a model with `fitted` factors."""

    model: str
    n_persons: int
    n_items: int
    real: int
    fitted: int


CASES = [
    Case("2PL", 300, 10, 0, 1),
    Case("2PL", 100, 5, 1, 1),
    Case("Rasch", 300, 10, 0, 1),
    Case("Rasch", 100, 5, 1, 1),
    *(Case("exploratory", 500, 15, real, 3) for real in range(4)),
    Case("exploratory", 300, 30, 1, 2),
    Case("exploratory", 300, 30, 3, 3),
    Case("exploratory", 200, 9, 3, 3),
    Case("bifactor", 500, 15, 1, 4),
    Case("bifactor", 500, 15, 4, 4),
    Case("confirmatory", 300, 9, 2, 3),
    Case("confirmatory", 300, 9, 3, 3),
]


def simulate(case: Case, rng: np.random.Generator) -> Design:
    """Draw slopes uniform on 0.7 to 2 (specific ones on 0.5 to 1.5), then responses."""
    general = case.model == "bifactor"
    n_groups = max(case.real, 1) if case.model == "exploratory" else case.fitted - general
    factors = np.arange(case.fitted)
    free = (general + np.arange(case.n_items) * n_groups // case.n_items)[:, None] == factors
    slopes = rng.uniform(0.7, 2, free.shape)
    if general:
        free[:, 0] = True
        slopes[:, 1:] = rng.uniform(0.5, 1.5, slopes[:, 1:].shape)
    truth = TrueModel(
        rng.normal(size=case.n_items) * (case.real > 0),
        slopes * free * (factors < case.real),
        correlation=0.5 + 0.5 * np.eye(case.fitted) if case.model == "confirmatory" else None,
        free=free | (case.model == "exploratory"),
    )
    return replace(truth.draw(case.n_persons, rng), common_slope=case.model == "Rasch")


def marks(case: Case, replications: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the factors that are marked in each simulated data set."""
    for replication in track(range(replications), case.model):
        rng = np.random.default_rng([seed, replication, *case[1:]])
        design = simulate(case, rng)
        draws = sample_design(design, draws=250, seed=replication, sweeps=6)
        yield unsupported_factors(design, draws)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Model | Persons x items | Real factors | Fitted | Noise marked | Real marked |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        marked = np.array(list(marks(case, arguments.replications, arguments.seed)))
        counts = [
            f"{part.sum()} of {part.size}" if part.size else ""
            for part in (marked[:, case.real :], marked[:, : case.real])
        ]
        size = f"{case.n_persons} x {case.n_items}"
        print("|", " | ".join(map(str, [case.model, size, *case[3:], *counts])), "|", flush=True)


if __name__ == "__main__":
    main()
