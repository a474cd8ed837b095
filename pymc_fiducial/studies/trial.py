"""What a quantity of a coverage study is given, and what it returns."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.studies.truth import TrueModel

type Labelled = tuple[list[str], Floats]  #: row labels, and values with the rows on a last axis


class Trial(NamedTuple):
    """One simulated data set's fit, whose factors point as the truth's do."""

    fit: Fit
    truth: TrueModel
    prob: float
    rng: np.random.Generator
