"""The line that tells the user what was recognised."""

from collections.abc import Sequence

from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.errors import quoted
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import name_unbounded


def describe(
    design: Design,
    abilities: Abilities | None,
    ignored: Sequence[FreeVariable],
    hyperparameters: Sequence[FreeVariable],
) -> str:
    """Say what the model is, and what becomes of its priors."""
    spec = design.spec
    size = f"{len(design.responses):,} responses"
    if abilities is None:
        count = len(spec.labels.predictors)
        size = f"{size}, {count} coefficient{'s' * (count > 1)}"
    else:
        names = quoted(variable.name for variable in abilities.axes)
        size = f"{design.n_persons:,} persons in {names}, {design.n_items:,} items, {size}"
    parts = [f"Recognised {_kind(design)} ({size})"]
    parts.append(f"the priors of {quoted(variable.name for variable in ignored)} are ignored")
    if bounded := [name for name, x in spec.bounds._asdict().items() if x is not None]:
        parts.append(f"the bounds on the {' and '.join(bounded)} are kept")
    if spec.population.correlated:
        parts.append(f"the correlations keep their LKJ({spec.population.lkj_eta:g}) law")
    if hyperparameters:
        names = quoted(variable.name for variable in hyperparameters)
        parts.append(f"the hyperparameters ({names}) have no fiducial law and are stored as NaN")
    if design.unbounded.any():
        parts.append(
            f"the data cannot bound {name_unbounded(design)}: the posterior holds huge stand-in "
            "values for such items, and pf.summary gives their limits"
        )
    return "; ".join(parts) + "."


def _kind(design: Design) -> str:
    spec = design.spec
    if design.responses.predictors is not None:
        return "a logistic regression"
    family = "graded response" if spec.ordinal else "logistic item response"
    if design.n_factors > 1:
        relation = "correlated" if spec.population.correlated else "uncorrelated"
        return f"a {family} model with {design.n_factors} {relation} factors"
    if spec.map.common_slope or not spec.map.free.any():
        slope = "a common slope" if spec.map.common_slope else "fixed slopes"
        return f"a {family if spec.ordinal else 'Rasch'} model with {slope}"
    return f"a {family if spec.ordinal else '2PL'} model"
