"""Item response models as different people write them, each with the design that it states.

Variable names are often misleading on purpose: the reader must not go by them.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from helpers.designs import design_from_table
from pymc_fiducial.model.parameters import Bounds

N, J = 150, 6
ITEMS = [f"q{j}" for j in (3, 1, 6, 2, 5, 4)]
COORDS = {"student": [f"s{i}" for i in range(N)], "question": ITEMS, "trait": ["verbal", "math"]}
SIMPLE = np.repeat(np.eye(2, dtype=bool), 3, axis=0)
TRIANGLE = np.tri(J, 2, dtype=bool)
BIFACTOR = np.column_stack([np.ones(J, bool), SIMPLE])
POSITIVE = (0.0, np.inf)

_rng = np.random.default_rng(11)
_latent = 1.1 * _rng.normal(size=(N, 1)) + 0.8 * _rng.normal(size=(N, 2)) @ SIMPLE.T
_latent += np.linspace(-1, 1, J) + _rng.logistic(size=(N, J))
_missing = _rng.random((N, J)) < 0.15
Y = (_latent > 0).astype(int)
GRADES = np.digitize(_latent, [-1.5, 0.0, 1.5])
Y_MISSING, GRADES_MISSING = (np.where(_missing, np.nan, table) for table in (Y, GRADES))
RAGGED = np.minimum(GRADES, [1, 2, 3, 3, 2, 3])
PERSON, ITEM = _rng.permutation(np.argwhere(~_missing)).T
ORDERED = {"transform": transforms.ordered, "initval": np.tile([-1.0, 0.0, 1.0], (J, 1))}


@dataclass
class Form:
    build: object
    table: np.ndarray
    structure: dict = field(default_factory=dict)
    bounds: dict = field(default_factory=dict)
    ability: str | None = None
    formula: str | None = None

    def model(self):
        if self.formula:
            return bambi_model(self.formula).backend.model
        with warnings.catch_warnings(), pm.Model(coords=COORDS) as model:
            warnings.simplefilter("ignore")  # PyMC warns twice when it imputes
            self.build()
        return model

    def design(self):
        plain = design_from_table(self.table, **self.structure)
        masks = {"slopes": plain.spec.map.free}
        bounds = {
            name: np.where(
                masks.get(name, plain.spec.thresholds)[..., None], limits, [-np.inf, np.inf]
            )
            for name, limits in self.bounds.items()
        }
        return design_from_table(self.table, **self.structure, bounds=Bounds(**bounds))


FORMS = {}


def form(table=Y, ability=None, slopes=None, intercepts=None, difficulties=None, **structure):
    limits = {"slopes": slopes, "intercepts": intercepts, "difficulties": difficulties}
    bounds = {name: x for name, x in limits.items() if x is not None}

    def register(build):
        FORMS[build.__name__] = Form(build, table, structure, bounds, ability)
        return build

    return register


def two_pl_logits():
    theta = pm.Normal("theta", shape=(N, 1))
    return pm.Normal("d", 0, 3, shape=J) + pm.Normal("a", 1, 1, shape=J) * theta


def fixed(slope):
    return {"free": np.zeros((J, 1), bool), "fixed": np.full((J, 1), slope)}


# One factor


@form()
def slope_and_intercept():
    pm.Bernoulli("y", logit_p=two_pl_logits(), observed=Y)


@form(slopes=POSITIVE)
def textbook():
    theta = pm.Normal("theta", dims="student")
    a = pm.LogNormal("a", 0, 0.5, dims="question")
    b = pm.Normal("b", 0, 2, dims="question")
    p = pm.Deterministic("p", pm.math.sigmoid(a * (theta[:, None] - b)))
    pm.Bernoulli("y", p, observed=Y, dims=("student", "question"))


@form(slopes=POSITIVE)
def items_by_persons_with_swapped_names():
    slope = pm.Normal("slope", shape=(1, N))
    ability = pm.HalfNormal("ability", 2, shape=(J, 1))
    theta = pm.StudentT("theta", nu=3, shape=(J, 1))
    pm.Bernoulli("y", pm.math.invlogit(pt.dot(ability, slope) - theta), observed=Y.T)


@form(Y_MISSING, slopes=POSITIVE)
def long_with_log_slopes():
    person, item = pm.Data("person", PERSON), pm.Data("item", ITEM)
    theta = pm.Normal("theta", dims="student")
    log_a = pm.Normal("log_a", dims="question")
    b = pm.Cauchy("b", 0, 1, dims="question")
    eta = pt.exp(log_a[item]) * theta[person] - pt.exp(log_a)[item] * b[item]
    pm.Bernoulli("y", logit_p=eta, observed=pm.Data("answer", Y[PERSON, ITEM].astype(float)))


@form(Y_MISSING)
def table_then_mask():
    seen = ~np.isnan(Y_MISSING)
    pm.Bernoulli("y", pm.math.sigmoid(two_pl_logits())[seen], observed=Y[seen])


@form(Y_MISSING)
def indicator_matrices():
    items, persons = np.eye(J)[ITEM], np.eye(N)[PERSON]
    eta = (items @ pm.Flat("a", shape=J)) * pt.dot(persons, pm.Normal("z", shape=N))
    pm.Bernoulli("y", logit_p=eta + items @ pm.Flat("d", shape=J), observed=Y[PERSON, ITEM])


@form(Y_MISSING)
def imputed():
    pm.Bernoulli("y", logit_p=two_pl_logits(), observed=Y_MISSING, dims=("student", "question"))


@form(slopes=(0.0, 1.702 * 4), difficulties=(-5.0, 5.0))
def normal_metric_with_uniform_priors():
    a, b = pm.Uniform("a", 0, 4, shape=J), pm.Uniform("b", -5, 5, shape=J)
    theta = pm.Normal("theta", shape=N)[:, None]
    pm.Bernoulli("y", 1 / (1 + pt.exp(-1.702 * a * (theta - b))), observed=Y)


@form(slopes=(0.2, np.inf), intercepts=(-np.inf, 4.0))
def truncated_priors():
    a = pm.TruncatedNormal("a", 1, 1, lower=0.2, shape=J)
    c = pm.Truncated("c", pm.Laplace.dist(0, 2), lower=-4, shape=J)
    pm.Bernoulli("y", logit_p=pt.outer(pm.Normal("theta", shape=N), a) - c, observed=Y)


@form()
def odds():
    pm.Bernoulli("y", pt.exp(eta := two_pl_logits()) / (1 + pt.exp(eta + 0)), observed=Y)


@form()
def hyperbolic_tangent():
    pm.Bernoulli("y", 0.5 + 0.5 * pt.tanh(two_pl_logits() / 2), observed=Y)


@form()
def softplus_with_guards():
    p = pt.exp(-pt.softplus(-pt.clip(two_pl_logits(), -30, 30)))
    pm.Bernoulli("y", pt.clip(p, 1e-9, 1 - 1e-9), observed=Y)


@form()
def two_branches():
    odds = pt.exp(eta := two_pl_logits())
    pm.Bernoulli("y", pt.where(eta > 0, 1 / (1 + np.e**-eta), odds / (1 + odds)), observed=Y)


@form()
def softmax_of_two():
    eta = two_pl_logits()
    pm.Categorical("y", logit_p=pt.stack([pt.zeros_like(eta), eta], axis=-1), observed=Y)


@form()
def probability_of_failure():
    pm.Binomial("y", 1, 1 - pm.math.sigmoid(-two_pl_logits()), observed=Y)


@form(slopes=POSITIVE)
def iq_scale():
    iq = pm.Normal("iq", 100, 15, shape=(N, 1))
    spread, b = pm.Gamma("spread", 4, 0.3, shape=J), pm.Normal("b", 100, 30, shape=J)
    pm.Bernoulli("y", logit_p=(iq - b) / spread, observed=Y)


@form(slopes=POSITIVE)
def one_matrix_of_item_parameters():
    both = pm.MvNormal("both", np.zeros(2), np.eye(2), shape=(J, 2))
    theta = pm.Normal("theta", shape=N)
    eta = pt.softplus(both[:, 0]) * (theta.reshape((-1, 1)) - both[:, 1])
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form(slopes=POSITIVE)
def loop_over_items():
    theta = pm.Normal("theta", shape=N)
    for j, name in enumerate(ITEMS):
        eta = pm.HalfFlat(f"a_{name}") * (theta - pm.Normal(f"b_{name}"))
        pm.Bernoulli(name, logit_p=eta, observed=Y[:, j])


@form(slopes=POSITIVE)
def support_without_a_transform():
    a = pm.Exponential("a", 1, shape=J, default_transform=None)
    eta = a * pm.Normal("theta", shape=(N, 1)) + pm.Normal("d", shape=J)
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form()
def mean_and_zero_sum_deviations():
    b = pm.Normal("mean", 0, 3) + pm.ZeroSumNormal("deviation", dims="question")
    eta = pm.Normal("a", shape=J) * (pm.Normal("theta", shape=(N, 1)) - b)
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form(slopes=POSITIVE)
def centred_hierarchy():
    a = pm.LogNormal("a", pm.Normal("mu_a"), pm.HalfNormal("sigma_a"), dims="question")
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), dims="question")
    pm.Bernoulli("y", logit_p=a * (pm.Normal("theta", shape=(N, 1)) - b), observed=Y)


@form(slopes=POSITIVE)
def centred_correlated_items():
    chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    both = pm.MvNormal("both", pm.Normal("mu", shape=2), chol=chol, shape=(J, 2))
    eta = pt.exp(both[:, 0]) * (pm.Normal("theta", shape=(N, 1)) - both[:, 1])
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form(slopes=POSITIVE)
def marker_item_and_learned_scale():
    theta = pm.Normal("theta", 0, pm.HalfNormal("scale"), shape=(N, 1))
    a = pt.concatenate([[1.0], pm.HalfNormal("a", shape=J - 1)])
    pm.Bernoulli("y", logit_p=a * theta + pm.Normal("d", shape=J), observed=Y)


# Rasch models


@form(**fixed(1.0))
def rasch():
    eta = pm.Normal("theta", shape=(N, 1)) - pm.Normal("b", 0, 3, dims="question")
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form(**fixed(1.0))
def rasch_as_a_ratio():
    skill = pt.exp(pm.Normal("theta", shape=(N, 1)))
    pm.Bernoulli("y", skill / (skill + pt.exp(pm.Normal("b", 0, 3, shape=J))), observed=Y)


@form(ability="u", **fixed(1.702))
def rasch_with_equal_priors():
    eta = pm.Normal("v", shape=(J, 1)) + pm.Normal("u", shape=N)
    pm.Bernoulli("y", logit_p=1.702 * eta, observed=Y.T)


@form(**fixed(1.0))
def rasch_with_random_items():
    b = pm.Normal("b", pm.Normal("mu"), pm.Exponential("sigma", 1), shape=J)
    pm.Bernoulli("y", logit_p=pm.Normal("theta", shape=(N, 1)) - b, observed=Y)


@form(Y_MISSING, slopes=POSITIVE, common_slope=True)
def learned_scale():
    theta = pm.Normal("theta", 0, pm.HalfNormal("sigma", 2), shape=N)
    eta = theta[PERSON] - pm.Normal("b", 0, 3, shape=J)[ITEM]
    pm.Bernoulli("y", logit_p=eta, observed=Y[PERSON, ITEM])


@form(slopes=POSITIVE, common_slope=True)
def learned_precision_and_mean():
    theta = pm.Normal("theta", pm.Normal("mu"), tau=pm.Gamma("tau", 2, 2), shape=(N, 1))
    pm.Bernoulli("y", logit_p=theta - pm.ZeroSumNormal("b", shape=J), observed=Y)


@form(common_slope=True)
def one_parameter_logistic():
    eta = pm.Normal("a") * (pm.Normal("theta", shape=(N, 1)) - pm.Normal("b", 0, 2, shape=J))
    pm.Bernoulli("y", logit_p=eta, observed=Y)


def bambi_model(formula):
    import bambi

    frame = pd.DataFrame({"y": Y[PERSON, ITEM], "person": PERSON, "item": [f"i{j}" for j in ITEM]})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Bambi's use of pandas
        model = bambi.Model(formula, frame, family="bernoulli")
        model.build()
    return model


def bambi_form(formula, ability=None):
    return Form(None, Y_MISSING, {"common_slope": True}, {"slopes": POSITIVE}, ability, formula)


FORMS["bambi_rasch"] = bambi_form("y ~ 0 + item + (1|person)")
FORMS["bambi_contrasts"] = bambi_form("y ~ item + (1|person)")


# Several factors


def respond(theta, loadings):
    pm.Bernoulli("y", logit_p=theta @ loadings.T + pm.Normal("d", dims="question"), observed=Y)


@form(free=BIFACTOR)
def masked_loadings():
    respond(pm.Normal("theta", shape=(N, 3)), pm.Normal("raw", shape=(J, 3)) * BIFACTOR)


@form(free=BIFACTOR, slopes=POSITIVE)
def separate_general_and_specific():
    general, specific = pm.Normal("general", shape=N), pm.Normal("specific", shape=(2, N))
    eta = pm.HalfNormal("g", shape=(J, 1)) * general + pm.Normal("d", shape=(J, 1))
    eta += pm.HalfNormal("s", shape=(J, 1)) * specific[SIMPLE.argmax(axis=1)]
    pm.Bernoulli("y", logit_p=eta.T, observed=Y)


@form(free=np.tri(J, 2, -1, dtype=bool), fixed=np.eye(J, 2))
def unit_diagonal():
    rows, columns = np.nonzero(np.tri(J, 2, -1))
    loadings = pt.eye(J, 2)[rows, columns].set(pm.Normal("below", shape=len(rows)))
    respond(pm.Normal("theta", dims=("student", "trait")), loadings)


@form(free=TRIANGLE)
def einsum_and_triangle():
    theta, loadings = pm.Normal("theta", shape=(N, 2)), pt.tril(pm.Normal("w", shape=(J, 2)))
    eta = pt.einsum("pf,if->pi", theta, loadings) + pm.Normal("d", shape=J)
    pm.Bernoulli("y", logit_p=eta, observed=Y)


@form(free=SIMPLE, lkj_eta=2.0)
def lkj_correlation():
    chol = pm.LKJCorr("chol", n=2, eta=2)
    theta = pm.MvNormal("theta", np.zeros(2), chol=chol, dims=("student", "trait"))
    respond(theta, pt.where(SIMPLE, pm.Normal("a", shape=(J, 1)), 0))


@form(free=SIMPLE, lkj_eta=1.0, slopes=POSITIVE)
def non_centred_correlation():
    z = pm.Normal("z", shape=(2, N))
    theta = pm.Deterministic("theta", pt.dot(pm.LKJCorr("chol", n=2, eta=1), z).T)
    respond(theta, pm.LogNormal("a", shape=(J, 1)) * SIMPLE)


@form(free=SIMPLE, lkj_eta=3.0)
def correlation_of_a_covariance():
    _, corr, _ = pm.LKJCholeskyCov("chol", n=2, eta=3, sd_dist=pm.Exponential.dist(1))
    respond(pm.MvNormal("theta", 0, corr, shape=(N, 2)), pm.Normal("a", shape=(J, 1)) * SIMPLE)


# Graded responses


@form(GRADES, slopes=POSITIVE)
def ordered_logistic():
    cutpoints = pm.Normal("cutpoints", 0, 3, shape=(J, 3), **ORDERED)
    eta = pm.LogNormal("a", dims="question") * pm.Normal("theta", shape=(N, 1))
    pm.OrderedLogistic("y", eta, cutpoints, observed=GRADES)


@form(GRADES_MISSING, slopes=POSITIVE)
def samejima_long():
    a, b = pm.Normal("a", 1, 1, shape=J), pm.Normal("b", 0, 3, shape=(J, 3), **ORDERED)
    eta = a[ITEM] * pm.Normal("theta", shape=N)[PERSON]
    pm.OrderedLogistic("y", eta, (a[:, None] * b)[ITEM], observed=GRADES[PERSON, ITEM])


@form(GRADES_MISSING)
def cumulative_gaps_imputed():
    steps = [pm.Normal("first", shape=(J, 1)), pm.HalfNormal("gaps", shape=(J, 2))]
    eta = pm.Normal("a", shape=J) * pm.Normal("theta", shape=(N, 1))
    pm.OrderedLogistic("y", eta, pt.concatenate(steps, 1).cumsum(1), observed=GRADES_MISSING)


@form(GRADES, slopes=POSITIVE)
def graded_by_hand():
    a, b = pm.HalfNormal("a", shape=(J, 1)), pm.Normal("b", shape=(J, 3), **ORDERED)
    above = pm.math.sigmoid(a * (pm.Normal("theta", shape=(N, 1, 1)) - b))
    p = [1 - above[..., :1], above[..., :-1] - above[..., 1:], above[..., -1:]]
    pm.Categorical("y", pt.concatenate(p, axis=-1), observed=GRADES)


@form(RAGGED)
def one_likelihood_an_item():
    theta, a = pm.Normal("theta", shape=N), pm.Normal("a", shape=J)
    pm.Bernoulli(ITEMS[0], logit_p=a[0] * theta + pm.Normal("d"), observed=RAGGED[:, 0])
    for j in range(1, J):
        start = np.arange(RAGGED[:, j].max())
        cutpoints = pm.Normal(f"c{j}", start, 3, transform=transforms.ordered)
        pm.OrderedLogistic(ITEMS[j], a[j] * theta, cutpoints, observed=RAGGED[:, j])
