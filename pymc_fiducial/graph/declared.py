"""A builder's model, whose data declare its design, so that its likelihood need not be traced."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.data.saved import ITEM_VARIABLES, saved_design
from pymc_fiducial.data.saved_population import population_draws
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.correlation import Correlation, held_correlations
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError
from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.outcomes import response_variables
from pymc_fiducial.graph.polynomial import Sum, unknowns_in
from pymc_fiducial.graph.population import PopulationVariables
from pymc_fiducial.graph.recognition import Recognised, trace_transforms
from pymc_fiducial.graph.tracing import LOGIT, Tracer
from pymc_fiducial.graph.variables import Point, free_variables
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.model.probabilities import response_probabilities
from pymc_fiducial.model.spec import ModelSpec


def read_declared(model: pm.Model, name: str, rng: np.random.Generator) -> Recognised:
    """Take the design from the data of a model whose abilities have this `name`."""
    if [rv.name for rv in response_variables(model)] != ["response"]:
        raise _changed("`response` is not its only observed variable")
    design, variables = saved_design(_saved_groups(model)), free_variables(model, rng)
    spec, responses, ability = design.spec, design.responses, variables.get(model[name])
    if ability is None or not ability.is_standard:
        raise _changed("its abilities are not standard normal")
    tracer = Tracer(variables.values(), held_correlations(variables.values()), rng)
    parameters = _parameters(model, spec, tracer)
    trace_transforms(tracer.owners(unknowns_in(*parameters)), tracer)
    items = ItemModel(design, parameters, responses.person, responses.item)
    correlation = None
    if spec.population.correlated:
        correlation = Correlation(variables[model["correlation_ratio"]])
    zeros: list[Sum] = [{}] * spec.n_factors
    ones: list[Sum] = [{(): 1.0}] * spec.n_factors
    population, eta = None, spec.population.lkj_eta
    if not spec.population.is_standard:
        own = {x: model.named_vars.get(x) for x in PopulationVariables.names(spec.population)}
        if not all(rv in variables for rv in own.values()):
            raise _changed("a parameter of its groups or covariates is no longer free")
        population = PopulationVariables(design, {x: variables[rv] for x, rv in own.items()})
    abilities = Abilities({ability: 0}, zeros, ones, correlation, eta, True, population)
    return Recognised(
        items, abilities, Equations(items.parameters, tracer), tracer, variables, [], []
    )


def _parameters(model: pm.Model, spec: ModelSpec, tracer: Tracer) -> list[Sum]:
    """Express the map's parameters in the unknowns of the model's variables."""

    def traced(name: str) -> np.ndarray:
        return np.array(tracer.trace([model[name]])[0].sums() if name in model else [{}])

    rows = spec.map
    intercepts, slopes, guesses, by_category = (
        np.resize(traced(name), like.shape)
        for name, like in zip(ITEM_VARIABLES, rows.fixed, strict=True)
    )
    for item in np.flatnonzero(spec.items_with("nominal")):
        slopes[item] = by_category[item, spec.thresholds[item]][-1]
    for item in np.flatnonzero((rows.leading.guesses >= 0).any(axis=1)):
        guesses[item, 0] = {(tracer.define(LOGIT, guesses[item, 0]),): 1.0}
    parameters = Rows(intercepts, slopes, guesses, by_category).join()[rows.first_entries]
    rated = spec.located[rows.owners] & (rows.first_entries < intercepts.size)
    parameters[rated & ~rows.shared] = traced("location")
    parameters[rated & rows.shared] = traced("free_step")
    return list(parameters)


def check_declared(model: pm.Model, design: Design, parameters: Parameters, point: Point) -> None:
    """Refuse the model unless, at this point, its probabilities and abilities are as declared."""
    rv, category = model["response"], design.responses.category
    (own,) = evaluate(rv.owner.op.dist_params(rv.owner)[-1:], point)
    tolerance = 1e-3 if any(x.dtype == "float32" for x in point) else 1e-9
    own = own.reshape(len(category), -1)
    own = own[np.arange(len(own)), category] if own.shape[1] > 1 else own[:, 0] - 1 + category
    if not np.abs(np.abs(own) - response_probabilities(design, parameters)).max() <= tolerance:
        raise _changed("its likelihood differs from the one that its data describe")
    if not design.spec.population.is_standard:
        law: dict[str, Any] = population_draws(design.spec.population, parameters)
        law["ability"] = parameters.abilities
        for name, own in zip(law, evaluate([model[name] for name in law], point), strict=True):
            if not np.allclose(
                np.ravel(own), np.ravel(law[name]), 1e3 * tolerance, 1e3 * tolerance
            ):
                raise _changed(f"`{name}` differs from what its data describe")


def _saved_groups(model: pm.Model) -> xr.DataTree:
    """Return the model's data as a fit would hold them."""
    data = {
        x.name: (model.named_vars_to_dims.get(x.name, ()), x.get_value(borrow=True))
        for x in model.data_vars
        if x.name in model.named_vars_to_dims or not x.ndim
    }
    coords = {dim: list(labels) for dim, labels in model.coords.items() if labels is not None}
    (observed,) = evaluate([model.rvs_to_values[model["response"]]], {})
    both = xr.Dataset(data | {"response": (model.named_vars_to_dims["response"], observed)}, coords)
    return xr.DataTree.from_dict(
        {"constant_data": both[list(data)], "observed_data": both[["response"]]}
    )


def _changed(how: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"This model was changed after a builder made it: {how}, so a saved fit would not describe "
        "it. Call the builder again, or write the model in PyMC yourself."
    )
