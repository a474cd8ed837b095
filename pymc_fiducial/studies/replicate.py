"""One simulated data set of a coverage study, and every method's intervals for it."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.factors.symmetry import align, symmetric_groups
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import METRICS, row_layout
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.ml.wald import wald
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.methods import WALD
from pymc_fiducial.studies.nuts import Nuts
from pymc_fiducial.studies.quantities import QUANTITIES
from pymc_fiducial.studies.trial import Labelled, Trial
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.unbounded import unbounded_rows

#: One method's ``"lower"`` and ``"upper"`` limits for each row of the study (NaN where it has
#: none), and ``"notes"`` that map a text to the positions of its rows. It holds only JSON types.
type Intervals = dict[str, Any]

# Compiled samplers keep their buffers between calls, so an executor's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()
_UNCHOSEN = "category not chosen"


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

    @cached_property
    def true_values(self) -> dict[str, float]:
        """The true value of each row. A row that two metrics share comes once."""
        tables = [QUANTITIES[name].true_values(self.truth, self.missing) for name in self.metrics]
        # A rounding error must not put a share above 1, where no interval could hold it.
        return {k: float(f"{x:.14g}") for table in tables for k, x in zip(*table, strict=True)}

    def reference(self, design: Design) -> Floats:
        """Return loadings to align a data set's factors with, so that each row has one true value.

        Factors that can rotate turn toward the true loadings. Any other is aligned as in a user's
        fit, by the data alone, and the truth only gives it one sign for all draws.
        """
        true = design.spec.loadings(self.truth.parameters.select(~design.whole.unbounded))
        reference = reference_loadings(design)
        target = np.where(np.sum(true * reference, axis=0) < 0, -reference, reference)
        for group in symmetric_groups(design.spec):
            if len(group) > 1:
                target[:, group] = true[:, group]
        return target


def replicate(study: Study, n_persons: int, index: int) -> dict[str, Intervals]:
    """Simulate data set number `index`, which depends on no other, and find its intervals."""
    seeds = np.random.SeedSequence(study.entropy, spawn_key=(n_persons, index)).generate_state(
        3, np.uint64
    )
    data_seed, fiducial_seed, nuts_seed = seeds.tolist()
    rows = {label: row for row, label in enumerate(study.true_values)}
    # One thread of linear algebra keeps sums in one order, wherever this runs.
    with _ONE_AT_A_TIME, _thread_pools().limit(limits=1):
        rng = np.random.default_rng(data_seed)
        design = study.truth.draw(n_persons, rng, study.missing)
        try:
            check_design(design)
        except ValueError as refusal:
            return {
                method: _intervals(rows, [], "data set refused") | {"refusal": str(refusal)}
                for method in study.methods
            }
        whole, design = design, design.estimable
        found = _wald_intervals(study, design, rows) if set(WALD) & set(study.methods) else {}
        if "fiducial" in study.methods:
            draws = sample_design(
                design,
                draws=study.draws,
                chains=study.chains,
                seed=fiducial_seed,
                max_slope=study.max_slope,
            )
            fit = Fit(design, draws, "fiducial", False, study.max_slope)
            found["fiducial"] = _sampled_intervals(study, fit, rows, rng)
        if study.nuts is not None:
            draws, diverged = study.nuts.sample(whole, study.draws, study.chains, nuts_seed)
            fit = Fit(design, draws, "bayesian", False, None)
            found["bayesian"] = _sampled_intervals(study, fit, rows, rng)
            if diverged:
                found["bayesian"]["notes"]["divergences"] = list(rows.values())
    metrics, altered = METRICS.keys() & study.metrics, _altered_items(study.truth, whole)
    for metric in metrics if altered.any() else ():
        for block in row_layout(whole.spec, metric):
            for label in compress(block.labels, ~(block.items @ ~altered)):
                for intervals in found.values():
                    _withhold(intervals, rows[label])
    open_rows = {rows[label] for metric in metrics for label in unbounded_rows(design, metric)}
    for notes in (intervals["notes"] for intervals in found.values() if design is not whole):
        # Derived quantities, such as curves, have no rows for such an item.
        absent = set(notes.pop(_UNCHOSEN, ())) - open_rows
        notes[f"{_UNCHOSEN}, or unbounded item"] = sorted(absent)
        notes["unbounded item"] = sorted(open_rows)
    return found


def _altered_items(truth: TrueModel, design: Design) -> Bools:
    """Mark the items whose logits compare other categories, as nobody chose one that they did."""
    spec, kept = truth.design.spec, design.spec.possible
    lost, below = spec.possible & ~kept, kept.cumsum(axis=1)
    inner = (lost & (below > 0) & (below < below[:, -1:])).any(axis=1)
    first = (lost & (below == 0)).any(axis=1)
    return np.where(spec.items_with("nominal"), first, inner & ~spec.items_with("descending"))


def _withhold(intervals: Intervals, row: int) -> None:
    intervals["lower"][row] = intervals["upper"][row] = np.nan
    intervals["notes"][_UNCHOSEN] = sorted({*intervals["notes"].get(_UNCHOSEN, ()), row})


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _sampled_intervals(
    study: Study, fit: Fit, rows: dict[str, int], rng: np.random.Generator
) -> Intervals:
    fit = replace(fit, reference=study.reference(fit.design))
    trial = Trial(fit, study.truth, study.prob, rng)
    return _intervals(rows, [QUANTITIES[name].limits(trial) for name in study.metrics])


def _wald_intervals(study: Study, design: Design, rows: dict[str, int]) -> dict[str, Intervals]:
    maximum = maximize(design, study.max_slope)
    orient = partial(align, design.spec, reference=study.reference(design))
    metrics = [name for name in study.metrics if name in METRICS]
    offered = {
        label for name in metrics for label in QUANTITIES[name].true_values(study.truth, 0.0)[0]
    }
    others = [label for label in rows if label not in offered]
    found = {}
    for method in (method for method in study.methods if method in WALD):
        tables = [wald(design, maximum, orient, m, WALD[method]) for m in metrics]
        limits = [(table.labels, np.array(table.limits(study.prob))) for table in tables]
        found[method] = _intervals(rows, [*limits, (others, np.full((2, len(others)), np.nan))])
        noted = {"the method has no such interval": {rows[label] for label in others}}
        for table in tables:
            for text, marked in table.notes:
                noted.setdefault(text, set()).update(
                    rows[table.labels[k]] for k in np.flatnonzero(marked)
                )
        found[method]["notes"] |= {text: sorted(where) for text, where in noted.items() if where}
    return found


def _intervals(
    rows: dict[str, int],
    tables: Iterable[Labelled],
    absence: str = _UNCHOSEN,
) -> Intervals:
    """Put labelled (2, row) limits in the study's order, and note the rows that have none."""
    limits, absent = np.full((2, len(rows)), np.nan), np.ones(len(rows), bool)
    for labels, values in tables:
        positions = [rows[label] for label in labels]
        limits[:, positions], absent[positions] = values, False
    notes = {absence: np.flatnonzero(absent).tolist()} if absent.any() else {}
    return {"lower": limits[0].tolist(), "upper": limits[1].tolist(), "notes": notes}
