"""Models in the shapes that tutorials and blogs publish, on simulated data.

Each takes the numbers of persons and of items, and a generator. Priors that the step ignores are
wide, so that NUTS should agree on large data; benchmarks/own_models.py checks that.
"""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

SHAPES = {}


def shape(*compared, ability=None):
    """Register a model, with the variables that mean the same under NUTS."""

    def register(build):
        def make(n, j, seed=0):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Bambi's use of pandas
                with pm.Model() as model:
                    other = build(n, j, np.random.default_rng(seed))
                if other is not None:
                    other.build()
            return model if other is None else other

        make.compared, make.ability = compared, ability
        SHAPES[build.__name__] = make
        return make

    return register


def flips(rng, logits):
    return (rng.logistic(size=np.shape(logits)) < logits).astype(int)


def long_rasch(n, j, rng, sparse=False):
    """Return persons, items and responses. If `sparse`, a fifth of the persons are barely seen."""
    seen = np.ones((n, j), bool)
    if sparse:
        seen[: n // 5] = rng.random((n // 5, j)).argsort(axis=1) <= rng.integers(
            2, size=(n // 5, 1)
        )
    person, item = np.nonzero(seen)
    return person, item, flips(rng, rng.normal(1.2, 1.3, n)[person] - rng.normal(0, 0.8, j)[item])


def table(n, j, rng, abilities=None, guess=0.0, scale=1.0):
    abilities = rng.normal(size=n) if abilities is None else abilities
    logits = rng.lognormal(0.3, 0.2, j) * (abilities[:, None] - rng.normal(0.2, 0.7, j))
    return flips(rng, scale * logits) | (rng.random((n, j)) < guess)


def effect(name, size, mean=0.0):
    return pm.Deterministic(
        name, mean + pm.HalfNormal(f"{name}_sd", 5) * pm.Normal(f"{name}_z", shape=size)
    )


def players(n, j, rng):
    person, item, y = long_rasch(n, j, rng, sparse=True)
    theta, b = effect("theta", n, pm.Normal("mu", 0, 10)), effect("b", j)
    pm.Bernoulli("y", logit_p=theta[person] - b[item], observed=y)


@shape("mu", "theta_sd", "b_sd", "theta", "b")
def crossed(n, j, rng):
    players(n, j, rng)


@shape("mu", "theta_sd", "theta", "b", ability="theta")
def crossed_with_free_items(n, j, rng):
    players(n, j, rng)


@shape("mean", "ability_sd", "difficulty_sd", "ability", "difficulty")
def mean_on_the_difficulties(n, j, rng):
    student, question, y = long_rasch(n, j, rng)
    ability, difficulty = effect("ability", n), effect("difficulty", j, pm.Normal("mean", 0, 10))
    pm.Bernoulli("y", pm.math.sigmoid(ability[student] - difficulty[question]), observed=y)


@shape("mu", "s", "t", "u", "v")
def centred_and_crossed(n, j, rng):
    person, item, y = long_rasch(n, j, rng)
    u = pm.Normal("u", pm.Normal("mu", 0, 10), pm.Uniform("s", 0, 10), shape=n)
    v = pm.Normal("v", 0, pm.Uniform("t", 0, 10), shape=j)
    pm.Bernoulli("y", logit_p=u[person] + v[item], observed=y)


@shape("delta", "alpha", "beta")
def standard_normal_sides(n, j, rng):
    person, item, y = long_rasch(n, j, rng)
    alpha, beta = pm.Normal("alpha", shape=n), pm.Normal("beta", shape=j)
    pm.Bernoulli("y", logit_p=alpha[person] - beta[item] + pm.Normal("delta", 0.75, 1), observed=y)


@shape("sigma", "a", "b", "theta")
def scale_beside_free_slopes(n, j, rng):
    theta = pm.Normal("theta", 0, pm.HalfCauchy("sigma", 2), shape=(n, 1))
    a = pm.LogNormal("a", 0, 0.5, shape=j)
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), shape=j)
    pm.Bernoulli("y", logit_p=a * (theta - b), observed=table(n, j, rng))


@shape("a", "b", "theta")
def correlated_item_effects(n, j, rng):
    chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    both = pm.Normal("mu", 0, 3, shape=2) + pt.dot(chol, pm.Normal("z", shape=(2, j))).T
    a, b = pm.Deterministic("a", pt.exp(both[:, 0])), pm.Deterministic("b", both[:, 1])
    pm.Bernoulli("y", logit_p=a * (pm.Normal("theta", shape=(n, 1)) - b), observed=table(n, j, rng))


