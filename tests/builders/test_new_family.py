"""A family that the package has never seen needs only what the contributors' guide lists."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy import special

import pymc_fiducial as pf
from pymc_fiducial.builders import assembly
from pymc_fiducial.data import saved_families
from pymc_fiducial.model.families import FAMILIES, KINDS, ItemFamily, Kind

INTERCEPTS, SLOPES = np.array([1.0, -0.5]), np.array([0.8, 1.0, 1.2, 1.4, 1.6])


class Sequential(ItemFamily):
    """Logit ``k`` is that of passing step ``k``, for those who reach it."""

    name = "sequential items"

    def probabilities(self, logits):
        one = np.ones_like(logits[:1])
        reached = np.concatenate([one, special.expit(logits).cumprod(axis=0)])
        return reached * np.concatenate([special.expit(-logits), one])

    def gradients(self, logits):
        shape, axes = (len(logits) + 1, len(logits)), (..., *[None] * (logits.ndim - 1))
        return np.tri(*shape, -1)[axes] - np.tri(*shape)[axes] * special.expit(logits)


def likelihood(family, logits, guessing, offset):
    one = pt.ones_like(logits[..., :1])
    reached = pt.concatenate([one, pt.cumprod(pt.sigmoid(logits), axis=-1)], axis=-1)
    return reached * pt.concatenate([pt.sigmoid(-logits), one], axis=-1)


@pytest.fixture
def responses(monkeypatch):
    monkeypatch.setitem(KINDS, "sequential", Kind(Sequential(), "ordinal"))
    for module in (assembly, saved_families):
        monkeypatch.setattr(module, "FAMILIES", (*FAMILIES, Sequential()))
    rng = np.random.default_rng(0)
    logits = INTERCEPTS + SLOPES[:, None] * rng.normal(size=(1000, 1, 1))
    return pd.DataFrame((logits > rng.logistic(size=logits.shape)).cumprod(axis=-1).sum(axis=-1))


def test_its_definition_and_likelihood_give_estimates_and_simulation(responses, monkeypatch):
    monkeypatch.setattr(assembly, "probabilities", likelihood)
    fit = pf.fit_ml(pf.item_model(responses, "sequential"))
    table = fit.summary(prob=1 - 1e-5)
    truth = {f"slope[{j}]": slope for j, slope in enumerate(SLOPES)}
    truth |= {f"intercept[{j}, {k + 1}]": INTERCEPTS[k] for j, k in np.ndindex(5, 2)}
    assert pd.Series(truth)[table.index].between(table["lower"], table["upper"]).all()
    simulated = pf.simulate(fit, 1000, random_seed=0)
    np.testing.assert_allclose(simulated.mean(), responses.mean(), atol=5 * np.sqrt(2 / 1000))


def test_a_missing_or_wrong_likelihood_is_refused(responses, monkeypatch):
    with pytest.raises(NotImplementedError, match="no PyMC likelihood for sequential items"):
        pf.item_model(responses, "sequential")
    monkeypatch.setattr(assembly, "probabilities", lambda x, y, *z: likelihood(x, -y, *z))
    with pytest.raises(ValueError, match="likelihood differs"):
        pf.fit_ml(pf.item_model(responses, "sequential"))
