"""Models that the method does not cover are refused, with the obstacle's name."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from helpers.model_forms import (
    GRADES,
    ITEM,
    ORDERED,
    PERSON,
    POSITIVE,
    RAGGED,
    SIMPLE,
    Form,
    J,
    N,
    Y,
    fixed,
    respond,
    two_pl_logits,
)
from helpers.readings import assert_same_design, assert_same_likelihood

import pymc_fiducial as pf
from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.families import CumulativeProbit, Guessing, PartialCredit
from pymc_fiducial.model.spec import Feature

sigmoid = pm.math.sigmoid
COVARIATE = np.linspace(-1, 1, N)[:, None]
GROUP = (np.arange(N) % 2)[:, None]


def theta(name="theta", **options):
    return pm.Normal(name, **({"shape": (N, 1)} | options))


def item(name, **options):
    return pm.Normal(name, **({"sigma": 2, "shape": J} | options))


def by_logit(eta, observed=Y):
    pm.Bernoulli("y", logit_p=eta, observed=observed)


def by_probability(p):
    pm.Bernoulli("y", p, observed=Y)


def with_ability(ability, a=None, d=None):
    by_logit((item("a") if a is None else a) * ability + (item("d") if d is None else d))


def with_cutpoints(cutpoints, observed=GRADES):
    pm.OrderedLogistic("y", item("a") * theta(), cutpoints, observed=observed)


def with_factors(abilities):
    respond(abilities, pm.Normal("a", shape=(J, 1)) * SIMPLE)


def changed(table, index, value):
    table = table.astype(type(value))
    table[index] = value
    return table


def covariance_root():
    return pm.LKJCholeskyCov("chol", n=2, eta=1, sd_dist=pm.Exponential.dist(1))[0]


def one_stray_cell():
    index = changed(np.tile(np.arange(N)[:, None], J), (77, 2), 5)
    z = theta(shape=N)
    by_logit(item("a") * (0.999 * z[:, None] + 0.001 * z[index]) + item("d"))


def slopes_by_threshold():
    above = sigmoid(item("a", shape=(J, 3)) * theta(shape=(N, 1, 1)) + item("d", shape=(J, 3)))
    p = [1 - above[..., :1], above[..., :-1] - above[..., 1:], above[..., -1:]]
    pm.Categorical("y", pt.concatenate(p, axis=-1), observed=GRADES)


def repeated_grades():
    person, question = np.append(PERSON, PERSON[0]), np.append(ITEM, ITEM[0])
    eta = item("a")[question] * theta(shape=N)[person]
    cutpoints = item("c", shape=(J, 3), **ORDERED)[question]
    pm.OrderedLogistic("y", eta, cutpoints, observed=GRADES[person, question])


REFUSED = {
    # Links
    "ratio of exponentials with an asymptote": (
        "logit_p=u - v",
        lambda: by_probability(0.1 + 0.9 * (x := pt.exp(theta())) / (x + pt.exp(item("b")))),
    ),
    "slightly bent ratio of exponentials": (
        "differs at random points|logit_p=u - v",
        lambda: by_probability((x := pt.exp(theta())) / (x + pt.exp(item("b")) + 1e-9 * x**2)),
    ),
    "log-log": ("not logistic", lambda: by_probability(1 - pt.exp(-pt.exp(two_pl_logits())))),
    "skewed link": ("not logistic", lambda: by_probability(sigmoid(two_pl_logits()) ** 1.001)),
    "clipped logit": ("`clip`", lambda: by_logit(pt.clip(two_pl_logits(), -9, 9))),
    "slipping": (
        "`d` outside.*slipping",
        lambda: by_probability(pm.Beta("d", 8, 2, shape=J) * sigmoid(theta() - item("b"))),
    ),
    "guessing with a probit link": (
        "not logistic or probit",
        lambda: by_probability(0.2 + 0.8 * pm.math.invprobit(two_pl_logits())),
    ),
    "nominal": (
        "pf.nominal",
        lambda: pm.Categorical(
            "y",
            logit_p=theta(shape=(N, 1, 1)) * item("a", shape=(J, 4)) + item("d", shape=(J, 4)),
            observed=GRADES,
        ),
    ),
    # Near misses
    "tied difficulties": (
        "solved for.*not linear",
        lambda: by_logit(item("a") * (theta() - item("b", shape=3)[np.arange(J) // 2])),
    ),
    "flat mean beside flat items": (
        "rank-deficient.*`mu`",
        lambda: by_logit(theta(mu=pm.Flat("mu")) - pm.Flat("b", shape=J)),
    ),
    "three random effects": (
        'at most two.*ability="u"',
        lambda: by_logit(
            sum(
                pm.Normal(name, 0, pm.HalfNormal(f"{name}_sd"), shape=int(index.max()) + 1)[index]
                for name, index in zip("uvw", (PERSON, ITEM, (PERSON + ITEM) % 4), strict=True)
            ),
            Y[PERSON, ITEM],
        ),
    ),
    "bent predictor": ("`theta`", lambda: by_logit((x := two_pl_logits()) + 1e-6 * x**2)),
    "bent far out": ("`theta`", lambda: with_ability(pt.minimum(theta(), 50))),
    "cubic ability": (
        "not linear in `theta`",
        lambda: with_ability((z := theta()) + 1e-9 * z * z * z),
    ),
    "squared ability": ("`theta`", lambda: with_ability((z := theta()) + 1e-9 * z**2)),
    "tanh of ability": ("tanh.*`theta`", lambda: with_ability(100 * pt.tanh(theta() / 100))),
    "exp of ability": ("`theta`.*function", lambda: with_ability(pt.exp(theta()))),
    "sign of ability": (
        "`theta`",
        lambda: by_logit(item("a") * (z := theta()) * pt.sign(z + 60) + item("d")),
    ),
    "slope by person": ("varies by person", lambda: with_ability(theta() * theta("care"))),
    "slope by cell": ("varies by person", lambda: with_ability(theta(), item("a", shape=(N, J)))),
    "one stray cell": ("`theta`|`y`", one_stray_cell),
    "folded slopes": ("`a`.*abs", lambda: with_ability(theta(), abs(item("a")))),
    "ordered items": (
        "support of `d`",
        lambda: with_ability(
            theta(), d=item("d", transform=ORDERED["transform"], initval=np.arange(J))
        ),
    ),
    "unreadable support": (
        "support of `a`",
        lambda: with_ability(
            theta(), pm.Censored("a", pm.Normal.dist(), lower=0, upper=None, shape=J)
        ),
    ),
    "wrong transform": (
        "transform of `a`",
        lambda: with_ability(
            theta(), pm.Beta("a", 2, 2, shape=J, default_transform=pm.distributions.transforms.log)
        ),
    ),
    # Abilities
    "heavy tails": (
        "`theta` are StudentT",
        lambda: with_ability(pm.StudentT("theta", 4, shape=(N, 1))),
    ),
    "joint estimation": ("`theta` are Flat", lambda: with_ability(pm.Flat("theta", shape=(N, 1)))),
    "heavy tails in a Rasch model": (
        "must be normal",
        lambda: by_logit(pm.StudentT("theta", 4, shape=(N, 1)) - item("b", sigma=1)),
    ),
    "centred abilities": ("centred", lambda: with_ability((z := theta()) - z.mean())),
    "two groups": ("`theta` differs between persons", lambda: with_ability(theta(sigma=1 + GROUP))),
    "fixed correlation": (
        "LKJCorr",
        lambda: with_factors(pm.MvNormal("theta", 0, [[1, 0.3], [0.3, 1]], shape=(N, 2))),
    ),
    "learned covariance": (
        "`chol`.*learned scales",
        lambda: with_factors(pm.MvNormal("theta", 0, chol=covariance_root(), shape=(N, 2))),
    ),
    "non-centred covariance": (
        "LKJCorr",
        lambda: with_factors(theta(shape=(N, 2)) @ covariance_root().T),
    ),
    "transposed root": (
        "LKJCorr",
        lambda: with_factors(theta(shape=(N, 2)) @ pm.LKJCorr("L", n=2, eta=1)),
    ),
    "root as covariance": (
        "LKJCorr",
        lambda: with_factors(pm.MvNormal("theta", 0, pm.LKJCorr("L", n=2, eta=1), shape=(N, 2))),
    ),
    # Further terms
    "potential": (
        "Potential `penalty`",
        lambda: (by_logit(x := two_pl_logits()), pm.Potential("penalty", x.sum())),
    ),
    "response times": (
        "`time` is LogNormal",
        lambda: (by_logit(x := two_pl_logits()), pm.LogNormal("time", x, observed=Y + 1.0)),
    ),
    "latent class": (
        "`kind`",
        lambda: with_ability(theta() + pm.Bernoulli("kind", 0.5, shape=(N, 1))),
    ),
    "labelled tensors": ("`x` come from pymc.dims", lambda: pmd.Normal("x", dims="student")),
    "standardized loadings": (
        "solved for `w`",
        lambda: with_ability(theta(), (w := pm.Beta("w", 1, 1, shape=J)) / pt.sqrt(1 - w**2)),
    ),
    "no data": ("no observed", two_pl_logits),
    # Data
    "code 2": ("value 2 at .4, 1.", lambda: by_logit(two_pl_logits(), changed(Y, (4, 1), 2))),
    "code -99": ("value -99", lambda: by_logit(two_pl_logits(), changed(Y, (4, 1), -99))),
    "half credit": (
        "value 0.5",
        lambda: by_logit(two_pl_logits(), pm.Data("x", changed(Y, (4, 1), 0.5))),
    ),
    "grades from 1": (
        "value 4",
        lambda: with_cutpoints(item("c", shape=(J, 3), **ORDERED), GRADES + 1),
    ),
    "too many successes": (
        "value 3",
        lambda: pm.Binomial("y", 2, logit_p=two_pl_logits(), observed=3 * Y),
    ),
    "unchosen category": (
        "item 0.*`2`, `3`",
        lambda: with_cutpoints(item("c", shape=(J, 3), **ORDERED), RAGGED),
    ),
    "slopes by threshold": ("differs between an item's thresholds", slopes_by_threshold),
    "repeated grades": ("several graded responses", repeated_grades),
}

#: Near relatives of the above that are covered, each with a feature that its design must have.
READ = {
    "guessing": (
        Guessing.name,
        lambda: by_probability(
            (c := pm.Beta("c", 2, 8, shape=J)) + (1 - c) * sigmoid(two_pl_logits())
        ),
    ),
    "guessing on the logit scale": (
        Guessing.name,
        lambda: by_probability((c := sigmoid(item("c"))) + (1 - c) * sigmoid(two_pl_logits())),
    ),
    "fixed guessing": (Guessing.name, lambda: by_probability(0.2 + 0.8 * sigmoid(two_pl_logits()))),
    "probit": (CumulativeProbit.name, lambda: by_probability(pm.math.invprobit(two_pl_logits()))),
    "ordered probit": (
        CumulativeProbit.name,
        lambda: pm.OrderedProbit(
            "y", item("a") * theta(), item("c", shape=(J, 3), **ORDERED), observed=GRADES
        ),
    ),
    "partial credit": (
        PartialCredit.name,
        lambda: pm.Categorical(
            "y",
            logit_p=(theta(shape=(N, 1, 1)) - item("b", shape=(J, 4))).cumsum(-1),
            observed=GRADES,
        ),
    ),
    "slope by covariate": (Feature.TIES, lambda: with_ability(theta() * (1 + 1e-7 * COVARIATE))),
    "slope by group": (Feature.TIES, lambda: with_ability(theta() * (1 + 1e-6 * GROUP))),
    "covariate": (Feature.TIES, lambda: by_logit(two_pl_logits() + pm.Normal("beta") * COVARIATE)),
    "tied slopes": (
        Feature.TIES,
        lambda: with_ability(theta(), item("a", shape=3)[np.arange(J) // 2]),
    ),
    "anchored intercept": (
        Feature.FIXED_INTERCEPTS,
        lambda: with_ability(theta(), d=pt.concatenate([[0.0], item("d", shape=J - 1)])),
    ),
    "zero-sum intercepts": (
        Feature.TIES,
        lambda: with_ability(theta(), d=pm.ZeroSumNormal("d", shape=J)),
    ),
    "latent regression": (
        Feature.COVARIATES,
        lambda: with_ability(theta(mu=pm.Normal("beta") * COVARIATE)),
    ),
    "rating scale": (
        Feature.TIES,
        lambda: with_cutpoints(
            item("b", shape=(J, 1))
            + item("steps", shape=3, transform=ORDERED["transform"], initval=np.arange(3))
        ),
    ),
}

POSITIVE_2PL = {"bounds": {"slopes": POSITIVE}}
HIERARCHICAL = {
    "non-centred": Form(
        lambda: by_logit(
            pt.exp(pm.Normal("mu_a") + pm.HalfNormal("sd_a") * item("z_a"))
            * (
                theta()
                - pm.Deterministic(
                    "b",
                    pm.Normal("mu_b") + pm.HalfCauchy("sd_b", pm.HalfNormal("top")) * item("z_b"),
                )
            )
        ),
        Y,
        **POSITIVE_2PL,
    ),
    "non-centred and correlated": Form(
        lambda: by_logit(
            pt.exp((x := item("mu", shape=2) + item("z", shape=(J, 2)) @ covariance_root().T)[:, 0])
            * theta()
            + x[:, 1]
        ),
        Y,
        **POSITIVE_2PL,
    ),
    "learned ability scale": Form(
        lambda: with_ability(theta(mu=pm.Normal("mu"), sigma=pm.HalfNormal("sd"))), Y
    ),
    "learned limit": Form(
        lambda: with_ability(theta(), pm.Uniform("a", 0, pm.HalfNormal("most"), shape=J)),
        Y,
        **POSITIVE_2PL,
    ),
    "non-centred Rasch": Form(
        lambda: by_logit(theta() - pm.Normal("mu") - pm.HalfNormal("sd") * item("z", sigma=1)),
        Y,
        fixed(1.0),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_is_refused_by_name(name):
    message, build = REFUSED[name]
    model = Form(build, Y).model()
    with pytest.raises(ValueError, match=message):
        read_model(model)


@pytest.mark.parametrize("name", READ)
def test_a_relative_is_read(name):
    feature, build = READ[name]
    reading = read_model(model := Form(build, Y).model())
    assert feature in reading.design.spec.features
    assert_same_likelihood(model, reading)


@pytest.mark.parametrize("name", HIERARCHICAL)
def test_hyperparameters_leave_the_design_as_it_is(name):
    form = HIERARCHICAL[name]
    model = form.model()
    before = list(model.named_vars)
    if name == "learned limit":
        with pytest.raises(ValueError, match=r"pf\.without_item_priors\(model\)"):
            read_model(model)
    else:
        assert_same_design((reading := read_model(model)).design, form.design())
        assert_same_likelihood(model, reading)
    flat = without_item_priors(model)
    assert_same_design((reading := read_model(flat)).design, form.design())
    assert_same_likelihood(flat, reading)
    assert list(model.named_vars) == before


def test_only_a_model_is_read():
    with pytest.raises(TypeError, match="PyMC or Bambi model, not object"):
        read_model(object())


def test_flat_priors_keep_the_deterministic_that_users_read():
    model = pf.without_item_priors(HIERARCHICAL["non-centred"].model())
    draws = pf.sample(model, draws=50, random_seed=1, quiet=True).posterior
    assert set(draws.data_vars) == {"z_a", "z_b", "b"}
    np.testing.assert_allclose(draws["b"], draws["z_b"])
