"""True values and limits of reliability, scores and curves, for a coverage study."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, positions
from pymc_fiducial.model.design import Design
from pymc_fiducial.scoring.curves import TEST_KINDS, fit_curves, main_factors
from pymc_fiducial.scoring.posteriors import draw_abilities
from pymc_fiducial.scoring.reliability import fit_reliability, like_sample, reliabilities
from pymc_fiducial.scoring.score import fit_scores
from pymc_fiducial.studies.trial import Labelled, Trial
from pymc_fiducial.studies.truth import TrueModel

_POPULATION, _POPULATIONS = 2**13, 16
_SCORED = 30
_ABILITIES = np.linspace(-4, 4, 17)
_POINTWISE = slice(2, -2, 2)


def true_reliability(truth: TrueModel, missing: float) -> Labelled:
    """Return each factor's reliability in each group."""
    design = truth.draw(_POPULATION, np.random.default_rng(0), missing)
    population = like_sample(replace(design, spec=truth.design.spec), _POPULATION)
    copies = truth.parameters.apply(lambda values: np.repeat(values[None], _POPULATIONS, axis=0))
    return _reliability_labels(truth), reliabilities(population, copies).mean(axis=0)


def reliability_limits(trial: Trial) -> Labelled:
    """Return the limits of `reliability`."""
    return _reliability_labels(trial.truth), fit_reliability(trial.fit, trial.prob).T[1:]


def score_errors(truth: TrueModel, missing: float) -> Labelled:
    """Return a zero for each of the first persons."""
    labels = _by_factor("score_error", truth, range(1, _SCORED + 1))
    return labels, np.zeros(len(labels))


def score_limits(trial: Trial) -> Labelled:
    """Return the limits of `score` for the sample's first persons, less their abilities."""
    design, known = trial.fit.design, _true_fit(trial.truth, trial.fit.design)
    first = design.responses.select(np.arange(min(_SCORED, design.n_persons)))
    limits = fit_scores(trial.fit, replace(design, responses=first), trial.prob)[..., 2:]
    # Given their responses, the persons' true abilities follow the true model's posterior.
    persons, parameters = replace(known.design, responses=first), item_draws(known, 1)
    errors = limits - draw_abilities(persons, parameters, 1, trial.rng, progressbar=False).mT
    labels = _by_factor("score_error", trial.truth, range(1, len(errors) + 1))
    return labels, errors.reshape(-1, 2).T


def curve_errors(kind: str, truth: TrueModel, missing: float) -> Labelled:
    """Return a zero for each curve at whole abilities from -3 to 3, and for each whole curve."""
    if not truth.design.spec.population.is_standard:
        raise ValueError(
            f"A study of curves does not cover groups, covariates or item banks. Leave {kind!r} "
            "out of `metric`."
        )
    known = _true_fit(truth, truth.design)
    labels = _curve_labels(kind, _curves(kind, known, known, 0.5)[0])
    return labels, np.zeros(len(labels))


def curve_limits(kind: str, trial: Trial) -> Labelled:
    """Return pointwise limits, and simultaneous ones where they fare worst, less the curves."""
    known = _true_fit(trial.truth, trial.fit.design)
    names, true = _curves(kind, known, known, trial.prob)
    errors = _curves(kind, trial.fit, known, trial.prob)[1] - true[0]
    outside = np.maximum(errors[3], -errors[4]) / (errors[4] - errors[3] + 1e-12)
    worst = errors[3:, np.arange(len(names)), outside.argmax(axis=1)]
    return _curve_labels(kind, names), np.hstack([errors[1:3, :, _POINTWISE].reshape(2, -1), worst])


def _true_fit(truth: TrueModel, design: Design) -> Fit:
    """Return a fit whose one draw is the truth, for the items of `design`."""
    spec = truth.design.spec
    items = positions(design.spec.labels.items, spec.labels.items, "item")
    draws = truth.parameters.select(items).apply(lambda values: values[None, None])
    return Fit(replace(design, spec=spec.select(items)), draws, "bayesian", False, None)


def _curves(kind: str, fit: Fit, known: Fit, prob: float) -> tuple[list[str], Floats]:
    """Return names and (band, curve, ability) values. Items run along their true main factor."""
    spec = known.design.spec
    main, names, values = main_factors(spec, item_draws(known, 1)), [], []
    ends = [f", {k}" for k in spec.labels.categories] if kind == "category" else [""]
    for number, factor in enumerate(spec.labels.factors):
        if chosen := np.flatnonzero((main == number) | (kind in TEST_KINDS)).tolist():
            found = fit_curves(fit, kind, chosen, factor, _ABILITIES, prob, progressbar=False)
            values.append(found.to_dataarray().values.reshape(len(found), -1, len(_ABILITIES)))
            subjects = [factor] if kind in TEST_KINDS else [spec.labels.items[j] for j in chosen]
            names += [f"{subject}{end}" for subject in subjects for end in ends]
    return names, np.concatenate(values, axis=1)


def _curve_labels(kind: str, names: list[str]) -> list[str]:
    stem = kind.replace("-", "_")
    points = [f"{stem}_error[{name}, {z:g}]" for name in names for z in _ABILITIES[_POINTWISE]]
    return points + [f"{stem}_band_error[{name}]" for name in names]


def _reliability_labels(truth: TrueModel) -> list[str]:
    return _by_factor("reliability", truth, truth.design.spec.labels.groups)


def _by_factor(stem: str, truth: TrueModel, owners: Iterable[Hashable]) -> list[str]:
    starts = [f"{owner}, " for owner in owners] or [""]
    factors = truth.design.spec.labels.factors
    return [f"{stem}[{start}{factor}]" for start in starts for factor in factors]
