"""What a coverage study can follow: true values, and the limits that the public calls print."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pymc_fiducial.fits.bands import interval_levels, quantiles
from pymc_fiducial.fits.debiased import fit_rows
from pymc_fiducial.fits.metrics import METRICS, metric_values
from pymc_fiducial.fits.table_rows import stacked
from pymc_fiducial.scoring.curves import KINDS
from pymc_fiducial.studies import scoring
from pymc_fiducial.studies.rotations import ROTATIONS, rotation_limits, true_rotation
from pymc_fiducial.studies.trial import Labelled, Trial
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.summary import unbounded_statistics


class Quantity(NamedTuple):
    """Some rows of a study. A true value that varies by data set is 0, and taken off the limits."""

    #: The (row,) values, given the share of missing responses. It refuses a truth without them.
    true_values: Callable[[TrueModel, float], Labelled]
    #: The (2, row) limits. A row that has none is left out, or is NaN.
    limits: Callable[[Trial], Labelled]


def _true_parameters(metric: str, truth: TrueModel, missing: float) -> Labelled:
    return metric_values(truth.design.spec, truth.parameters, metric)


def _parameter_limits(metric: str, trial: Trial) -> Labelled:
    labels, values = stacked(fit_rows(trial.fit, metric))
    limits = quantiles(values, interval_levels(trial.prob), 2)
    unbounded = unbounded_statistics(trial.fit, metric, trial.prob)[["lower", "upper"]]
    return [*labels, *unbounded.index], np.hstack([limits, unbounded.T])


#: By the names that `coverage_study` takes as its `metric`.
QUANTITIES = {
    **{m: Quantity(partial(_true_parameters, m), partial(_parameter_limits, m)) for m in METRICS},
    **{m: Quantity(partial(true_rotation, m), partial(rotation_limits, m)) for m in ROTATIONS},
    "reliability": Quantity(scoring.true_reliability, scoring.reliability_limits),
    "score": Quantity(scoring.score_errors, scoring.score_limits),
    **{
        k: Quantity(partial(scoring.curve_errors, k), partial(scoring.curve_limits, k))
        for k in KINDS
    },
}
