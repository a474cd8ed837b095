"""`pm.sample` with the fiducial step and defaults that suit large data."""

import inspect
from typing import Any

import pymc as pm
import xarray as xr

from pymc_fiducial.step.fiducial_step import FiducialStep
from pymc_fiducial.step.memory import check_memory

_STEP_OPTIONS = ("method", "max_slope", "sweeps", "ability")
_DRAWS = inspect.signature(pm.sample).parameters["draws"].default

# With fewer responses a whole run takes less time than starting worker processes can.
_WORTH_WORKERS = 50_000


def sample(
    model: pm.Model | None = None, *, store_abilities: bool = False, **kwargs: Any
) -> xr.DataTree:
    """Draw from a model's fiducial distribution.

    Parameters
    ----------
    model : pymc.Model, optional
        By default, the model of the enclosing ``with`` block.
    store_abilities : bool
        Keep the persons' abilities, and what is computed from them. Without them a fit is far
        smaller, `score` still scores everyone, and PyMC's predictive sampling draws new persons.
    **kwargs
        ``method``, ``max_slope``, ``sweeps`` and ``ability`` go to `FiducialStep`, and the rest
        to `pymc.sample`. Two of its defaults differ: small data sets run in one process, and
        PyMC's convergence checks are off, because `summary` makes them in less time.

    Returns
    -------
    xarray.DataTree
        What `pymc.sample` returns. The fiducial draws are its ``posterior`` group.
    """
    model = pm.modelcontext(model)
    options = {name: kwargs.pop(name) for name in _STEP_OPTIONS if name in kwargs}
    step = FiducialStep(model=model, **options)
    design, latent = step.reading.design, set(step.reading.ability_names)
    if not store_abilities and kwargs.get("var_names") is None:
        kwargs["var_names"] = [rv.name for rv in model.unobserved_RVs if rv.name not in latent]
    stored = kwargs.get("var_names")
    step.draw_abilities = stored is None or not latent.isdisjoint(stored)

    if len(design.responses) < _WORTH_WORKERS and step.plan.method == "vertex":
        kwargs.setdefault("cores", 1)
    kwargs.setdefault("compute_convergence_checks", False)
    size = design.spec.thresholds.size + design.spec.map.free.size
    size += step.draw_abilities * design.n_persons * design.n_factors
    n_draws = kwargs.get("draws", _DRAWS) * (kwargs.get("chains") or 2)
    check_memory(size, n_draws, step.draw_abilities)
    return pm.sample(model=model, step=step, **kwargs)
