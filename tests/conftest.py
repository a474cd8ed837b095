import os

import matplotlib
import numba
import pytest
from helpers.vertex_chains import random_design, tuned_sampler
from hypothesis import settings

from pymc_fiducial.model.families import CumulativeLogit, PartialCredit
from pymc_fiducial.samplers.explicit import state

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """Let two workers share the compiling, which each would otherwise do all of."""
    with pytest.MonkeyPatch.context() as patch:
        if numba.config.BOUNDSCHECK:  # the kernels with every family have all the code
            patch.setattr(state, "needs_table", lambda layout: True)
        if kind := {"gw0": "dense", "gw1": "integrated"}.get(os.environ.get("PYTEST_XDIST_WORKER")):
            for family in (CumulativeLogit(), PartialCredit()):
                tuned_sampler(random_design(0, 100, 4, 2, family=family), kind)
        yield
