"""A user's own model with items that nobody answered, constant items and missing responses."""

import numpy as np
import pymc as pm
import pytest
from helpers.readings import assert_same_likelihood
from scipy import special

from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.stand_ins import with_stand_ins

N, J = 60, 6
TABLE = np.random.default_rng(0).integers(2, size=(N, J))


def written(reading, count, vector=1.0):
    design, rng = reading.design, np.random.default_rng(0)
    draws = design.estimable.spec.unpack(np.full((count, design.estimable.spec.size), vector))
    draws = draws._replace(abilities=np.zeros((count, N, 1)))
    return reading.write(with_stand_ins(design, draws, rng), rng)


@pytest.mark.parametrize("slopes", [pm.HalfNormal, lambda *x, **y: pm.math.exp(pm.Normal(*x, **y))])
def test_long_data_may_leave_an_item_out(slopes):
    person, item = np.nonzero(np.tile(np.arange(J) != 2, (N, 1)))
    with pm.Model(coords={"item": list("abcdef")}) as model:
        a, b = slopes("a", dims="item"), pm.Normal("b", dims="item")
        logits = a[item] * (pm.Normal("theta", shape=N)[person] - b[item])
        pm.Bernoulli("y", logit_p=logits, observed=TABLE[person, item])
    reading = read_model(model)
    assert "cannot bound item 'c' (no responses)" in reading.description
    assert_same_likelihood(model, reading)
    np.testing.assert_allclose(np.delete(written(reading, 3)["b"], 2, axis=1), -1)


def test_a_constant_item_does_not_drag_the_origin_away():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mean"), shape=(N, 1))
        observed = np.where(np.arange(J) == 0, 1, TABLE)
        pm.Bernoulli("y", logit_p=theta - pm.Normal("b", shape=J), observed=observed)
    values = written(read_model(model), 1000)
    assert (values["b"][:, 0] < -200).all()
    # As if all six intercepts were 1, the mean is normal with this centre and a variance of 1 / 7.
    assert values["mean"].mean() == pytest.approx(J / (J + 1), abs=0.1)


@pytest.mark.filterwarnings("ignore:Data in y contains missing", "ignore:invalid value")
def test_imputed_responses_can_be_guessed():
    with pm.Model() as model:
        logits = pm.Normal("a", shape=J) * pm.Normal("theta", shape=(N, 1)) + pm.Normal(
            "d", shape=J
        )
        observed = np.where(np.eye(N, J), np.nan, TABLE)
        pm.Bernoulli("y", 0.25 + 0.75 * pm.math.sigmoid(logits), observed=observed)
    drawn = written(read_model(model), 2000, -1.0)["y_unobserved"]
    chance = 0.25 + 0.75 * special.expit(-1)
    assert drawn.mean() == pytest.approx(chance, abs=2.5 / np.sqrt(drawn.size))
