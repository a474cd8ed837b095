"""Many polytopes at once, each as inequalities on the step from its draw."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.samplers.polytope.vertices import find_vertices

#: An edge that runs this far from its draw has no end, and nor has an axis that it takes this far.
_HORIZON, _FAR = 1e7, 1e3
#: A coordinate this large stands for infinity, in arithmetic that infinity itself would spoil.
ENDLESS = 1e100


class Inequalities(NamedTuple):
    """Sets ``normals @ step >= offsets`` of steps from each draw; the responses come first."""

    normals: Floats  #: (draw, plane, axis)
    offsets: Floats  #: (draw, plane)

    def within(self, lower: Floats, upper: Floats) -> "Inequalities":
        """Add (draw, axis) limits on the step, along the axes where they are finite."""
        axes = np.eye(self.normals.shape[-1])
        offsets = np.minimum(np.concatenate([lower, -upper], axis=1), 0.0)
        finite = np.isfinite(offsets).any(axis=0)
        if not finite.any():
            return self
        normals = np.tile(np.concatenate([axes, -axes])[finite], (len(offsets), 1, 1))
        return join([self, Inequalities(normals, offsets[:, finite])])

    def corners(self) -> Floats:
        """Return (draw, vertex, axis) steps to the vertices; of order `ENDLESS` along a ray."""
        units = np.abs(self.normals[0]).max(axis=0)
        steps, *_ = find_vertices(self.normals / units, self.offsets, _HORIZON)
        rays = np.any(np.abs(steps) == _HORIZON, axis=-1, keepdims=True)
        return np.where(rays & (np.abs(steps) > _FAR), ENDLESS * steps, steps) / units

    def n_vertices(self) -> Ints:
        """Count the (draw,) vertices of bounded sets."""
        return find_vertices(*self, _HORIZON)[1]

    def facets(self) -> Ints:
        """Return (draw, plane) numbers of the planes that touch the sets, and perhaps of others."""
        touching = find_vertices(*self, _HORIZON)[2]
        return np.argsort(~touching, axis=1, kind="stable")[:, : max(touching.sum(axis=1).max(), 1)]

    def take(self, planes: Ints) -> "Inequalities":
        """Keep (draw, plane) numbered planes."""
        return Inequalities(*(values[np.c_[: len(planes)], planes] for values in self))

    def only(self, kept: Bools) -> "Inequalities":
        """Void all but the (draw, plane) marked planes."""
        return Inequalities(self.normals * kept[..., None], np.where(kept, self.offsets, -_HORIZON))

    def shadow(self, kept: Bools) -> "Inequalities":
        """Project the sets on the marked axes, by Fourier-Motzkin elimination among facets."""
        planes = self
        for axis in np.flatnonzero(~kept)[::-1]:
            rows = np.dstack(planes.take(planes.facets()))
            signs, (first, second) = rows[..., axis, None], np.triu_indices(rows.shape[1], 1)
            sums = abs(signs[:, second]) * rows[:, first] + abs(signs[:, first]) * rows[:, second]
            valid = np.hstack([signs == 0, signs[:, first] * signs[:, second] < 0])[..., 0]
            rows = np.delete(np.hstack([rows, sums]), axis, axis=-1)
            sizes = np.abs(rows[..., :-1]).max(axis=-1, keepdims=True)
            rows = (rows / np.maximum(sizes, 1e-9)).round(13)
            planes = Inequalities(rows[..., :-1], rows[..., -1]).only(valid)
        return planes


def join(parts: Iterable[Inequalities]) -> Inequalities:
    """Intersect sets on the same axes."""
    return Inequalities(*map(np.hstack, zip(*parts, strict=True)))
