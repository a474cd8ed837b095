"""Turning the supports of a model's variables into bounds on the design's parameters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.spec import ModelSpec

_POINTS = 48


def read_bounds(
    spec: ModelSpec,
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
    limits = _Limits(spec, values)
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
    """The intervals found so far, in the order of `ModelSpec.pack`."""

    def __init__(self, spec: ModelSpec, values: Floats) -> None:
        self.map, self.values = spec.map, values
        self.items = np.nonzero(spec.map.free_intercepts)[0]  # of the intercepts, which come first
        self.direct = np.tile([-np.inf, np.inf], (len(values) + 1, 1))  # the last is for no value
        self.difficulties = self.direct.copy()

    def add(self, row: int, edge: Floats) -> bool:
        """Record one edge of a parameter; return False if it is no interval's."""
        value = self.values[row]
        if _narrow(self.direct[row], value, edge):
            return True
        if row >= len(self.items):
            return False
        item = self.items[row]
        one_slope = self.map.slopes.shape[1] == 1 and self.map.free[item, 0]
        slope_row = self.map.slopes[item, 0]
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
        rows, direct = self.map, self.direct
        tables = direct[rows.intercepts], direct[rows.slopes], self.difficulties[rows.intercepts]
        return Bounds(
            *(None if np.isinf(x).all() else x for x in (*tables, direct[rows.size : -1]))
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
