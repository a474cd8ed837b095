"""Refusing a call of `pm.sample` that the step cannot serve, before anything is drawn."""

from collections.abc import Collection, Mapping
from typing import Any

import pymc as pm
from pymc.step_methods.compound import flatten_steps
from pytensor.graph.basic import Variable

from pymc_fiducial.arguments import check_at_least
from pymc_fiducial.data.labels import suggestion
from pymc_fiducial.graph.bambi import inner_model
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.pymc_internals import SAMPLE_PARAMETERS
from pymc_fiducial.graph.translation import Reading

STEP_OPTIONS = ("method", "max_slope", "sweeps", "ability", "vars")
NUTS_OPTIONS = ("target_accept", "max_treedepth", "nuts", "nuts_sampler_kwargs")
_LEAST = {"draws": 1, "tune": 0, "chains": 1, "cores": 1}


def checked_model(model: Any) -> pm.Model:
    """Return the given model, that inside a Bambi model, or that of the enclosing ``with``."""
    model = pm.Model.get_context(error_if_none=False) if model is None else inner_model(model)
    if not isinstance(model, pm.Model):
        raise TypeError(
            "Expected a Bambi model or a PyMC model, such as pf.two_pl(responses); got "
            f"{type(model).__name__}."
        )
    return model


def check_arguments(arguments: Mapping[str, Any], model: pm.Model, alone: bool = True) -> None:
    """Refuse keywords for `pm.sample` that are unknown, out of range or meant for NUTS."""
    for name, value in arguments.items():
        if name in _LEAST and (value is not None or name == "draws"):
            check_at_least(name, value, _LEAST[name])
        elif name in NUTS_OPTIONS and not alone:
            continue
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


def check_alone(steps: Any, own: Collection[Variable]) -> None:
    """Refuse a `step` argument in which another step has any of the `own` value variables."""
    given = steps if isinstance(steps, list | tuple) else [steps]
    flat = [step for entry in given for step in flatten_steps(entry)]
    rivals = [x for x in flat if x.name == "fiducial" or not set(own).isdisjoint(x.vars)]
    if len(rivals) > 1:
        raise ValueError(
            "FiducialStep must be the only step for all that the responses depend on, but `step` "
            f"has {', '.join(type(step).__name__ for step in rivals)}. Another step would bring in "
            "the priors, and the draws would be neither fiducial nor Bayesian."
        )


def random_variables(model: pm.Model, given: Any) -> list[Variable]:
    """Turn the `vars` argument of a step into the model's free random variables."""
    given = [] if given is None else given if isinstance(given, list | tuple) else [given]
    rvs = [
        model.named_vars.get(x) if isinstance(x, str) else model.values_to_rvs.get(x, x)
        for x in given
    ]
    if strangers := [x for x, rv in zip(given, rvs, strict=True) if rv not in model.free_RVs]:
        raise ValueError(f"`vars` has {quoted(strangers)}, which is no free variable of the model.")
    return rvs


def check_part(reading: Reading, given: list[Variable]) -> None:
    """Refuse `vars` unless they are the responses' whole part of the model, or it has no other."""
    outside = {*reading.left_out, *(outcome.rv for outcome in reading.imputed)}
    own = [rv for rv in reading.model.free_RVs if rv not in outside]
    call = f"pf.FiducialStep(vars={[rv.name for rv in own]})"
    if reading.left_out and not given:
        raise UnsupportedModelError(
            f"The responses share nothing with {quoted(x.name for x in reading.left_out)}. Remove "
            f"that part of the model, or leave it to another step with `{call}`."
        )
    if given and (missing := [rv.name for rv in own if rv not in given]):
        raise ValueError(
            f"`vars` lacks {quoted(missing)}, on which the responses depend. Another step would "
            f"bring in the priors. Pass `{call}`."
        )
