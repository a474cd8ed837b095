"""The values that stand for unbounded items in a posterior."""

import numpy as np
from helpers.designs import design_from_table
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.model.stand_ins import with_stand_ins

supports = st.tuples(st.sampled_from([-np.inf, -3.0, 0.0]), st.sampled_from([0.5, 8.0, np.inf]))


def stand_ins(category, **structure):
    """A design whose middle item is constant, and draws for it."""
    scale = np.arange(12) % 4
    design = design_from_table(np.c_[scale, np.full(12, category), scale], **structure)
    spec = design.estimable.spec
    draws = spec.unpack(np.tile(np.linspace(3, 1, spec.map.size), (50, 1)))
    filled = with_stand_ins(design, draws, np.random.default_rng(0))
    assert np.array_equal(spec.pack(filled.select([0, 2])), spec.pack(draws))
    assert (np.diff(filled.intercepts[:, 1]) < 0).all()
    return design.spec, filled


@given(st.integers(0, 3), st.booleans())
def test_they_reproduce_a_constant_response(category, common_slope):
    spec, draws = stand_ins(category, common_slope=common_slope)
    chances = category_probabilities(spec, draws, np.array([[-5.0], [5.0]]))
    assert np.allclose(chances[..., 1, category], 1)


@given(st.integers(0, 3), supports, supports)
def test_they_lie_within_the_supports(category, slope, difficulty):
    bounds = Bounds(slopes=np.tile(slope, (3, 1, 1)), difficulties=np.tile(difficulty, (3, 3, 1)))
    draws = stand_ins(category, bounds=bounds)[1].select(1)
    for values, (lower, upper) in [
        (draws.slopes, slope),
        (-draws.intercepts / draws.slopes, difficulty),
    ]:
        assert ((lower < values) & (values < upper)).all()
