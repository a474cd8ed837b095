"""The line that tells the user what was recognised."""

from collections.abc import Iterable, Iterator

from pymc_fiducial.graph.errors import quoted
from pymc_fiducial.graph.regression import Regression
from pymc_fiducial.graph.translation import Reading
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit, Guessing
from pymc_fiducial.model.identification import name_unbounded


def describe(reading: Reading) -> str:
    """Say what the model is, and what becomes of its priors."""
    design, spec = reading.design, reading.design.spec
    sizes = [f"{len(design.responses):,} responses"]
    if reading.abilities is None or spec.labels.terms:
        count = len(spec.labels.predictors or spec.labels.terms)
        sizes.append(
            f"{count} {'parameter' if spec.labels.terms else 'coefficient'}{'s' * (count > 1)}"
        )
    if spec.labels.terms and reading.abilities:
        sizes.append(f"{design.n_persons:,} levels in {_names(reading.persons)}")
        sizes += [f"{spec.map.random.sum():,} in {_names(reading.effects)}"] * len(reading.effects)
    elif reading.abilities is not None:
        persons = f"{design.n_persons:,} persons in {_names(reading.persons)}"
        sizes = [persons, f"{design.n_items:,} items", *sizes]
    parts = [f"Recognised {_kind(design)} ({', '.join(sizes)})", *_population(design)]
    parts += _priors(reading)
    if design.unbounded.any():
        parts.append(
            f"the data cannot bound {name_unbounded(design)}: the posterior holds huge stand-in "
            "values for such items, and pf.summary gives their limits"
        )
    if isinstance(reading.structure, Regression) and reading.structure.infinite:
        parts.append(
            f"the data cannot bound {quoted(reading.structure.infinite)}, whose responses are all "
            "alike: the posterior holds huge stand-in values, and pf.summary has no row"
        )
    return "; ".join(parts) + "."


def _names(variables: Iterable[FreeVariable]) -> str:
    return ", ".join(f"`{variable.name}`" for variable in variables)


def _priors(reading: Reading) -> Iterator[str]:
    spec, gauge, held = reading.design.spec, reading.gauge, reading.held
    population = reading.abilities.population if reading.abilities else None
    ignored = [v for v in reading.elements if v not in {*held, *reading.effects}]
    ignored += population.variables.values() if population else ()
    text = f"the priors of {quoted(v.name for v in ignored)} are ignored"
    if gauge is not None:
        text += (
            f", except that they alone set the origin or unit of {_names(gauge.moved)}, of which "
            "the responses say nothing"
        )
    yield text
    bounded = [name for name, x in spec.bounds._asdict().items() if x is not None]
    if bounded and not spec.labels.terms:
        yield f"the bounds on the {' and '.join(bounded)} are kept"
    if spec.population.correlated:
        yield f"the correlations keep their LKJ({spec.population.lkj_eta:g}) law"
    if reading.hyperparameters:
        names = _names(reading.hyperparameters)
        yield f"the hyperparameters ({names}) have no fiducial law and are stored as NaN"
    if held:
        yield (
            f"the hyperparameters ({_names(held)}) have no fiducial law and are held constant, so "
            "what they shift or stretch is no longer standardized"
        )
    if unused := [v for v, x in reading.values.items() if x.has_gaps]:
        yield f"the entries of {_names(unused)} that no response depends on are noise"


def _population(design: Design) -> Iterator[str]:
    spec, population = design.spec, design.spec.population
    groups = spec.labels.groups
    if population.reference is None:
        whose = listing(groups, noun="group") if groups else "the abilities"
        yield f"the bank fixes {spec.given.sum():,} of the items, and so the scale of {whose}"
    elif groups:
        yield f"the reference among {len(groups):,} groups is {groups[population.reference]!r}"
    if splits := design.responses.coding.splits:
        pairs = zip(design.responses.sources, spec.labels.items, strict=True)
        named = dict.fromkeys(source for source, item in pairs if item in splits)
        yield f"each group has its own {listing(named, noun='item')}"
    if spec.labels.covariates:
        yield f"the abilities depend on {listing(spec.labels.covariates, noun='covariate')}"


def _kind(design: Design) -> str:
    spec = design.spec
    if design.responses.predictors is not None:
        return "a logistic regression"
    kinds = {x.name.removesuffix(" items") for x in spec.families if x != CumulativeLogit()}
    other = " and ".join(sorted(kinds)).replace(Guessing.name, "3PL")
    if spec.labels.terms:
        effects = "crossed random effects" if spec.map.random.any() else "a random effect"
        kind = other or ("graded" if spec.ordinal else "logistic")
        return f"a {kind} regression" + f" with {effects}" * bool(spec.n_factors)
    family = other or ("graded response" if spec.ordinal else "logistic item response")
    plain = not (other or spec.ordinal)
    if design.n_factors > 1:
        banked = spec.population.reference is None and spec.population.full_covariance
        relation = "correlated" if spec.population.correlated or banked else "uncorrelated"
        return f"a {family} model with {design.n_factors} {relation} factors"
    equal = len(set(spec.map.fixed_slopes.flat)) == 1 or not spec.given.any()
    if spec.map.common_slope or (equal and not spec.map.free.any()):
        slope = "a common slope" if spec.map.common_slope else "fixed slopes"
        return f"a {'Rasch' if plain else family} model with {slope}"
    return f"a {'2PL' if plain else family} model"
