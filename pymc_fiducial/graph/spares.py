"""The variables of which the responses say nothing.

The spread of free item parameters has no fiducial law: their noise would count as spread. So a
centred hyperparameter is NaN, and a non-centred one is held constant. But a spare variable can
also decide what the author means by ability and difficulty, as a mean beside free difficulties
does. Such a **gauge** is drawn from the author's priors, given each draw of the parameters.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.gauge import Gauge
from pymc_fiducial.graph.polynomial import unknowns_in
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.translation import Reading
from pymc_fiducial.graph.variables import FreeVariable, Point, ancestry

_MOST_VALUES = 16


def find_gauge(
    model: pm.Model,
    reading: Reading,
    variables: dict[Variable, FreeVariable],
    tracer: Tracer,
    point: Point,
) -> Gauge | None:
    """Find the spare variables that move a quantity which the author has named.

    `point` has any values of the variables.
    """
    spares = np.array([*reading.equations.spares])
    places = {v: np.flatnonzero(np.isin(spares, x)) for v, x in tracer.unconstrained.items()}
    places = {v: x for v, x in places.items() if len(x)}
    if not places:
        return None
    whole = {v for v, x in places.items() if len(x) == len(reading.values[v].slots)}
    raw, persons = _stretched(reading, whole, tracer), {v.rv for v in reading.persons}
    lower = {v.rv for v in reading.elements if v not in whole} | persons
    inputs_of = {x: set(sources([x], set(model.basic_RVs))) for x in model.deterministics}
    derived = [x for x, own in inputs_of.items() if own & lower and own <= point.keys()]
    packed = reading.table_at({rv: x[None] for rv, x in point.items()})[1].T

    def state(shifted: np.ndarray) -> tuple[dict[FreeVariable, Floats], list[Floats]]:
        values = np.array([*reading.equations.spares.values()])
        values[shifted] += np.linspace(0.1, 0.2, len(shifted))
        table = reading.equations.solve(packed, values[:, None])
        own = {v: placement.fill(table)[0] for v, placement in reading.elements.items()}
        named = evaluate(derived, point | {v.rv: x for v, x in own.items()})
        return own, [reading.moments(table), *named]

    def differ(first: Floats, second: Floats) -> bool:
        return not np.allclose(first, second, rtol=1e-7, atol=1e-9, equal_nan=True)

    before, moved, gauge = state(spares[:0]), {}, []
    for variable, shifted in places.items():
        own, named = state(shifted)
        moved[variable] = {v for v in own if differ(own[v], before[0][v])}
        # A Deterministic of this variable and another is the quantity that the author means.
        wrappers = (x for x in inputs_of.values() if variable.rv in x and not x & persons)
        inside = {variables[rv] for own in wrappers for rv in own if rv in variables}
        if moved[variable] - raw - whole - inside or any(map(differ, named, before[1])):
            gauge.append(variable)
    if not gauge:
        return None
    touched = set().union(*(moved[v] for v in gauge))
    drawn = gauge + [v for v in places if v not in gauge and moved[v] & touched]
    below = [v for v in variables.values() if any(v in moved[x] for x in drawn)]
    above = ancestry(below, variables)
    hyperparameters = [v for v in above if v not in reading.values]
    involved = list(dict.fromkeys(below + above))
    size = sum(len(places[v]) for v in drawn) + sum(v.size for v in hyperparameters)
    flat = all(v.distribution in ("Flat", "HalfFlat") for v in touched)
    if flat or size > _MOST_VALUES or any(v.transform and not v.transformed for v in involved):
        raise UnsupportedModelError(
            f"The design is rank-deficient: the responses do not determine "
            f"{quoted(v.name for v in below)} separately. Priors can settle this for up to "
            f"{_MOST_VALUES} values, if they are proper and keep their transforms. Fix or remove "
            f"{quoted(v.name for v in gauge)}."
        )
    inputs = {
        v: pt.tensor(dtype=v.value.dtype, shape=(None, *v.unconstrained_shape)) for v in involved
    }
    density = model.logp([v.rv for v in dict.fromkeys(below + hyperparameters)])
    density = vectorize_graph(density, {v.value: x for v, x in inputs.items()})
    positions = np.concatenate([places[v] for v in drawn]).tolist()
    n_own = sum(len(places[v]) for v in gauge)
    reach = [v for v in below if v in touched]
    tables = reading.design, reading.equations, reading.values
    return Gauge(*tables, gauge, reach, positions, n_own, hyperparameters, inputs, density)


def _stretched(reading: Reading, spare: set[FreeVariable], tracer: Tracer) -> set[FreeVariable]:
    """Find the unbounded variables that a spare one, or a held matrix, multiplies."""
    unbounded = {v for v in reading.elements if v.transform is None or v.transform.ndim_supp}
    if reading.matrices:
        return unbounded
    numbers = {n for variable in spare for n in tracer.numbers[variable].ravel().tolist()}
    sums = [*reading.structure.parameters, *(x.argument for x in tracer.definitions.values())]
    products = {product for total in sums for product in total if len(product) > 1}
    stretched = {product: 1.0 for product in products if numbers & tracer.elements(product)}
    return unbounded & set(tracer.owners(unknowns_in(stretched)))
