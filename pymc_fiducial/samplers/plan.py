"""What all chains of a fit share: the checked options, the layout, and the choice of sampler."""

from typing import Any, Protocol

import numpy as np

from pymc_fiducial.arguments import check_max_slope
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design
from pymc_fiducial.samplers.explicit.layout import Numbering, lay_out
from pymc_fiducial.samplers.explicit.sampler import SUPPORTS, Batch, ExplicitSampler
from pymc_fiducial.samplers.integrated.choice import patterns_if_worthwhile
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.polytope.sampler import PolytopeSampler
from pymc_fiducial.samplers.start import dispersed_start

METHODS = ("vertex", "polytope")


class Sampler(Protocol):
    """What a chain needs of a sampler."""

    @property
    def cost(self) -> float:
        """Microseconds for a sweep, estimated from counts so that a seed fixes the draws."""

    def tune(self, n_sweeps: int) -> None:
        """Run sweeps that may adapt the moves."""

    def follow(self, pilot: Any) -> None:
        """Come in from the start, and take over the tuning of a sampler of the same kind."""

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Return vectors as `ModelSpec.pack` orders them, abilities if wanted, and statistics."""


class Plan:
    """The estimable part of a design, checked options, and the work that their chains share."""

    def __init__(self, design: Design, method: str, max_slope: float, sweeps: int | None) -> None:
        if method not in METHODS:
            raise ValueError(f"method must be 'vertex' or 'polytope', not {method!r}.")
        check_max_slope(max_slope)
        if sweeps is not None and not (isinstance(sweeps, int | np.integer) and sweeps >= 1):
            raise ValueError(f"sweeps must be a positive integer or None, not {sweeps!r}.")
        check_design(design)
        design = design.estimable
        self.design, self.method, self.max_slope, self.sweeps = design, method, max_slope, sweeps
        self.reference = reference_loadings(design)
        if method == "polytope":
            PolytopeSampler.check(design)
        else:
            design.spec.require(SUPPORTS, "The vertex sampler")
            self._numbering = Numbering(design)
            self._layout = lay_out(self._numbering, max_slope)
            self._patterns = patterns_if_worthwhile(design, self._layout, self.reference)

    def sampler(self, rng: np.random.Generator, integrate: bool = True) -> Sampler:
        """Start a sampler at a dispersed point: the one that suits the design, if allowed."""
        start = dispersed_start(self.design, self.reference, self.max_slope, rng)
        if self.method == "polytope":
            return PolytopeSampler(self.design, start, rng, self.max_slope)
        if integrate and self._patterns is not None:
            return IntegratedSampler(self._numbering, self._layout, self._patterns, start, rng)
        return ExplicitSampler(self._numbering, self._layout, self.reference, start, rng)
