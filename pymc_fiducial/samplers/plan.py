"""What all chains of a fit share: the checked options, and the samplers that could serve."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pymc_fiducial.arguments import check_max_slope
from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.explicit.joint_sampler import JointSampler, can_move_jointly, joint_wait
from pymc_fiducial.samplers.explicit.layout import lay_out
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.sampler import SUPPORTS, ExplicitSampler, explicit_wait
from pymc_fiducial.samplers.integrated.grid_setup import PatternTiles
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.integrated.scope import can_integrate, has_heavy_tails, integrated_wait
from pymc_fiducial.samplers.polytope.sampler import PolytopeSampler
from pymc_fiducial.samplers.protocol import Sampler
from pymc_fiducial.samplers.start import dispersed_start
from pymc_fiducial.samplers.summed.sampler import SummedSampler, can_sum, summed_cost

METHODS = ("vertex", "polytope")


class Path(NamedTuple):
    """A sampler that covers a design."""

    wait: float  #: the operations in which it might decorrelate, going by counts alone
    start: Callable[[Parameters, np.random.Generator], Sampler]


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
            self.paths = {method: Path(0, partial(PolytopeSampler, design, max_slope=max_slope))}
        else:
            self.paths = _vertex_paths(design, max_slope, self.reference)

    def sampler(self, rng: np.random.Generator, path: str | None = None) -> Sampler:
        """Start a sampler at a dispersed point, by default on the most promising path."""
        path = path or min(self.paths, key=lambda name: self.paths[name].wait)
        start = dispersed_start(self.design, self.reference, self.max_slope, rng)
        return self.paths[path].start(start, rng)


def _vertex_paths(design: Design, max_slope: float, reference: Floats) -> dict[str, Path]:
    design.spec.require(SUPPORTS, "The vertex sampler")
    numbering = Numbering(design)
    layout = lay_out(numbering, max_slope)
    start = partial(ExplicitSampler, numbering, layout, reference)
    paths = {"explicit": Path(explicit_wait(layout), start)}
    if can_move_jointly(design.spec, layout):
        joint = partial(JointSampler, numbering, layout, reference)
        paths["joint"] = Path(joint_wait(design, layout), joint)
    if can_integrate(design, layout) and not has_heavy_tails(design, reference):
        patterns = PatternTiles(numbering, layout, reference)
        integrated = partial(IntegratedSampler, numbering, layout, patterns)
        paths["integrated"] = Path(integrated_wait(patterns), integrated)
    if can_sum(design):
        summed = partial(SummedSampler, design, max_slope=max_slope)
        paths["summed"] = Path(summed_cost(design), summed)
    return paths
