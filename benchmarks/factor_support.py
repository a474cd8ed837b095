"""How often the table says that a factor is not supported, when it is real and when it is not.

    python benchmarks/factor_support.py

docs/coverage.md holds the results.
"""

import argparse
from collections.abc import Iterator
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
    slope: float | None = None  #: of every item, instead of random ones
    n_categories: int = 2
    missing: float = 0.0

    def __str__(self) -> str:
        details = {
            f"slopes {self.slope}": self.slope,
            "graded": self.n_categories > 2,
            f"{self.missing:.0%} missing": self.missing,
        }
        return ", ".join([self.model, *(text for text, shown in details.items() if shown)])


CASES = [
    Case("2PL", 300, 10, 0, 1),
    Case("2PL", 30, 15, 0, 1),
    Case("2PL", 30, 15, 1, 1, slope=0.8),
    Case("2PL", 100, 5, 1, 1),
    Case("Rasch", 100, 10, 0, 1, missing=0.3),
    Case("Rasch", 30, 15, 1, 1, slope=0.8),
    Case("exploratory", 300, 12, 1, 3),
    Case("exploratory", 60, 24, 1, 2),
    Case("exploratory", 60, 24, 2, 2),
    Case("exploratory", 150, 10, 1, 2, n_categories=4, missing=0.3),
    Case("exploratory", 200, 9, 3, 3),
    Case("bifactor", 300, 12, 1, 4),
    Case("bifactor", 500, 15, 4, 4),
    Case("confirmatory", 100, 9, 2, 3, n_categories=4, missing=0.3),
]


def simulate(case: Case, rng: np.random.Generator) -> Design:
    """Draw slopes uniform on 0.7 to 2 (specific ones on 0.5 to 1.5), then responses."""
    general = case.model == "bifactor"
    n_groups = max(case.real, 1) if case.model == "exploratory" else case.fitted - general
    factors = np.arange(case.fitted)
    free = (general + np.arange(case.n_items) * n_groups // case.n_items)[:, None] == factors
    slopes = rng.uniform(case.slope or 0.7, case.slope or 2, free.shape)
    if general:
        free[:, 0] = True
        slopes[:, 1:] = rng.uniform(0.5, 1.5, slopes[:, 1:].shape)
    slopes *= free & (factors < case.real)
    steps = np.arange(case.n_categories - 1)
    truth = TrueModel(
        rng.uniform(-1, 1, (case.n_items, 1)) + 1.3 * (steps.mean() - steps),
        slopes[0, 0] if case.model == "Rasch" else slopes,
        correlation=0.5 + 0.5 * np.eye(case.fitted) if case.model == "confirmatory" else None,
        free=free | (case.model == "exploratory"),
    )
    return truth.draw(case.n_persons, rng, case.missing).estimable


def marks(case: Case, replications: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the factors that are marked in each simulated data set."""
    for replication in track(range(replications), case.model):
        rng = np.random.default_rng([seed, replication, *case[1:5]])
        design = simulate(case, rng)
        draws = sample_design(design, draws=200, chains=1, seed=replication, sweeps=4)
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
        print("|", " | ".join(map(str, [case, size, *case[3:5], *counts])), "|", flush=True)


if __name__ == "__main__":
    main()
