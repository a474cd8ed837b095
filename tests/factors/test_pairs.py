"""Tables of item pairs, against dense ones, and the steps that must not hold dense ones."""

import tracemalloc

import numpy as np
import pytest
from helpers.constructed_fits import as_table, true_model
from helpers.designs import design_from_table
from scipy import special

from pymc_fiducial.factors import copies, evidence, pairs
from pymc_fiducial.factors.pairs import Pairs, leading_axes
from pymc_fiducial.factors.reference import reference_loadings, standard_scores
from pymc_fiducial.fits.metrics import row_layout
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import RatingScale
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.shared_parameters import check_ties


@pytest.mark.parametrize("missing", [0.3, 0.95])
def test_products_skip_missing_responses_and_constant_items(missing):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((400, 9)) < missing, np.nan, rng.integers(3, size=(400, 9)))
    table[:, 0] *= 0
    responses = design_from_table(table).responses
    scores = np.nan_to_num((table - np.nanmean(table, 0)) / np.nanstd(table, 0).clip(1e-9))
    found, answered, apart = Pairs(responses), 1.0 * ~np.isnan(table), 1 - np.eye(9)
    products = found.matrix(found.products(standard_scores(responses))).toarray()
    np.testing.assert_allclose(products, scores.T @ scores * apart, atol=1e-9)
    together = found.matrix(np.array([found.together, -found.together])).toarray()
    np.testing.assert_array_equal(
        together, np.kron([[1, 0], [0, -1]], answered.T @ answered * apart)
    )


@pytest.mark.parametrize("size", [1, 2, 7, 150])
def test_leading_axes_are_those_of_the_dense_tables(size):
    rng = np.random.default_rng(size)
    tables, support = np.triu(rng.normal(size=(4, size, size)), 1), rng.random((4, size)) < 0.8
    tables[0], support[:, 0] = 0, True
    tables += tables.mT
    values, vectors = leading_axes(lambda x: np.matvec(tables, x), support)
    kept = tables * support[:, None] * support[..., None]
    np.testing.assert_allclose(values, np.linalg.eigvalsh(kept)[:, -1], atol=1e-8)
    np.testing.assert_allclose(np.matvec(kept, vectors), values[:, None] * vectors, atol=1e-6)


def test_long_records_are_cut_and_keep_their_loadings_and_copies(monkeypatch):
    table = as_table(true_model(400).draw(90, np.random.default_rng(0))).to_numpy(copy=True)
    table[:, 0], table[:, 1], table[:, 399] = np.arange(90) % 2, 1 - table[:, 1], np.arange(90) % 2
    design = design_from_table(table).estimable
    whole = reference_loadings(design)[:, 0]
    for module in (pairs, copies):
        monkeypatch.setattr(module, "MOST_PAIRS", 1000)
    assert Pairs(design.responses).together.sum() < 4.5 * len(design.responses)
    cut = reference_loadings(design)[:, 0]
    assert np.corrcoef(whole, cut)[0, 1] > 0.7
    assert 0.5 < cut.mean() / whole.mean() < 1.5
    last = design.n_items - 1
    assert copies.copied_items(design) == {0: (last, False), last: (0, False)}


def test_many_items_need_no_table_of_items_by_items():
    rng, (n_persons, n_items, length) = np.random.default_rng(0), (24_000, 4000, 5)
    person = np.repeat(np.arange(n_persons), length)
    item = (
        rng.integers(n_items // length, size=len(person)) * length + np.arange(len(person)) % length
    )
    slopes, free = rng.choice([-1.5, 1.5], (n_items, 1)), np.ones((n_items, 1), bool)
    chances = special.expit(slopes[item, 0] * rng.normal(size=n_persons)[person])
    cells = person, item, rng.binomial(2, chances)
    responses = Responses(*cells, range(n_persons), tuple(range(n_items)), (0, 1, 2))
    tracemalloc.start()
    try:
        design = Design.of(responses, free, (0,), family=RatingScale())
        spec, vector = design.spec, rng.normal(size=design.spec.size)
        check_ties(design)
        np.testing.assert_allclose(spec.pack(spec.unpack(vector)), vector, atol=1e-10)
        loadings = reference_loadings(design, mend=False)
        assert not copies.copied_items(design)
        assert (row_layout(spec, "slope-intercept")[0].item[::2] == np.arange(n_items)).all()
        draws = Parameters(np.zeros((n_items, 2)), slopes, np.eye(1), np.empty(0))
        draws = draws.apply(lambda x: np.tile(x, (1, 20, *[1] * x.ndim)))
        draws.slopes[:] += rng.normal(size=draws.slopes.shape)
        assert not evidence.unsupported_factors(design, draws)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n_items**2  # one such table
    assert abs(np.corrcoef(loadings[:, 0], slopes[:, 0])[0, 1]) > 0.8
    assert 0.3 < np.abs(loadings).mean() < 0.9
