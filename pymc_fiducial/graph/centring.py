"""Undoing Bambi's centring of a regression's predictors."""

import gc
import sys

import numpy as np
import pymc as pm

from pymc_fiducial.array_types import Floats


def is_centred_by_bambi(model: pm.Model, predictors: Floats) -> bool:
    """Whether this looks like Bambi's model, with an intercept and then centred predictors."""
    others = predictors[:, 1:]
    centred = np.abs(others.mean(axis=0)) <= 1e-5 * others.std(axis=0)
    intercept = (predictors[:, 0] == 1).all()
    return bool("__obs__" in model.coords and intercept and centred.size and centred.all())


def uncentred(model: pm.Model, centred: Floats) -> Floats | None:
    """Return the user's values of these predictors, or None if the Bambi model is gone.

    Only Bambi's backend keeps them, and the PyMC model has no link back to it, so it is
    looked for among the live objects.
    """
    kind = getattr(sys.modules.get("bambi.backend.pymc"), "PyMCModel", None)
    for backend in (x for x in gc.get_objects() if type(x) is kind and x.model is model):
        for component in backend.distributional_components.values():
            original = component.design_matrix_without_intercept
            if original is None:
                return centred
            if original.shape == centred.shape and np.allclose(
                original - original.mean(0), centred
            ):
                return original
    return None
