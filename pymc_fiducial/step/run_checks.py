"""Refusing a call of `pm.sample` that the step cannot serve, before anything is drawn."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
from pymc.step_methods.compound import flatten_steps

from pymc_fiducial.arguments import check_at_least
from pymc_fiducial.data.labels import suggestion
from pymc_fiducial.graph.pymc_internals import SAMPLE_PARAMETERS

STEP_OPTIONS = ("method", "max_slope", "sweeps", "ability")
NUTS_OPTIONS = ("target_accept", "max_treedepth", "nuts", "nuts_sampler_kwargs")
_LEAST = {"draws": 1, "tune": 0, "chains": 1, "cores": 1}


def checked_model(model: pm.Model | None) -> pm.Model:
    """Return the given model, or the one of the enclosing ``with`` block."""
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        bambi = type(model).__module__.startswith("bambi")
        example = "`model.backend.model` after `model.build()`" if bambi else "pf.two_pl(responses)"
        raise TypeError(f"Expected a PyMC model, such as {example}; got {type(model).__name__}.")
    return model


def check_arguments(arguments: Mapping[str, Any], model: pm.Model) -> None:
    """Refuse keywords for `pm.sample` that are unknown, out of range or meant for NUTS."""
    for name, value in arguments.items():
        if name in _LEAST and (value is not None or name == "draws"):
            check_at_least(name, value, _LEAST[name])
        elif (name in NUTS_OPTIONS and value is not None) or (
            name == "nuts_sampler" and value not in (None, "pymc")
        ):
            shown = next(iter(value), name) if isinstance(value, dict) else name
            raise TypeError(f"`{shown}` is an option of NUTS, and has no part here. Leave it out.")
        elif name in STEP_OPTIONS:
            raise TypeError(f"`{name}` is an option of the step: pf.FiducialStep({name}=...).")
        elif name not in SAMPLE_PARAMETERS:
            known = [*STEP_OPTIONS, "store_abilities", *SAMPLE_PARAMETERS]
            raise TypeError(f"Unknown argument `{name}`. {suggestion(name, known, 'arguments')}")
    names = [variable.name for variable in model.unobserved_RVs]
    if isinstance(stored := arguments.get("var_names"), str):
        raise TypeError(f"`var_names` must be a list, such as [{stored!r}].")
    for name in () if stored is None else stored:
        if name not in names:
            raise ValueError(
                f"`var_names` has {name!r}, which the model does not draw. "
                + suggestion(name, names, "variables")
            )


def check_alone(steps: Any) -> None:
    """Refuse a `step` argument with more than one step."""
    given = steps if isinstance(steps, list | tuple) else [steps]
    names = [type(step).__name__ for entry in given for step in flatten_steps(entry)]
    if len(names) > 1:
        raise ValueError(
            f"FiducialStep draws every variable and must be the only step, but `step` has "
            f"{', '.join(names)}. Another step would bring in the priors, and the draws would be "
            "neither fiducial nor Bayesian."
        )
