"""What items share: the border's determinants, and laws that must not depend on a choice."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from helpers.designs import changed
from helpers.exact_cases import PROBABILITIES, TOLERANCE, exact_design, share_error
from helpers.vertex_chains import FORMATS, random_design, raw_draws, tuned_sampler
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.samplers.explicit import arrays
from pymc_fiducial.samplers.explicit.state import face_rows


@given(
    st.integers(0, 1000),
    st.sampled_from(FORMATS),
    st.integers(1, 2),
    st.sampled_from(["dense", "sparse"]),
)
def test_the_inverse_kept_through_a_sweep_is_that_of_the_basis(seed, form, n_factors, kind):
    design = random_design(seed, 90, 6, form[1], n_factors, varied=True, family=form[0])
    sampler = tuned_sampler(design, kind)
    sampler.tuning.moves[0] &= ~(arrays.FRAME | arrays.POPULATION)
    sampler.draw(1, 1, False)
    state, n_own = sampler.state, sampler.layout.value_start[arrays.SHARED]
    faces = np.array([state.slot_column, state.slot_person, state.slot_sign])
    rows = face_rows(
        sampler.layout, state.values, state.features.astype(float), state.regression[3:], faces
    ).toarray()
    inverse = np.linalg.inv(rows)[n_own:, n_own:]
    np.testing.assert_allclose(state.inverse, inverse, atol=1e-4 * np.abs(inverse).max())


def invariants(draws):
    """Each group's mean logit of each item, and the covariances of those logits."""
    means = draws.intercepts[..., None, :, 0] + draws.group_means @ draws.slopes.mT
    slopes = draws.slopes[..., None, :, :]
    covariances = slopes @ draws.group_covariances @ slopes.mT
    pairs = np.triu_indices(means.shape[-1])
    return np.concatenate([means, covariances[..., *pairs]], axis=-1).reshape(means.shape[1], -1)


GROUP = np.arange(24) % 3 // 2
DESIGNS = {
    "one factor": lambda: exact_design("two_pl_groups"),
    "graded": lambda: random_design(0, 24, 3, 3, group=GROUP),
    "two factors": lambda: random_design(1, 24, 4, 2, 2, missing=0, group=GROUP),
}


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.slow
def test_another_reference_group_only_reparameterises_the_law(name):
    design = DESIGNS[name]()
    other = changed(design, population=replace(design.spec.population, reference=1))
    first, second = (invariants(raw_draws(x, n_draws=8000)) for x in (design, other))
    for values, expected in zip(first.T, second.T, strict=True):
        for probability in PROBABILITIES:
            quantile = np.quantile(expected, probability)
            ess = float(az.ess(1.0 * (expected[None] < quantile), method="mean"))
            assert share_error(values[None], quantile, probability, ess, 100) < TOLERANCE + 0.5
