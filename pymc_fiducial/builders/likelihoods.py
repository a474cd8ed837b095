"""Each item family's likelihood as a PyTensor graph.

The step checks these against `ItemFamily.probabilities` before every run.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.tensor import TensorVariable

from pymc_fiducial.model.families import (
    CumulativeLogit,
    CumulativeProbit,
    Guessing,
    ItemFamily,
    Nominal,
    PartialCredit,
)


def passing_log_odds(
    family: ItemFamily, logits: TensorVariable, guessing: TensorVariable
) -> TensorVariable:
    """Return the log odds of passing each threshold of a binary or cumulative family."""
    match family:
        case CumulativeLogit():
            return logits
        case CumulativeProbit():
            return normal_lcdf(0.0, 1.0, logits) - normal_lcdf(0.0, 1.0, -logits)
        case Guessing():
            return pt.logaddexp(pt.log(guessing), logits) - pt.log1p(-guessing)
    raise NotImplementedError(f"There is no PyMC likelihood for {family.name}.")


def probabilities(
    family: ItemFamily, logits: TensorVariable, guessing: TensorVariable, offset: TensorVariable
) -> TensorVariable:
    """Return (..., category) probabilities. `offset` is minus infinity where an item lacks one."""
    zero = pt.zeros_like(logits[..., :1])
    if isinstance(family, PartialCredit | Nominal):
        odds = logits if family.nominal else pt.cumsum(logits, axis=-1)
        return pt.special.softmax(pt.concatenate([zero, odds], axis=-1) + offset, axis=-1)
    absent = pt.isinf(logits)
    passing = passing_log_odds(family, pt.where(absent, 0.0, logits), guessing[:, None])
    logits = pt.where(absent, logits, passing)
    upper = pt.concatenate([zero + np.inf, logits], -1)
    lower = pt.concatenate([logits, zero - np.inf], -1)
    # Each difference is taken in the nearer tail.
    side = pt.where(upper > -lower, -1.0, 1.0)
    return side * (pt.sigmoid(side * upper) - pt.sigmoid(side * lower))
