"""Polytopes of every kind of item and tie, around made-up draws."""

from functools import cache

import numpy as np
import pytest
from helpers.designs import design_from_table
from scipy import optimize, special

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import METRICS, metric_values
from pymc_fiducial.geometry.conservative import conservative_limits
from pymc_fiducial.geometry.half_spaces import draw_inequalities
from pymc_fiducial.geometry.item_planes import item_planes
from pymc_fiducial.geometry.open_sets import open_limits
from pymc_fiducial.geometry.set_inverse import draw_set_inverse
from pymc_fiducial.model.families import (
    CumulativeLogit,
    CumulativeProbit,
    Guessing,
    Nominal,
    PartialCredit,
    RatingScale,
)
from pymc_fiducial.model.probabilities import category_probabilities

N, DRAWS = 60, 12
RNG = np.random.default_rng(0)
ABILITIES = RNG.normal(size=(N, 2))
TABLE = 1.0 * np.digitize(ABILITIES[:, :1] + RNG.logistic(size=(N, 4)), [-1, 0, 1])
TABLE[:4], TABLE[-1, 1] = np.c_[:4], np.nan
SKIPPED, SHORT = TABLE.copy(), TABLE.copy()
SKIPPED[SKIPPED[:, 0] == 1, 0], SHORT[:, 3] = 2, SHORT[:, 3] > 1
DESIGNS = {
    "probit": design_from_table(SHORT, family=CumulativeProbit()),
    "partial credit": design_from_table(SKIPPED, family=PartialCredit()),
    "nominal": design_from_table(SKIPPED, family=Nominal()),
    "nominal factors": design_from_table(TABLE.clip(0, 2), np.ones((4, 2)), family=Nominal()),
    "rasch": design_from_table(TABLE > 1, common_slope=True),
    "masters": design_from_table(SKIPPED, family=PartialCredit(), common_slope=True),
    "rating scale": design_from_table(SKIPPED, family=RatingScale(), common_slope=True),
    "rated and rasch": design_from_table(
        SHORT, family=[RatingScale()] * 3 + [CumulativeLogit()], common_slope=True
    ),
    "mixed": design_from_table(
        SHORT,
        family=[Nominal(), PartialCredit(), PartialCredit(), Guessing()],
        common_slope=[False, True, True, False],
    ),
    "groups": design_from_table(
        TABLE, family=PartialCredit(), group=np.arange(N) % 2, covariates=ABILITIES[:, 1]
    ),
}


def made_up(design):
    design, rng = design.estimable, np.random.default_rng(1)
    spec = design.spec
    draws = spec.unpack(1 + 0.1 * rng.normal(size=(1, DRAWS, spec.size)))
    falling = spec.items_with("descending")[:, None] * np.arange(spec.thresholds.shape[1])
    abilities = np.tile(ABILITIES[:, : spec.n_factors], (1, DRAWS, 1, 1))
    draws = draws._replace(intercepts=draws.intercepts - 0.5 - falling, abilities=abilities)
    return Fit(design, draws, "fiducial", False, 20.0)


@cache
def fit_of(name):
    return made_up(DESIGNS[name])


@pytest.mark.parametrize("name", DESIGNS)
def test_every_vertex_reproduces_the_responses(name):
    fit = fit_of(name)
    labels, values = metric_values(fit.design.spec, fit.draws, "slope-intercept")
    for item in range(3):
        found = draw_set_inverse(fit, item, 0, item, 0)
        rows = [labels.index(label) for label in found.parameters]
        assert rows == sorted(rows)
        np.testing.assert_allclose(found.point, values[0, item, rows])
        assert (found.vertices == found.point).all(axis=1).sum() == 1
        slack = found.vertices @ found.normals.T - found.offsets
        assert slack.min() > -1e-7
        assert (slack.min(axis=0)[found.facets] < 1e-7).all()
        if not fit.design.spec.families[item].descending:  # a margin is the log odds to the rival
            draw = fit.draws.apply(lambda x, item=item: x[0, item])
            logs = np.log(category_probabilities(fit.design.spec, draw, draw.abilities) + 1e-300)
            persons, responses = found.persons.astype(int), fit.design.responses
            chosen = responses.table(responses.category).toarray()[persons, item]
            odds = logs[persons, item, chosen] - logs[persons, item, found.rivals.astype(int)]
            np.testing.assert_allclose(found.normals @ found.point, odds, atol=1e-9)


@pytest.mark.parametrize("name", ["rasch", "masters", "rating scale", "rated and rasch"])
def test_items_that_share_parameters_get_shadows_of_one_polytope(name):
    fit, rng = fit_of(name), np.random.default_rng(0)
    draws, layouts = fit.draws.apply(lambda values: values[0, :3]), item_planes(fit.design)
    sets, size = list(draw_inequalities(fit, draws, layouts, range(4), rng)), fit.design.spec.size
    axes = [np.eye(size)[x.numbers] for x in layouts]
    for draw in range(3):
        normals = np.vstack(
            [sets[x.item].normals[draw, : len(x.cell)] @ axes[x.item] for x in layouts]
        )
        offsets = np.concatenate([sets[x.item].offsets[draw, : len(x.cell)] for x in layouts])
        assert np.linalg.matrix_rank(normals[offsets == 0]) == np.sum(offsets == 0) == size
        for planes, own in zip(sets, axes, strict=True):
            goals = rng.normal(size=(3, len(own)))
            best = [
                optimize.linprog(c @ own, -normals, -offsets, bounds=(None, None)) for c in goals
            ]
            found = np.min(planes.corners()[draw] @ goals.T, axis=0)
            assert found == pytest.approx([result.fun for result in best], abs=1e-5)


