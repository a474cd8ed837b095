"""Turning the supports of a model's variables into bounds on the design's parameters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Bounds

_POINTS = 48


def read_bounds(
    design: Design,
    thresholds: Bools,
    equations: Equations,
    tracer: Tracer,
    rng: np.random.Generator,
) -> Bounds:
    """Find where each parameter goes as its unconstrained variable runs to infinity.

    A finite edge must be a constant, a constant difficulty, or the neighbouring threshold.
    """
    if not (curved := equations.curved()):
        return Bounds()
    table = equations.table(_POINTS)
    table[2:] = rng.normal(size=table[2:].shape) * np.geomspace(0.5, 4.0, _POINTS)
    values = equations.parameters(equations.derive(table.copy(), unconstrained=True))
    limits = _Limits(design, thresholds, values)
    for number, row, edge in _edges(equations, curved, table):
        if row < 0 or not limits.add(row, edge):
            raise UnsupportedModelError(
                f"The support of {quoted(v.name for v in tracer.owners([number]))} is not an "
                "interval of one slope, intercept, difficulty or coefficient, so it cannot be "
                "kept. Give it a prior on the whole real line, such as pm.Normal."
            )
    return limits.bounds()


def _edges(
    equations: Equations, unknowns: set[int], table: Floats
) -> Iterator[tuple[int, int, Floats]]:
    """Yield an unknown, its parameter, and the finite (point,) values that this tends to."""
    together = defaultdict(list)  # unknowns solved in the same rounds do not affect each other
    for number in sorted(unknowns):
        row, stages = equations.origins[number]
        together[stages].append((number, row))
    for members in together.values():
        for end in (-np.inf, np.inf):
            moved = table.copy()
            moved[[equations.slots[number] for number, _ in members]] = end
            with np.errstate(all="ignore"):
                edges = equations.parameters(equations.derive(moved, unconstrained=True))
            finite = ~np.isinf(edges).all(axis=1)
            yield from ((n, row, edges[row]) for n, row in members if row < 0 or finite[row])


class _Limits:
    """The intervals found so far, in the order of `Design.pack`."""

    def __init__(self, design: Design, thresholds: Bools, values: Floats) -> None:
        self.design, self.thresholds, self.values = design, thresholds, values
        self.items = np.nonzero(thresholds)[0]  # of the intercepts, which come first
        self.direct = np.tile([-np.inf, np.inf], (len(values), 1))
        self.difficulties = self.direct.copy()
        free = design.free.ravel()
        offsets = np.zeros(free.size, int) if design.common_slope else np.cumsum(free) - 1
        self.slope_rows = (len(self.items) + offsets).reshape(design.free.shape)

    def add(self, row: int, edge: Floats) -> bool:
        """Record one edge of a parameter; return False if it is no interval's."""
        value = self.values[row]
        if _narrow(self.direct[row], value, edge):
            return True
        if row >= len(self.items):
            return False
        item = self.items[row]
        one_slope = self.design.n_factors == 1 and self.design.free[item, 0]
        slope_row = self.slope_rows[item, 0]
        slope = self.values[slope_row]
        for other in (row - 1, row + 1):
            neighbour = 0 <= other < len(self.items) and self.items[other] == item
            if neighbour and _equal(edge, self.values[other]):
                in_order = (value > edge) == (other > row)
                if in_order.all() or not (one_slope and in_order.any()):
                    return bool(in_order.all())
                # Ordered difficulties give ordered intercepts for one sign of the slope only.
                signed = np.where(in_order, slope, -slope)
                return _narrow(self.direct[slope_row], signed, np.zeros_like(slope))
        return bool(one_slope) and _narrow(self.difficulties[row], -value / slope, -edge / slope)

    def bounds(self) -> Bounds:
        """Arrange the intervals as the design's arrays."""
        design, n = self.design, len(self.items)
        if design.predictors is not None:
            return Bounds(coefficients=_arranged(self.direct, np.ones(len(self.direct), bool)))
        return Bounds(
            intercepts=_arranged(self.direct[:n], self.thresholds),
            slopes=_arranged(self.direct[self.slope_rows[design.free]], design.free),
            difficulties=_arranged(self.difficulties[:n], self.thresholds),
        )


def _equal(first: Floats, second: Floats) -> bool:
    return bool((np.abs(first - second) <= 1e-8 * (1 + np.abs(second))).all())


def _narrow(interval: Floats, values: Floats, edge: Floats) -> bool:
    """Narrow an interval in place, if `edge` is constant with all `values` on one side."""
    if not _equal(edge, edge[0]):
        return False
    limit = float(f"{edge[0]:.14g}") + 0.0
    if (values >= edge).all():
        interval[0] = max(interval[0], limit)
    elif (values <= edge).all():
        interval[1] = min(interval[1], limit)
    else:
        return False
    return True


def _arranged(intervals: Floats, mask: Bools) -> Floats | None:
    if np.isinf(intervals).all():
        return None
    arranged = np.tile([-np.inf, np.inf], (*mask.shape, 1))
    arranged[mask] = intervals
    return arranged
