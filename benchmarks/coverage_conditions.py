"""The conditions of the coverage study, by section of docs/coverage.md.

Each condition is a dictionary of arguments for `coverage_study`, and perhaps a `sampler` that
stands in for NUTS.
"""

from dataclasses import replace
from typing import Any

import designs
import numpy as np
import pandas as pd
import pymc as pm
from coverage_marginal import MarginalHmc

from pymc_fiducial.model.design import Design
from pymc_fiducial.studies.rotations import ROTATIONS
from pymc_fiducial.studies.truth import TrueModel

type Section = dict[str, dict[str, Any]]

MEANS, SCALES = {"B": 0.5, "C": -0.8}, {"B": 1.25, "C": 0.8}


def section(rows: dict[str, tuple[Any, ...]], **shared: Any) -> Section:
    """Name the arguments in rows of a truth, persons, data sets, and perhaps further ones."""
    names = "truth", "n_persons", "n_datasets"
    return {
        name: shared | dict(zip(names, row[:3], strict=True)) | dict(*row[3:])
        for name, row in rows.items()
    }


def items() -> Section:
    """Binary and graded items in one population."""
    informative = {"slope": pm.LogNormal.dist(0, 0.5), "intercept": pm.Normal.dist(0, 2)}
    weak, strong = {"methods": "bayesian"}, {"methods": "bayesian", "priors": informative}
    rows = {
        "100x9, hard": (designs.hard(9), 100, 700),
        "100x9, hard, weak prior": (designs.hard(9), 100, 200, weak),
        "100x9, hard, informative prior": (designs.hard(9), 100, 200, strong),
        "500x9, hard": (designs.hard(9), 500, 200),
        "100x9, graded": (rare_extremes(), 100, 100),
    }
    metrics = "slope-intercept", "difficulty", "loadings"
    return section(rows, metric=metrics, draws=1000, random_seed=2016)


def groups() -> Section:
    """Groups, covariates and banks. Each truth has as many persons as its samples."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=200)
    covariates = pd.DataFrame(
        {"score": score, "female": rng.random(200) < 0.5, "income": rng.lognormal(0.3 * score, 0.6)}
    )
    regression = {"covariates": covariates, "coefficient": {"score": 0.5, "female": -0.4}}
    eight, ten, bank = designs.ordinary(8), designs.ordinary(10), [f"item{j + 1}" for j in range(6)]
    forms = TwoForms(
        *designs.ordinary(25).parameters[:2], by=np.repeat(["A", "B"], 250), group_mean={"B": 1}
    )
    rows = {
        "100+25 x 8": (among(eight, **grouped(100, 25)), 125, 400),
        "100+25 x 10, bank of 6": (among(ten, **grouped(100, 25), fixed=bank), 125, 400),
        "250+250 x 25, two forms": (forms, 500, 300),
        "200 x 10, covariates": (among(ten, **regression), 200, 400),
        "100+100 x 10, covariates": (among(ten, **grouped(100, 100), **regression), 200, 600),
    }
    return section(rows, methods=("fiducial", "wald-hessian"), draws=600, random_seed=2016)


def guessing() -> Section:
    """The 3PL, with and without a prior."""
    prior = {"methods": "bayesian", "sampler": MarginalHmc}
    rows = {
        "500x15": (guessed(), 500, 60),
        "500x15, Beta(5, 17)": (guessed(), 500, 100, prior),
        "2000x15": (guessed(), 2000, 100, {"draws": 800}),
        "2000x15, Beta(5, 17)": (guessed(), 2000, 50, prior),
        "2000x15, nobody guesses": (guessed(0.0), 2000, 40),
    }
    methods, metrics = ("fiducial", "wald-hessian"), ("slope-intercept", "difficulty")
    return section(rows, methods=methods, metric=metrics, draws=500, random_seed=2016)


def families() -> Section:
    """Probit, partial credit, rating scale and nominal items."""
    rng = np.random.default_rng(0)
    binary, (steps, slopes) = designs.ordinary(8).parameters, designs.ordinary(6, 4).parameters[:2]
    probit = TrueModel(binary.intercepts / 1.7, binary.slopes / 1.7, link="probit")
    options = rng.permuted(np.tile([-0.7, 0.6, 1.5], (6, 1)), axis=1)
    nominal = TrueModel(rng.uniform(-0.5, 0.5, (6, 3)), category_slopes=options)
    credit, logits = {"family": "partial_credit"}, {"metric": "logits"}
    rows = {
        "100x8, probit": (probit, 100, 100),
        "100x6, partial credit": (TrueModel(steps, 0.7 * slopes, **credit), 100, 100),
        "60x6, Masters": (TrueModel(steps, 1.2, **credit), 60, 100, logits),
        "60x6, rating scale": (TrueModel(steps, 1.2, family="rating_scale"), 60, 100, logits),
        "200x6, nominal": (nominal, 200, 100),
    }
    return section(rows, methods=("fiducial", "wald-hessian"), draws=600, random_seed=2016)


def rotations() -> Section:
    """Exploratory models, under each criterion."""
    rows = {
        "150x10, correlation 0.6": (unrotated(two_factors(10, 0.6)), 150, 200),
        "500x10, correlation 0.6": (unrotated(two_factors(10, 0.6)), 500, 200),
        "300x16, correlation 0.3": (unrotated(two_factors(16, 0.3)), 300, 150),
        "150x10, correlation 0": (unrotated(two_factors(10, 0.0)), 150, 150),
        "50x20, correlation 0.3": (unrotated(two_factors(20, 0.3)), 50, 60),
    }
    metrics = *ROTATIONS, "loadings"
    return section(rows, methods="fiducial", metric=metrics, draws=400, random_seed=2027)


def factors() -> Section:
    """Bifactor indices and communalities, with weak and absent factors."""
    bifactor = designs.bifactor(12)
    rows = {
        "150x12, bifactor": (bifactor, 150, 100),
        "200x12, weak specific factors": (scaled(bifactor, [1, 0.4, 0.4, 0.4]), 200, 100),
        "200x12, no specific factors": (scaled(bifactor, [1, 0, 0, 0]), 200, 100),
        "60x24, bifactor": (designs.bifactor(24), 60, 40),
    }
    return section(rows, methods="fiducial", metric="loadings", draws=400, random_seed=2027)


def scores() -> Section:
    """Scores, reliability and curves."""
    sums = "reliability", "score", "test-information", "expected-score"
    curves = {"metric": (*sums, "item", "item-information")}
    categories = {"metric": (*curves["metric"], "category")}
    rows = {
        "40x20, slopes 0.8": (spread(0.8, 20), 40, 200, curves),
        "100x20, slopes 0.8": (spread(0.8, 20), 100, 200),
        "300x10, slopes 0.5": (spread(0.5, 10), 300, 150),
        "50x60, slopes 1.2": (spread(1.2, 60), 50, 80),
        "60x20, slopes 0.2": (spread(0.2, 20), 60, 50),
        "30x30, coin flips": (TrueModel(np.zeros(30), np.zeros(30)), 30, 50, curves),
        "50x10, ordinary": (designs.ordinary(10), 50, 100),
        "100x9, hard": (designs.hard(9), 100, 80, curves),
        "100x10, one steep item": (spread([0.7] * 4 + [3.0] + [0.7] * 5, 10), 100, 80),
        "60x20, mixed signs, 20% missing": (spread([1, -1], 20), 60, 150, {"missing": 0.2}),
        "30x20, Rasch, slope 0.5": (TrueModel(np.linspace(-1, 1, 20), 0.5), 30, 60),
        "100x8, graded": (designs.ordinary(8, 4), 100, 60, categories),
        "100x12, correlated": (designs.correlated(12, 2), 100, 30),
    }
    return section(rows, methods="fiducial", metric=sums, draws=400, random_seed=2027)


SECTIONS = {
    make.__name__: make for make in (items, groups, guessing, families, rotations, factors, scores)
}


class TwoForms(TrueModel):
    """Two groups, which share the first five items and take turns with the others."""

    def draw(self, n_persons: int, rng: np.random.Generator, missing: float = 0.0) -> Design:
        """Keep the responses to each group's form."""
        design = super().draw(n_persons, rng, missing)
        full = design.responses
        asked = (full.item < 5) | (full.item % 2 == full.groups[full.person])
        cells = {name: getattr(full, name)[asked] for name in ("person", "item", "category")}
        return replace(design, responses=replace(full, **cells))