@shape("theta")
def more_items_than_persons(n, j, rng):
    y = table(25, 300, rng)
    y[:, :3], y[:, -2:] = 1, 0
    a, b = pm.LogNormal("a", 0, 1, shape=300), pm.Normal("b", 0, 3, shape=300)
    pm.Bernoulli("y", logit_p=a * (pm.Normal("theta", shape=(25, 1)) - b), observed=y)


def latent_regression(n, j, rng):
    x = np.c_[np.ones(n), rng.normal(20, 5, n), rng.integers(2, size=n)]
    y = flips(rng, (x @ [-1, 0.06, 0.4] + rng.normal(0, 1.3, n))[:, None] - np.linspace(-1, 1, j))
    return x @ pm.Normal("lam", 0, 10, shape=3), pm.HalfNormal("sigma", 5), y


@shape("lam", "sigma", "b", "theta")
def latent_regression_centred(n, j, rng):
    mean, sigma, y = latent_regression(n, j, rng)
    b, theta = pm.ZeroSumNormal("b", 5, shape=j), pm.Normal("theta", mean, sigma, shape=n)
    pm.Bernoulli("y", logit_p=theta[:, None] - b, observed=y)


@shape("lam", "sigma", "b", "theta")
def latent_regression_non_centred(n, j, rng):
    mean, sigma, y = latent_regression(n, j, rng)
    free = pm.Normal("free", 0, 5, shape=j - 1)
    b = pm.Deterministic("b", pt.concatenate([free, -free.sum(keepdims=True)]))
    theta = pm.Deterministic("theta", mean + sigma * pm.Normal("z", shape=n))
    pm.Bernoulli("y", logit_p=theta[:, None] - b, observed=y)


def groups(n, rng):
    group = np.arange(n) % 3
    pm.modelcontext(None).add_coord("country", ["Chile", "Japan", "Peru"])
    mu, sd = pm.Normal("mu", 0, 3, dims="country"), pm.HalfNormal("sd", 3, dims="country")
    return mu[group], sd[group], rng.normal(group / 2, 1 + group / 4)


@shape("mu", "sd", "b", "theta")
def rasch_groups(n, j, rng):
    mean, scale, abilities = groups(n, rng)
    y = flips(rng, abilities[:, None] - rng.normal(size=j))
    theta = pm.Deterministic("theta", mean + scale * pm.Normal("z", shape=n))
    pm.Bernoulli("y", logit_p=theta[:, None] - pm.Normal("b", 0, 2, shape=j), observed=y)


@shape("mu", "sd", "a", "b", "theta")
def two_pl_groups(n, j, rng):
    mean, scale, abilities = groups(n, rng)
    theta = pm.Normal("theta", mean, scale, shape=n)[:, None]
    a, b = pm.LogNormal("a", 0, 0.5, shape=j), pm.Normal("b", 0, 2, shape=j)
    pm.Bernoulli("y", logit_p=a * (theta - b), observed=table(n, j, rng, abilities))


def two_pl(n, j):
    a, b = pm.HalfNormal("a", 3, shape=j), pm.Normal("b", 0, 3, shape=j)
    return a * (pm.Normal("theta", shape=(n, 1)) - b)


@shape("a", "b", "theta")
def fixed_guessing(n, j, rng):
    p = 0.2 + 0.8 * pm.math.sigmoid(two_pl(n, j))
    pm.Bernoulli("y", p, observed=table(n, j, rng, guess=0.2, scale=1.4))


@shape("a", "b", "c", "theta")
def free_guessing(n, j, rng):
    c = pm.Beta("c", 1, 1, shape=j)
    p = c + (1 - c) * pm.math.sigmoid(two_pl(n, j))
    pm.Bernoulli("y", p, observed=table(n, j, rng, guess=0.2, scale=1.4))


@shape("alpha", "beta", "x")
def ideal_points(n, j, rng):
    votes = rng.normal(size=(n, j)) < rng.normal(size=(n, 1)) * rng.uniform(
        0.5, 1.5, j
    ) - rng.normal(0, 0.5, j)
    alpha, beta = pm.Normal("alpha", 0, 5, shape=j), pm.HalfNormal("beta", 5, shape=j)
    p = pm.math.invprobit(pm.Normal("x", shape=(n, 1)) * beta - alpha)
    pm.Bernoulli("y", p, observed=votes.astype(int))


