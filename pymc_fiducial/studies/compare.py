"""Fiducial, Bayesian and Wald intervals for one model, side by side."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_max_slope, check_prob
from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.metrics import check_metric
from pymc_fiducial.fits.origin import sampler_stats
from pymc_fiducial.graph.reader import check_one_population, read_model
from pymc_fiducial.ml.fit_ml import MLFit
from pymc_fiducial.ml.maximize import check_feasible, maximize
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.progress import hushed
from pymc_fiducial.step.run_checks import NUTS_OPTIONS, STEP_OPTIONS, checked_model
from pymc_fiducial.step.sample import sample
from pymc_fiducial.studies.methods import METHODS, WALD, checked_methods
from pymc_fiducial.tables.summary import summarize
from pymc_fiducial.workers import worker_context

_COLUMNS = ["estimate", "lower", "upper", "note"]


def compare(
    model: pm.Model | None = None,
    *,
    fiducial: xr.DataTree | None = None,
    bayesian: xr.DataTree | None = None,
    ml: MLFit | None = None,
    methods: str | Iterable[str] = METHODS,
    metric: str = "slope-intercept",
    prob: float = 0.95,
    max_slope: float = 20.0,
    ability: str | None = None,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Tabulate fiducial, Bayesian and Wald intervals, with the factors turned the same way in all.

    Parameters
    ----------
    model : pymc.Model, optional
        Any model that `FiducialStep` reads. By default, that of the enclosing ``with`` block.
    fiducial, bayesian : DataTree, optional
        Unrotated fits of the same responses and model. Those not given are sampled here: the
        Bayesian one by NUTS under the model's priors, with nutpie if it is installed.
    ml : MLFit, optional
        The result of `fit_ml`, likewise.
    methods : list of str
        Any of ``"fiducial"``, ``"bayesian"``, ``"wald-hessian"`` and ``"wald-cross-product"``.
    metric, prob
        As in `summary`.
    max_slope, ability
        As in `FiducialStep` and `fit_ml`.
    **sample_kwargs
        Passed to both samplers, such as ``draws``, ``random_seed`` or ``progressbar``. Options of
        one alone, such as ``sweeps`` or ``target_accept``, go to that one.

    Returns
    -------
    DataFrame
        The rows of `summary`. Under each method's name are the columns ``estimate`` (the median
        of draws), ``lower``, ``upper`` and ``note``. If the model is too large for
        maximum likelihood, a warning says so and the Wald columns are left out.
    """
    model, methods = checked_model(model), checked_methods(methods)
    check_metric(metric)
    check_prob(prob)
    check_max_slope(max_slope)
    reading = read_model(model, ability=ability)
    design = reading.design.estimable
    if fiducial is None and bayesian is None and ml is None:
        check_one_population(model, design)
    given = {"fiducial": fiducial, "bayesian": bayesian}
    fits = {
        kind: _given_fit(kind, read_fit(idata, model, ability=ability), design)
        for kind, idata in given.items()
        if idata is not None
    }
    if ml is not None:
        if not isinstance(ml, MLFit):
            raise TypeError(f"`ml` must be the result of fit_ml, not {type(ml).__name__}.")
        _check_same("ml", ml.design, design)

    tables = {}
    if set(WALD) & set(methods) and (ml is not None or _within_reach(design.spec, methods)):
        ml = ml or MLFit(design, maximize(design, max_slope))
        tables = {m: ml.summary(WALD[m], metric=metric, prob=prob) for m in methods if m in WALD}
    if "fiducial" in methods and fiducial is None:
        options = _without(sample_kwargs, *NUTS_OPTIONS, "nuts_sampler")
        fiducial = sample(model, max_slope=max_slope, ability=ability, **options)
        fits["fiducial"] = read_fit(fiducial, model, ability=ability)
    if "bayesian" in methods and bayesian is None:
        variables = [*model.free_RVs, *model.deterministics]
        names = [v.name for v in variables if v.name not in reading.ability_names]
        options = {"var_names": names, "compute_convergence_checks": False}
        options |= {"mp_ctx": worker_context()} | _without(sample_kwargs, *STEP_OPTIONS)
        with hushed(options):
            bayesian = pm.sample(model=model, **options)
        fits["bayesian"] = read_fit(bayesian, model, ability=ability)
    for kind, fit in fits.items():
        tables[kind] = summarize(fit, metric, prob).rename(columns={"median": "estimate"})
    if bayesian is not None:
        _note_divergences(tables["bayesian"], bayesian)
    shown = {method: tables[method][_COLUMNS] for method in methods if method in tables}
    table = pd.concat(shown, axis=1, names=["method", None])
    table.attrs = {"prob": prob}
    return table