def grouped(*sizes: int) -> dict[str, Any]:
    """Return the arguments for groups A, B and so on, of these sizes."""
    names = list("ABC")[: len(sizes)]
    return {
        "by": np.repeat(names, sizes),
        "group_mean": {name: MEANS[name] for name in names[1:]},
        "group_sd": {name: SCALES[name] for name in names[1:]},
    }


def among(truth: TrueModel, **persons: Any) -> TrueModel:
    """Give the items of one design to other persons."""
    return TrueModel(*truth.parameters[:2], **persons)


def guessed(share: float = 1.0) -> TrueModel:
    """Easy, middling and hard 3PL items, crossed with a `share` of five chances to guess."""
    difficulties, chances = np.repeat([-1.5, 0.0, 1.2], 5), np.tile(np.linspace(0.05, 0.35, 5), 3)
    slopes = np.resize([1.0, 1.5, 2.0], 15)
    return TrueModel(-slopes * difficulties, slopes, guessing=share * chances)


def rare_extremes() -> TrueModel:
    """Nine graded items with five categories. The rarest is chosen by about 1 person in 70."""
    slopes = np.repeat([0.8, 1.5, 2.5], 3)
    shifts = np.tile([-0.4, 0.0, 0.4], 3)
    thresholds = shifts[:, None] + np.array([-1.85, -0.6, 0.6, 1.85])
    return TrueModel(-thresholds * np.hypot(1.702, slopes)[:, None], slopes)


def spread(slopes: Any, n_items: int) -> TrueModel:
    """Items whose intercepts run from -1 to 1, with these slopes in turn."""
    return TrueModel(np.linspace(-1, 1, n_items), np.resize(slopes, n_items))


def two_factors(n_items: int, correlation: float) -> TrueModel:
    """Half of the items on each of two factors."""
    return designs.correlated(n_items, 2, correlation=correlation)


def unrotated(truth: TrueModel) -> TrueModel:
    """The same items in an exploratory model."""
    intercepts, slopes, correlation = truth.parameters[:3]
    return TrueModel(intercepts, slopes @ np.linalg.cholesky(correlation), free=True)


def scaled(truth: TrueModel, scales: Any) -> TrueModel:
    """The same uncorrelated model, with each factor's slopes multiplied."""
    intercepts, slopes = truth.parameters[:2]
    return TrueModel(intercepts, slopes * scales, free=truth.design.spec.map.free)
