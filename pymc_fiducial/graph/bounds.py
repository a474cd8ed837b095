"""Turning the supports of a model's variables into bounds on the design's parameters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.spec import ModelSpec

_POINTS = 48


def read_bounds(
    spec: ModelSpec, equations: Equations, tracer: Tracer, rng: np.random.Generator
) -> Bounds:
    """Find where each entry of the items goes as an unconstrained variable runs to infinity.

    The sampler can keep a finite edge that is a constant, a constant difficulty, or the
    neighbouring threshold. Any other edge of a parameter that items share, or of one that moves
    with a spare unknown, is left to `Reading.inside`.
    """
    if not equations.curved:
        return Bounds()
    table = equations.random_table(rng, np.geomspace(0.5, 4.0, _POINTS))
    limits = _Limits(spec, equations.derive(table.copy(), unconstrained=True))
    for members, parameters in _edges(equations, table):
        edges = limits.entries(parameters)
        for number, row in members:
            shared = 0 <= row < spec.map.size and spec.map.shared[row]
            kept = row >= limits.size or (row >= 0 and limits.add(row, edges))
            if not (kept or equations.spares or shared):
                raise UnsupportedModelError(
                    f"The support of {quoted(v.name for v in tracer.owners([number]))} is not an "
                    "interval of one slope, intercept, difficulty or coefficient, so it cannot be "
                    "kept. Give it a prior on the whole real line, such as pm.Normal."
                )
    return limits.bounds()


def _edges(equations: Equations, table: Floats) -> Iterator[tuple[list[tuple[int, int]], Floats]]:
    """Yield unknowns, each with its parameter if that stays finite, and the limits of all."""
    together = defaultdict(list)  # unknowns solved in the same rounds do not affect each other
    for number in equations.curved:
        row, stages = equations.origins.get(number, (-1, ()))
        together[stages].append((number, row))
    for members in together.values():
        for end in (-np.inf, np.inf):
            moved = table.copy()
            moved[[equations.slots[number] for number, _ in members]] = end
            edges = equations.derive(moved, unconstrained=True)
            finite = ~np.isinf(edges).all(axis=1)
            yield [(n, row) for n, row in members if row < 0 or finite[row]], edges


class _Limits:
    """The intervals found so far, of the map's entries and then of any coefficients."""

    def __init__(self, spec: ModelSpec, parameters: Floats) -> None:
        self.spec, coefficients = spec, sparse.eye_array(len(spec.labels.predictors))
        self.weights = sparse.block_diag([spec.map.weights, coefficients], "csr")
        self.by_parameter, self.size = self.weights.tocsc(), self.weights.shape[1]
        self.lengths = np.diff(self.weights.indptr)
        self.fixed = np.r_[spec.map.fixed.join(), np.zeros(coefficients.shape[0])][:, None]
        self.values = self.entries(parameters)
        self.direct = np.tile([-np.inf, np.inf], (len(self.values), 1))
        self.difficulties = self.direct.copy()

    def entries(self, parameters: Floats) -> Floats:
        """Return the (entry, point) values of (parameter, point) ones."""
        return self.weights @ parameters[: self.size] + self.fixed

    def add(self, row: int, edges: Floats) -> bool:
        """Record one edge of a parameter; return False if it is no interval's."""
        entries = self.by_parameter.indices[slice(*self.by_parameter.indptr[row : row + 2])]
        alone = entries[self.lengths[entries] == 1]
        kept = [self._add(x, edges[x]) for x in (alone if len(alone) else entries[:1])]
        return any(kept)

    def _add(self, entry: int, edge: Floats) -> bool:
        value, spec = self.values[entry], self.spec
        if _narrow(self.direct[entry], value, edge):
            return True
        if entry >= spec.thresholds.size:
            return False
        item, threshold = divmod(entry, spec.thresholds.shape[1])
        one_slope = spec.n_factors == 1 and spec.map.free[item, 0]
        slope = self.values[slope_entry := (spec.thresholds.size + item) * one_slope]
        own = entry - threshold + np.flatnonzero(spec.thresholds[item])
        neighbours = (*own[own < entry][-1:], *own[own > entry][:1])
        for other in neighbours if spec.families[item].descending else ():
            if _equal(edge, self.values[other]):
                in_order = (value > edge) == (other > entry)
                if in_order.all() or not (one_slope and in_order.any()):
                    return bool(in_order.all())
                # Ordered difficulties give ordered intercepts for one sign of the slope only.
                signed = np.where(in_order, slope, -slope)
                return _narrow(self.direct[slope_entry], signed, np.zeros_like(slope))
        return bool(one_slope) and _narrow(self.difficulties[entry], -value / slope, -edge / slope)

    def bounds(self) -> Bounds:
        """Arrange the intervals as the design's arrays."""
        rows, direct = self.spec.map.entries, self.direct
        tables = direct[rows.intercepts], direct[rows.slopes], self.difficulties[rows.intercepts]
        others = direct[self.spec.map.weights.shape[0] :], direct[rows.guesses]
        return Bounds(*(None if np.isinf(x).all() else x for x in (*tables, *others)))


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