def _without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _within_reach(spec: ModelSpec, methods: tuple[str, ...]) -> bool:
    """Tell whether maximum likelihood serves the design; refuse if nothing else was asked for."""
    try:
        check_feasible(spec)
    except ValueError as refusal:
        if set(methods) <= set(WALD):
            raise
        warnings.warn(f"The table has no Wald intervals. {refusal}", UserWarning, stacklevel=3)
        return False
    return True


def _given_fit(kind: str, fit: Fit, design: Design) -> Fit:
    """Return the fit, unless it cannot stand beside the model's others."""
    if fit.kind != kind:
        raise ValueError(f"The fit given as {kind}= belongs in {fit.kind}=.")
    if fit.rotation is not None:
        raise ValueError(f"The fit given as {kind}= is rotated. Pass it as it came from sampling.")
    _check_same(kind, fit.design, design)
    return fit


def _check_same(name: str, fitted: Design, design: Design) -> None:
    """Refuse a fit of other responses or of another model. Priors may differ."""
    for what, agrees in _agreements(fitted.whole, design.whole):
        if not agrees:
            raise ValueError(f"The fit given as {name}= is not of this model: its {what} differ.")


def _agreements(fitted: Design, design: Design) -> Iterator[tuple[str, bool]]:
    """Compare two designs part by part, in whatever order they list persons and items."""
    own, spec = fitted.spec, design.spec
    first, second = (np.array(list(map(str, x.labels.items))) for x in (own, spec))
    yield "items", sorted(first) == sorted(second)
    order = np.argsort(first)[np.argsort(np.argsort(second))]
    yield "predictors", own.labels.predictors == spec.labels.predictors
    yield "responses", np.array_equal(fitted.responses.counts[order], design.responses.counts)
    yield "groups", _group_names(own) == _group_names(spec)
    yield "covariates", _names(own.labels.covariates) == _names(spec.labels.covariates)
    prints = _fingerprints(fitted, np.argsort(order)), _fingerprints(design, np.arange(len(order)))
    for what in prints[0]:
        first, second = (np.sort(sums[what]) for sums in prints)
        yield what, first.shape == second.shape and np.allclose(first, second)
    yield "families", [own.families[j] for j in order] == list(spec.families)
    for kind, what in enumerate(["intercepts", "slopes", "guessing parameters", "slopes"]):
        yield what, np.array_equal(own.map.ties[kind][order], spec.map.ties[kind])
        yield what, np.array_equal(own.map.leading[kind][order] < 0, spec.map.leading[kind] < 0)
        values = own.map.fixed[kind][order], spec.map.fixed[kind]
        yield f"fixed {what}", np.allclose(*values, equal_nan=True)
    yield "correlations", own.population.correlated == spec.population.correlated


def _names(labels: Iterable[Any]) -> list[str]:
    return sorted(map(str, labels))


def _group_names(spec: ModelSpec) -> tuple[list[str], list[str]]:
    """Return the names of all groups, and of those with a free mean and scale."""
    groups = spec.labels.groups
    return _names(groups), _names(compress(groups, spec.population.free_groups))


def _fingerprints(design: Design, numbers: Ints) -> dict[str, Floats]:
    """Sum up each person's responses, given a number for each item: alone, and with their law."""
    responses, labels, rng = design.responses, design.spec.labels, np.random.default_rng(0)

    def by_name(names: tuple[Any, ...]) -> Floats:
        return rng.random(len(names))[np.argsort(np.argsort(list(map(str, names))))]

    weights = rng.random(responses.counts.shape)[numbers]
    sums = np.bincount(responses.person, weights.take(responses.codes), design.n_persons)
    if responses.predictors is not None:
        sums += np.abs(responses.predictors).sum(axis=1)
    prints = {"responses": sums}
    if labels.groups:
        prints["groups"] = sums + by_name(labels.groups)[responses.groups]
    if responses.covariates is not None:
        prints["covariates"] = sums + np.arcsinh(responses.covariates) @ by_name(labels.covariates)
    return {what: values[responses.answered > 0] for what, values in prints.items()}


def _note_divergences(table: pd.DataFrame, idata: xr.DataTree) -> None:
    stats = sampler_stats(idata)
    count = int(stats["diverging"].sum()) if "diverging" in stats else 0
    if count:
        text = f"{count} divergent transition{'s' * (count > 1)}"
        table["note"] = [f"{note}; {text}" if note else text for note in table["note"]]
