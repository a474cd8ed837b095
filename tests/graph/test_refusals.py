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
    bambi_form,
    fixed,
    respond,
    two_pl_logits,
)
from helpers.readings import assert_same_design, assert_written_faithfully

import pymc_fiducial as pf
from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.graph.reader import read_model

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
    "guessing": (
        "`c` outside.*guessing",
        lambda: by_probability(
            (c := pm.Beta("c", 2, 8, shape=J)) + (1 - c) * sigmoid(two_pl_logits())
        ),
    ),
    "guessing on the logit scale": (
        "`c` outside.*guessing",
        lambda: by_probability((c := sigmoid(item("c"))) + (1 - c) * sigmoid(two_pl_logits())),
    ),
    "fixed guessing": ("guessing", lambda: by_probability(0.2 + 0.8 * sigmoid(two_pl_logits()))),
    "slight guessing": ("link", lambda: by_probability(1e-4 + 0.9999 * sigmoid(two_pl_logits()))),
    "ratio of exponentials with an asymptote": (
        "logit_p=u - v.*asymptotes",
        lambda: by_probability(0.1 + 0.9 * (x := pt.exp(theta())) / (x + pt.exp(item("b")))),
    ),
    "slightly bent ratio of exponentials": (
        "differs at random points|logit_p=u - v",
        lambda: by_probability((x := pt.exp(theta())) / (x + pt.exp(item("b")) + 1e-9 * x**2)),
    ),
    "probit": ("probit", lambda: by_probability(pm.math.invprobit(two_pl_logits()))),
    "ordered probit": (
        "probit",
        lambda: pm.OrderedProbit(
            "y", item("a") * theta(), item("c", shape=(J, 3), **ORDERED), observed=GRADES
        ),
    ),
    "log-log": ("not logistic", lambda: by_probability(1 - pt.exp(-pt.exp(two_pl_logits())))),
    "skewed link": ("not logistic", lambda: by_probability(sigmoid(two_pl_logits()) ** 1.001)),
    "clipped logit": ("`clip`", lambda: by_logit(pt.clip(two_pl_logits(), -9, 9))),
    "partial credit": (
        "partial credit",
        lambda: pm.Categorical(
            "y",
            logit_p=(theta(shape=(N, 1, 1)) - item("b", shape=(J, 4))).cumsum(-1),
            observed=GRADES,
        ),
    ),
    # Near misses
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
    "slope by covariate": (
        "vary by person",
        lambda: with_ability(theta() * (1 + 1e-7 * COVARIATE)),
    ),
    "slope by group": ("ties.*`d`|ties.*`a`", lambda: with_ability(theta() * (1 + 1e-6 * GROUP))),
    "one stray cell": ("`theta`|`y`", one_stray_cell),
    "covariate": ("covariates", lambda: by_logit(two_pl_logits() + pm.Normal("beta") * COVARIATE)),
    "tied slopes": (
        "ties.*`a`",
        lambda: with_ability(theta(), item("a", shape=3)[np.arange(J) // 2]),
    ),
    "anchored intercept": (
        "fixes an item's intercept",
        lambda: with_ability(theta(), d=pt.concatenate([[0.0], item("d", shape=J - 1)])),
    ),
    "zero-sum intercepts": (
        "sum constraints",
        lambda: with_ability(theta(), d=pm.ZeroSumNormal("d", shape=J)),
    ),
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
    "latent regression": (
        "`theta` differs between persons",
        lambda: with_ability(theta(mu=pm.Normal("beta") * COVARIATE)),
    ),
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
    "equal priors": ('ability="theta"', lambda: by_logit(theta() - item("b", sigma=1))),
    "more items than persons": ("ability=", lambda: by_logit(theta(sigma=3) - item("b", sigma=1))),
    # Further terms
    "potential": (
        "Potential `penalty`",
        lambda: (by_logit(x := two_pl_logits()), pm.Potential("penalty", x.sum())),
    ),
    "response times": (
        "`time` is LogNormal",
        lambda: (by_logit(x := two_pl_logits()), pm.LogNormal("time", x, observed=Y + 1.0)),
    ),
    "spare variable": ("`spare`", lambda: (by_logit(two_pl_logits()), pm.Normal("spare"))),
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
    "rating scale": (
        "ties.*`b`, `steps`",
        lambda: with_cutpoints(item("b", shape=(J, 1)) + item("steps", shape=3)),
    ),
    "slopes by threshold": ("differs between an item's thresholds", slopes_by_threshold),
    "repeated grades": ("several graded responses", repeated_grades),
}

POSITIVE_2PL = {"bounds": {"slopes": POSITIVE}}
NEEDS_FLAT_PRIORS = {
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
        ability="theta",
    ),
    "crossed effects": bambi_form("y ~ (1|item) + (1|person)", "1|person_offset"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_is_refused_by_name(name):
    message, build = REFUSED[name]
    model = Form(build, Y).model()
    with pytest.raises(ValueError, match=message):
        read_model(model)


@pytest.mark.parametrize("name", NEEDS_FLAT_PRIORS)
def test_the_fix_that_the_error_shows_works(name):
    form = NEEDS_FLAT_PRIORS[name]
    model = form.model()
    before = list(model.named_vars)
    with pytest.raises(ValueError, match=r"pf\.without_item_priors\(model\)"):
        read_model(model, ability=form.ability)
    flat = without_item_priors(model, ability=form.ability)
    reading = read_model(flat)
    assert_same_design(reading.design, form.design())
    assert_written_faithfully(flat, reading, form.design())
    assert list(model.named_vars) == before


def test_ability_decides_who_the_persons_are():
    model = Form(REFUSED["equal priors"][1], Y).model()
    assert read_model(model, ability="theta").design.n_persons == N
    assert read_model(model, ability="b").design.n_items == N
    with pytest.raises(ValueError, match=r"names `Theta`.*are `theta`, `b`"):
        read_model(model, ability="Theta")


def test_crossed_random_effects_are_interchangeable():
    with pytest.raises(ValueError, match=r'ability="1\|person_offset"'):
        read_model(NEEDS_FLAT_PRIORS["crossed effects"].model())


def test_a_bambi_model_is_not_taken_for_a_pymc_model():
    with pytest.raises(TypeError, match=r"model\.backend\.model"):
        read_model(object())


def test_flat_priors_keep_the_deterministic_that_users_read():
    model = pf.without_item_priors(NEEDS_FLAT_PRIORS["non-centred"].model())
    draws = pf.sample(model, draws=50, random_seed=1, quiet=True).posterior
    assert set(draws.data_vars) == {"z_a", "z_b", "b"}
    np.testing.assert_allclose(draws["b"], draws["z_b"])
