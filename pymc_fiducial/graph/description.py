"""The line that tells the user what was recognised."""

from collections.abc import Iterator, Sequence

from pymc_fiducial.data.dif import source_items
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.errors import quoted
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.messages import listing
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
    parts = [f"Recognised {_kind(design)} ({size})", *_population(design)]
    if abilities is not None and abilities.population is not None:
        ignored = [*ignored, *abilities.population.variables.values()]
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


def _population(design: Design) -> Iterator[str]:
    spec, population = design.spec, design.spec.population
    groups = spec.labels.groups
    if population.reference is None:
        whose = listing(groups, noun="group") if groups else "the abilities"
        yield f"the bank fixes {spec.given.sum():,} of the items, and so the scale of {whose}"
    elif groups:
        yield f"the reference among {len(groups):,} groups is {groups[population.reference]!r}"
    if splits := design.responses.coding.splits:
        pairs = zip(source_items(design.responses), spec.labels.items, strict=True)
        named = dict.fromkeys(source for source, item in pairs if item in splits)
        yield f"each group has its own {listing(named, noun='item')}"
    if spec.labels.covariates:
        yield f"the abilities depend on {listing(spec.labels.covariates, noun='covariate')}"


def _kind(design: Design) -> str:
    spec = design.spec
    if design.responses.predictors is not None:
        return "a logistic regression"
    family = "graded response" if spec.ordinal else "logistic item response"
    if design.n_factors > 1:
        banked = spec.population.reference is None and spec.population.full_covariance
        relation = "correlated" if spec.population.correlated or banked else "uncorrelated"
        return f"a {family} model with {design.n_factors} {relation} factors"
    equal = len(set(spec.map.fixed_slopes.flat)) == 1 or not spec.given.any()
    if spec.map.common_slope or (equal and not spec.map.free.any()):
        slope = "a common slope" if spec.map.common_slope else "fixed slopes"
        return f"a {family if spec.ordinal else 'Rasch'} model with {slope}"
    return f"a {family if spec.ordinal else '2PL'} model"
