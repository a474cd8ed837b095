"""`pm.sample` with the fiducial step and defaults that suit large data."""

from typing import Any

import pymc as pm
import xarray as xr

from pymc_fiducial.progress import hushed
from pymc_fiducial.step.fiducial_step import FiducialStep
from pymc_fiducial.step.run_checks import STEP_OPTIONS, check_arguments, checked_model
from pymc_fiducial.workers import worker_context

# With fewer responses a whole run takes less time than starting worker processes can.
_WORTH_WORKERS = 50_000


def sample(model: Any = None, *, store_abilities: bool = False, **kwargs: Any) -> xr.DataTree:
    """Draw from a model's fiducial distribution.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        By default, the model of the enclosing ``with`` block. A Bambi model is sampled by its own
        ``fit``, which keeps the abilities.
    store_abilities : bool
        Keep the persons' abilities, and what is computed from them. Without them a fit is far
        smaller, `score` still scores everyone, and PyMC's predictive sampling draws new persons.
    **kwargs
        ``method``, ``max_slope``, ``sweeps``, ``ability`` and ``vars`` go to `FiducialStep`, and
        the rest to `pymc.sample`. Two of its defaults differ: small data sets run in one process,
        and PyMC's convergence checks are off, because `summary` makes them in less time. With
        ``progressbar=False`` only warnings are logged.

    Returns
    -------
    xarray.DataTree
        What `pymc.sample` returns. The fiducial draws are its ``posterior`` group.
    """
    given, model = model, checked_model(model)
    # Only Bambi's own `fit` returns what its `predict` expects.
    by_bambi = given is not None and given is not model and kwargs.get("var_names") is None
    options = {name: kwargs.pop(name) for name in STEP_OPTIONS if name in kwargs}
    if "step" in kwargs:
        raise TypeError("pf.sample makes its own `step`. To pass one, call pm.sample.")
    check_arguments(kwargs, model, "vars" not in options)
    with hushed(kwargs):
        step = FiducialStep(model=model, **options)
        latent = set(step.reading.ability_names)
        if not (store_abilities or by_bambi) and kwargs.get("var_names") is None:
            kwargs["var_names"] = [rv.name for rv in model.unobserved_RVs if rv.name not in latent]
        stored = kwargs.get("var_names")
        step.draw_abilities = stored is None or not latent.isdisjoint(stored)
        defaults = {"compute_convergence_checks": False, "mp_ctx": worker_context()}
        if len(step.reading.design.responses) < _WORTH_WORKERS and step.plan.method == "vertex":
            defaults["cores"] = 1
        if by_bambi:
            fit = given.fit(step=step, **defaults | {"tune": step.default_tune_steps} | kwargs)
        else:
            fit = pm.sample(model=model, step=step, **defaults | kwargs)
    if isinstance(fit, xr.DataTree):
        fit["posterior"].attrs.update(step.constants, polytope=int(step.constants["polytope"]))
    return fit
