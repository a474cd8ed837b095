"""One simulated data set of a coverage study, and every method's intervals for it."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.factors.symmetry import align, symmetric_groups
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.metrics import metric_values
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.ml.wald import wald
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.methods import WALD
from pymc_fiducial.studies.nuts import Nuts
from pymc_fiducial.studies.truth import TrueModel

#: One method's ``"lower"`` and ``"upper"`` limits for each row of the study (NaN where it has
#: none), and ``"notes"`` that map a text to the positions of its rows. It holds only JSON types.
type Intervals = dict[str, Any]

# Compiled samplers keep their buffers between calls, so an executor's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that decides the intervals of a study's data sets."""

    truth: TrueModel
    methods: tuple[str, ...]
    metrics: tuple[str, ...]
    prob: float
    missing: float
    draws: int
    chains: int
    max_slope: float
    entropy: int
    nuts: Nuts | None

    def true_values(self) -> dict[str, float]:
        """Return the true value of each row. A row that two metrics share comes once."""
        design, parameters = self.truth.design, self.truth.parameters
        tables = [metric_values(design.spec, parameters, metric) for metric in self.metrics]
        return {
            label: float(value) for table in tables for label, value in zip(*table, strict=True)
        }

    def orientation(self, design: Design) -> Callable[[Parameters], Parameters]:
        """Return what turns a data set's factors so that each row has one true value.

        Factors that can rotate turn toward the true loadings. Any other is aligned as in a user's
        fit, by the data alone, and the truth only gives it one sign for all draws.
        """
        true, reference = self.truth.parameters.loadings(), reference_loadings(design)
        target = np.where(np.sum(true * reference, axis=0) < 0, -reference, reference)
        for group in symmetric_groups(design.spec):
            if len(group) > 1:
                target[:, group] = true[:, group]
        return partial(align, design.spec, reference=target)


def replicate(study: Study, n_persons: int, index: int) -> dict[str, Intervals]:
    """Simulate data set number `index`, which depends on no other, and find its intervals."""
    seeds = np.random.SeedSequence(study.entropy, spawn_key=(n_persons, index)).generate_state(
        3, np.uint64
    )
    data_seed, fiducial_seed, nuts_seed = seeds.tolist()
    rows = {label: row for row, label in enumerate(study.true_values())}
    # One thread of linear algebra keeps sums in one order, wherever this runs.
    with _ONE_AT_A_TIME, _thread_pools().limit(limits=1):
        design = study.truth.draw(n_persons, np.random.default_rng(data_seed), study.missing)
        try:
            check_design(design)
        except ValueError as refusal:
            return {
                method: _intervals(rows, [], "data set refused") | {"refusal": str(refusal)}
                for method in study.methods
            }
        found = _wald_intervals(study, design, rows) if set(WALD) & set(study.methods) else {}
        if "fiducial" in study.methods:
            draws = sample_design(
                design,
                draws=study.draws,
                chains=study.chains,
                seed=fiducial_seed,
                max_slope=study.max_slope,
            )
            found["fiducial"] = _percentile_intervals(study, design, rows, draws)
        if study.nuts is not None:
            draws, diverged = study.nuts.sample(design, study.draws, study.chains, nuts_seed)
            found["bayesian"] = _percentile_intervals(study, design, rows, draws)
            if diverged:
                found["bayesian"]["notes"]["divergences"] = list(rows.values())
    return found


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _percentile_intervals(
    study: Study, design: Design, rows: dict[str, int], draws: Parameters
) -> Intervals:
    draws, tails = study.orientation(design)(draws), interval_levels(study.prob)
    tables = [metric_values(design.spec, draws, metric) for metric in study.metrics]
    limits = [(labels, np.quantile(values, tails, axis=(0, 1))) for labels, values in tables]
    return _intervals(rows, limits)


def _wald_intervals(study: Study, design: Design, rows: dict[str, int]) -> dict[str, Intervals]:
    maximum, orient = maximize(design, study.max_slope), study.orientation(design)
    found = {}
    for method in (method for method in study.methods if method in WALD):
        tables = [wald(design, maximum, orient, m, WALD[method]) for m in study.metrics]
        found[method] = _intervals(
            rows, [(t.labels, np.array(t.limits(study.prob))) for t in tables]
        )
        noted: dict[str, set[int]] = {}
        for table in tables:
            for text, marked in table.notes:
                noted.setdefault(text, set()).update(
                    rows[table.labels[k]] for k in np.flatnonzero(marked)
                )
        found[method]["notes"] |= {text: sorted(where) for text, where in noted.items() if where}
    return found


def _intervals(
    rows: dict[str, int],
    tables: Iterable[tuple[list[str], Floats]],
    absence: str = "category not chosen",
) -> Intervals:
    """Put labelled (2, row) limits in the study's order, and note the rows that have none."""
    limits, absent = np.full((2, len(rows)), np.nan), np.ones(len(rows), bool)
    for labels, values in tables:
        positions = [rows[label] for label in labels]
        limits[:, positions], absent[positions] = values, False
    notes = {absence: np.flatnonzero(absent).tolist()} if absent.any() else {}
    return {"lower": limits[0].tolist(), "upper": limits[1].tolist(), "notes": notes}
