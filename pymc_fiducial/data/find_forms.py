"""Telling from a table of responses which form each person got."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_fiducial.data.long_index import is_long, long_pairs
from pymc_fiducial.data.validation import as_frame
from pymc_fiducial.model.fixed_sets import fixed_sets


def find_forms(responses: Any) -> pd.Series:
    """Find each person's form from the items that they answered, to pass as ``by=``.

    A form is a fixed set of items that at least ten persons got. Someone who omitted items goes to
    the nearest form. If you have a record of who got which, use that instead.

    Parameters
    ----------
    responses : DataFrame, Series or array_like
        As a builder takes them, with NaN for the items that a person did not get.

    Returns
    -------
    pandas.Series
        For each person, a number from 1 for the form that most persons got.

    Examples
    --------
    >>> model = pf.two_pl(responses, by=pf.find_forms(responses))
    """
    if is_long(responses):
        rows, persons, columns, _ = long_pairs(responses)
        answered = sparse.csr_array((responses.notna().to_numpy(np.float32), (rows, columns)))
        answered.eliminate_zeros()
    else:
        frame = as_frame(responses)
        persons, answered = frame.index, sparse.csr_array(frame.notna().to_numpy(), dtype="f")
    forms, distances = fixed_sets(answered)
    if len(forms) < 2:
        raise ValueError(
            "The responses do not show two forms: sets that differ in three items or more, each "
            "given to at least ten persons. Mark the items that a person did not get with NaN."
        )
    nearest = distances.argmin(axis=1)
    ranks = np.argsort(np.argsort(-np.bincount(nearest), kind="stable"))
    return pd.Series(ranks[nearest] + 1, persons, name="form")