@shape("a", "steps", "theta")
def partial_credit(n, j, rng):
    true = np.cumsum(rng.normal(size=(n, 1, 1)) - rng.normal([0, -0.5, 0, 0.5], 0.3, (j, 4)), -1)
    y = np.argmax(true + rng.gumbel(size=true.shape), axis=-1)
    a, steps = pm.HalfNormal("a", 3, shape=(j, 1)), pm.Normal("steps", 0, 3, shape=(j, 3))
    sums = pt.cumsum(a * (pm.Normal("theta", shape=(n, 1, 1)) - steps), axis=-1)
    p = pm.math.softmax(pt.concatenate([pt.zeros((n, j, 1)), sums], axis=-1), axis=-1)
    pm.Categorical("y", p, observed=y)


def bambi_model(formula, n, j, rng, family="bernoulli"):
    import bambi

    person, item = np.nonzero(np.ones((n, j)))
    frame = pd.DataFrame({"id": person, "item": [f"q{k}" for k in item]})
    frame["a"], frame["b"] = rng.normal(3, 1, n * j), rng.choice(["low", "high"], n * j)
    latent = rng.normal(0, 1.2, n)[person] + rng.logistic(size=n * j)
    latent += rng.normal(0.5, 0.8, j)[item] * ("item" in formula)
    latent += (0.5 * frame["a"] - 1.5 - 0.7 * (frame["b"] == "low")) * (" a " in formula)
    frame["y"] = (latent > 0).astype(int)
    if family == "cumulative":
        frame["y"] = pd.Categorical(np.digitize(latent, [-1, 0.3, 1.5]), ordered=True)
        ordered = pm.distributions.transforms.ordered
        wide = bambi.Prior("Normal", mu=[-2, 0, 2], sigma=10, transform=ordered)
        return bambi.Model(formula, frame, family=family, priors={"threshold": wide})
    return bambi.Model(formula, frame, family=family)


@shape("Intercept", "1|id_sigma", "1|item_sigma", "1|id", "1|item")
def bambi_crossed(n, j, rng):
    return bambi_model("y ~ 1 + (1|item) + (1|id)", n, j, rng)


@shape("Intercept", "a", "b", "1|id_sigma", "1|id")
def bambi_covariates(n, j, rng):
    return bambi_model("y ~ a + b + (1|id)", n, j, rng)


@shape("threshold", "1|id_sigma", "1|item_sigma", "1|id", "1|item")
def bambi_cumulative(n, j, rng):
    return bambi_model("y ~ 1 + (1|item) + (1|id)", n, j, rng, "cumulative")


@shape("threshold", "b", "1|id_sigma", "1|id")
def bambi_cumulative_repeated(n, j, rng):
    return bambi_model("y ~ b + (1|id)", n, j, rng, "cumulative")


@shape("threshold", "a", "b")
def bambi_ordinal_regression(n, j, rng):
    return bambi_model("y ~ a + b", n, 1, rng, "cumulative")


@shape("beta")
def probit_regression(n, j, rng):
    x = np.c_[np.ones(n), rng.normal(size=(n, 2))]
    y = (rng.normal(size=n) < x @ [0.3, 0.8, -0.4]).astype(int)
    pm.Bernoulli("y", pm.math.invprobit(x @ pm.Normal("beta", 0, 5, shape=3)), observed=y)


@shape("mu", "sd", "slope", "a")
def varying_intercepts(n, j, rng):
    group, x = rng.integers(n // 10, size=n * j // 2), rng.normal(size=n * j // 2)
    y = flips(rng, rng.normal(-0.5, 1, n // 10)[group] + 0.8 * x)
    a = pm.Normal("a", pm.Normal("mu", 0, 5), pm.Exponential("sd", 0.2), shape=n // 10)
    pm.Bernoulli("y", logit_p=a[group] + pm.Normal("slope", 0, 5) * x, observed=y)


@shape("a", "b")
def two_indexed_effects(n, j, rng):
    actor, treatment = rng.integers([[7], [4]], size=(2, n * j))
    y = flips(rng, rng.normal(0.5, 1, 7)[actor] + rng.normal(0, 0.4, 4)[treatment])
    a, b = pm.Normal("a", 0, 1.5, shape=7), pm.Normal("b", 0, 0.5, shape=4)
    pm.Binomial("y", 1, pm.math.invlogit(a[actor] + b[treatment]), observed=y)
