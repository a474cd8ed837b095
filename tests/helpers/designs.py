"""Designs that no table of responses states by itself."""

from dataclasses import replace

import numpy as np

from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses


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