@pytest.mark.parametrize("name", DESIGNS)
def test_conservative_limits_enclose_the_ordinary_ones_or_are_missing(name):
    fit = fit_of(name)
    for metric in [x for x in METRICS if x != "logits" or fit.design.spec.map.common_slope]:
        labels, values = metric_values(fit.design.spec, fit.draws, metric)
        low, high = np.quantile(values, [0.1, 0.9], axis=(0, 1))
        lower, upper = conservative_limits(fit, metric, 0.8, 0, progressbar=False)
        missing = ("group", "coefficient", "guessing")
        missing = [x.startswith(missing) or (name == "mixed" and "[3" in x) for x in labels]
        assert np.isnan(lower).tolist() == np.isnan(upper).tolist() == missing
        holds = (lower <= low + 1e-9) & (upper >= high - 1e-9) & (upper - lower > high - low)
        assert (holds | missing).all()


def test_what_is_no_polytope_is_refused_by_name():
    message = "items with guessing, such as 3, whose sets are not polytopes"
    with pytest.raises(ValueError, match=message):
        draw_set_inverse(fit_of("mixed"), 3, 0, 0, 0)
    families = [CumulativeLogit()] * 3 + [Guessing()]
    tied = made_up(design_from_table(TABLE > 1, family=families, common_slope=True))
    with pytest.raises(ValueError, match=message):
        conservative_limits(tied, "slope-intercept", 0.9)
    known = np.c_[[0.5, np.nan, np.nan, np.nan]]
    bank = design_from_table(
        TABLE > 1, np.isnan(known), fixed=np.ones((4, 1)), fixed_intercepts=known
    )
    assert draw_set_inverse(made_up(bank), 1, 0, 0, 0).parameters == ("intercept[1]", "slope[1]")
    with pytest.raises(ValueError, match="fixed items, such as 0"):
        draw_set_inverse(made_up(bank), 0, 0, 0, 0)


def constant_fit(family, category, top=3):
    """Item 0 is constant. Its slope is fixed at zero, so its limits are a proportion's."""
    table = TABLE.clip(0, top)
    table[:, 0] = category
    return made_up(design_from_table(table, np.c_[:4] > 0, family=family))


@pytest.mark.parametrize(
    ("family", "category", "sides"),
    [
        (CumulativeProbit(), 2, [1, 1, -1]),
        (PartialCredit(), 2, [0, 1, -1]),
        (Nominal(), 2, [0, 1, 0]),
        (Nominal(), 0, [-1, -1, -1]),
        (Guessing(), 0, [-1]),
        (Guessing(), 1, [0]),
    ],
)
def test_a_constant_item_bounds_the_logits_that_its_response_enters(family, category, sides):
    limits = open_limits(constant_fit(family, category, len(sides)), "slope-intercept", 0.9)
    cdf = special.ndtr if isinstance(family, CumulativeProbit) else special.expit
    error = 4.5 * np.sqrt(0.05 * 0.95 / 2000)
    found = [ends for label, ends in limits.items() if label.startswith("intercept")]
    for (lower, upper), side in zip(found, sides, strict=True):
        for limit, bounded in [(lower, side > 0), (-upper, side < 0)]:
            assert cdf(limit) ** N == pytest.approx(0.05 * bounded, abs=error * bounded)
    if family.guessed:
        lower, upper = limits["guessing[0]"]
        assert lower == 0
        assert (1 - upper) ** N == pytest.approx(0.05 * (category == 0), abs=error)


@pytest.mark.parametrize("family", [PartialCredit(), Nominal()])
def test_a_constant_items_set_has_no_end(family):
    table = TABLE.clip(0, 2)
    table[:, 0] = 1
    fit = made_up(design_from_table(table, family=family))
    found = draw_set_inverse(fit, 0, 0, 0, 0)
    assert not found.bounded
    assert (found.vertices @ found.normals.T - found.offsets).min() > -1e-7
    assert np.abs(found.offsets).max() < 25  # the differences of Gumbel variates
    slopes = [ends for x, ends in open_limits(fit, "difficulty", 0.9).items() if "slope" in x]
    assert np.isinf(slopes).all()
    assert len(slopes) == 1 + family.nominal


@pytest.mark.parametrize("category", [0, 3])
def test_a_constant_rating_keeps_the_shared_steps(category):
    table = TABLE.copy()
    table[:, 0] = category
    fit = made_up(design_from_table(table, family=RatingScale(), common_slope=True))
    same = fit.draws.apply(lambda values: values[:, :1])
    fit, side = Fit(fit.design, same, "fiducial", False, 20.0), int(category == 0)
    limits = open_limits(fit, "slope-intercept", 0.9)
    intercepts = np.array([limits[f"intercept[0, {k}]"] for k in (1, 2, 3)])
    assert np.isinf(intercepts[:, 1 - side]).all()
    assert np.diff(intercepts[:, side]) == pytest.approx(np.diff(same.intercepts[0, 0, 0]))
    assert (1 - 2 * side) * intercepts[-1 + side, side] > 2
    location = open_limits(fit, "logits", 0.9)["difficulty[0]"]
    assert location == pytest.approx(-intercepts.mean(axis=0)[::-1])
