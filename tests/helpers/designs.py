"""Designs made directly, without the checks and labels of a builder."""

from dataclasses import replace

import numpy as np

from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses


def design_from_table(table, free=None, *, group=None, covariates=None, **structure):
    """Make an unchecked, numbered design from category positions, persons by items.

    NaN is a missing response, `free` defaults to one factor, and `structure` goes to `specify`.
    """
    table = np.asarray(table, dtype=float)
    free = np.ones((table.shape[1], 1), bool) if free is None else np.asarray(free, dtype=bool)
    person, item = np.nonzero(~np.isnan(table))
    category = table[person, item].astype(np.intp)
    scale = tuple(range(max(2, category.max(initial=0) + 1)))
    responses = Responses(person, item, category, range(len(table)), tuple(range(len(free))), scale)
    if group is not None:
        responses = replace(responses, group=np.asarray(group, np.intp))
        structure["groups"] = tuple(range(responses.groups.max() + 1))
    if covariates is not None:
        columns = np.asarray(covariates, float).reshape(len(table), -1)
        responses = replace(responses, covariates=columns - columns.mean(axis=0))
        structure["covariates"] = tuple(range(columns.shape[1]))
    return Design.of(responses, free, tuple(range(free.shape[1])), **structure)


def regression_design(y, predictors, names=None, *, rows=None, offset=None, bounds=None):
    """A logistic regression; `rows` gives each response's row of `predictors`."""
    y, predictors = np.asarray(y, int), np.asarray(predictors, float)
    rows = np.arange(len(y)) if rows is None else rows
    responses = Responses(
        rows, np.zeros_like(rows), y, range(len(predictors)), ("y",), (0, 1), predictors, offset
    )
    names = tuple(names or range(predictors.shape[1]))
    return Design.of(responses, np.zeros((1, 0), bool), (), names, bounds=bounds)


def changed(design, **fields):
    """The design with other values for some fields of its responses or specification."""
    parts = {
        name: replace(part, **{k: v for k, v in fields.items() if k in part.__dataclass_fields__})
        for name, part in [("responses", design.responses), ("spec", design.spec)]
    }
    return Design(**parts)
