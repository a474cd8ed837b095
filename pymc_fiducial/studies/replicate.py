"""One simulated data set of a coverage study, and every method's intervals for it."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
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
from pymc_fiducial.studies.trial import Trial
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.unbounded import unbounded_rows

#: One method's ``"lower"`` and ``"upper"`` limits for each row of the study (NaN where it has
#: none), and ``"notes"`` that map a text to the positions of its rows. It holds only JSON types.
type Intervals = dict[str, Any]
type Limits = dict[str, ArrayLike]  #: by label, for the rows that a method reports
type Notes = dict[str, Collection[str]]  #: the labels of the rows that get each text

# Compiled samplers keep their buffers between calls, so an executor's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()
_NONE = np.nan, np.nan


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
    # One thread of linear algebra keeps sums in one order, wherever this runs.
    with _ONE_AT_A_TIME, _thread_pools().limit(limits=1):
        rng = np.random.default_rng(data_seed)
        design = study.truth.draw(n_persons, rng, study.missing)
        try:
            check_design(design)
        except ValueError as refusal:
            found = _intervals(study, {}, {"data set refused": study.true_values})
            return dict.fromkeys(study.methods, found | {"refusal": str(refusal)})
        whole, design = design, design.estimable
        results = _wald(study, design) if set(WALD) & set(study.methods) else {}
        if "fiducial" in study.methods:
            draws = sample_design(
                design,
                draws=study.draws,
                chains=study.chains,
                seed=fiducial_seed,
                max_slope=study.max_slope,
            )
            fit = Fit(design, draws, "fiducial", False, study.max_slope)
            results["fiducial"] = _sampled(study, fit, rng), {}
        if study.nuts is not None:
            draws, diverged = study.nuts.sample(whole, study.draws, study.chains, nuts_seed)
            limits = _sampled(study, Fit(design, draws, "bayesian", False, None), rng)
            results["bayesian"] = limits, {"divergences": study.true_values if diverged else ()}
    return {method: _with_gaps(study, design, *found) for method, found in results.items()}


def _with_gaps(study: Study, design: Design, limits: Limits, notes: Notes) -> Intervals:
    """Withhold the rows that mean something else in this data set, and say why any is absent."""
    altered, unbounded = _altered_items(study.truth, design.whole), set[str]()
    for metric in METRICS.keys() & study.metrics:
        unbounded.update(unbounded_rows(design, metric))
        for block in row_layout(design.whole.spec, metric) if altered.any() else ():
            for label in compress(block.labels, ~(block.items @ ~altered)):
                limits.pop(label, None)
    # Derived quantities, such as curves, have no rows for an unbounded item.
    reason = "category not chosen" + ", or unbounded item" * (design.part_of is not None)
    absent = study.true_values.keys() - limits.keys() - unbounded
    return _intervals(study, limits, notes | {reason: absent, "unbounded item": unbounded})


def _altered_items(truth: TrueModel, design: Design) -> Bools:
    """Mark the items whose logits compare other categories, as nobody chose one that they did."""
    spec, kept = truth.design.spec, design.spec.possible
    lost, below = spec.possible & ~kept, kept.cumsum(axis=1)
    inner = (lost & (below > 0) & (below < below[:, -1:])).any(axis=1)
    first = (lost & (below == 0)).any(axis=1)
    return np.where(spec.items_with("nominal"), first, inner & ~spec.items_with("descending"))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _sampled(study: Study, fit: Fit, rng: np.random.Generator) -> Limits:
    trial = Trial(replace(fit, reference=study.reference(fit.design)), study.truth, study.prob, rng)
    tables = (QUANTITIES[name].limits(trial) for name in study.metrics)
    return {k: ends for labels, limits in tables for k, ends in zip(labels, limits.T, strict=True)}


def _wald(study: Study, design: Design) -> dict[str, tuple[Limits, Notes]]:
    maximum = maximize(design, study.max_slope)
    orient = partial(align, design.spec, reference=study.reference(design))
    metrics = [name for name in study.metrics if name in METRICS]
    offered = (QUANTITIES[name].true_values(study.truth, 0.0)[0] for name in metrics)
    others, results = set(study.true_values).difference(*offered), {}
    for method in filter(WALD.get, study.methods):
        limits: Limits = dict.fromkeys(others, _NONE)
        notes: Notes = {"the method has no such interval": others}
        for table in (wald(design, maximum, orient, metric, WALD[method]) for metric in metrics):
            limits.update(zip(table.labels, np.transpose(table.limits(study.prob)), strict=True))
            for text, marked in table.notes:
                notes[text] = {*notes.get(text, ()), *compress(table.labels, marked)}
        results[method] = limits, notes
    return results


def _intervals(study: Study, limits: Limits, notes: Notes) -> Intervals:
    """Put limits and notes in the order of the study's rows."""
    rows = study.true_values
    lower, upper = np.array([limits.get(label, _NONE) for label in rows]).T.tolist()
    marked = {
        text: [k for k, x in enumerate(rows) if x in own] for text, own in notes.items() if own
    }
    return {"lower": lower, "upper": upper, "notes": marked}
