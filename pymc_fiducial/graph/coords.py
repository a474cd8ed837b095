"""Finding the user's names for persons, items, factors and coefficients in a model's coords."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm

from pymc_fiducial.array_types import Ints
from pymc_fiducial.graph.crossing import Layout
from pymc_fiducial.graph.polynomial import Sum
from pymc_fiducial.graph.tracing import IDENTITY, Tracer
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.model.spec import Labels

#: The label of the one item that treatment contrasts leave without a coordinate.
_REFERENCE = "(reference)"


def read_labels(
    model: pm.Model, layout: Layout, item: Ints, elements: list[set[int]], tracer: Tracer
) -> tuple[Any, Labels]:
    """Label the persons and the model, given each row's `item` and each item's `elements`."""
    dims = [variable.dims[axis] for variable, axis in layout.axes.items()]
    dims.append(observed_dim(model, layout, layout.person, layout.n_persons))
    if layout.n_persons != len(elements):
        dims.append(_reported_dim(model, layout.n_persons))
    person_dim = next((dim for dim in dims if _coordinate(model, dim)), None)
    found = list(_item_labels(model, layout, item, elements, tracer, person_dim))
    # The labels of a flat vector of slopes can happen to be as many as the items.
    _, items = min(found, key=lambda pair: pair[0] != "item", default=(None, None))
    width = layout.likelihood.positions.shape[1] + 1
    categories = _coordinate(model, "category")
    return _coordinate(model, person_dim) or range(layout.n_persons), Labels(
        items=tuple(items or range(len(elements))),
        factors=_factor_labels(model, layout),
        categories=categories if len(categories) == width else tuple(range(width)),
    )


def element_label(model: pm.Model, variable: FreeVariable, position: int) -> str:
    """Label a variable's element as ArviZ does."""
    index = np.unravel_index(position, variable.shape)
    coordinates = [_coordinate(model, dim) for dim in variable.dims]
    labels = [str(c[i] if c else i) for c, i in zip(coordinates, index, strict=True)]
    return f"{variable.name}[{', '.join(labels)}]" if labels else variable.name


def sum_label(model: pm.Model, total: Sum, tracer: Tracer) -> str:
    """Write a polynomial in the names of the variables' elements."""

    def label(number: int) -> str:
        function, argument = tracer.definitions.get(number, (IDENTITY, {}))
        if function is not IDENTITY:
            return f"{function.name}({sum_label(model, argument, tracer)})"
        variable = next(v for v, x in tracer.numbers.items() if x.size and x.flat[-1] >= number)
        return element_label(model, variable, number - int(tracer.numbers[variable].flat[0]))

    text = ""
    for product, coefficient in total.items():
        size = f"{abs(coefficient):.4g}"
        factors = [size] * (size != "1" or not product) + [*map(label, product)]
        text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
    return text[3:] if text[1] == "+" else "-" + text[3:]


def _coordinate(model: pm.Model, dim: str | None) -> tuple[Any, ...]:
    values = model.coords.get(dim)
    return () if values is None else tuple(values)


def _plain(labels: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple(x.item() if isinstance(x, np.generic) else x for x in labels)


def _item_labels(
    model: pm.Model,
    layout: Layout,
    item: Ints,
    elements: list[set[int]],
    tracer: Tracer,
    person_dim: str | None,
) -> Iterator[tuple[str | None, Sequence[Hashable]]]:
    """Yield dimensions and labels for the items, from the surest source to the least."""
    n_items = len(elements)
    for variable in tracer.owners(set().union(*elements)):
        start = int(tracer.numbers[variable].flat[0])
        flat = [[n - start for n in own if 0 <= n - start < variable.size] for own in elements]
        for axis, dim in enumerate(variable.dims):
            stride = int(np.prod(variable.shape[axis + 1 :]))
            places = [{n // stride % variable.shape[axis] for n in own} for own in flat]
            labels = _plain(_coordinate(model, dim))
            if labels and max(map(len, places)) == 1:
                found = [labels[min(place)] if place else _REFERENCE for place in places]
                if len(set(found)) == n_items:
                    yield dim, found
    if labels := _coordinate(model, dim := observed_dim(model, layout, item, n_items)):
        yield dim, _plain(labels)
    observed = layout.likelihood.observed
    names = {int(item[x.rows.start]): x.rv.name for x in observed if np.ptp(item[x.rows]) == 0}
    if len(names) == n_items:
        yield None, [names[j] for j in range(n_items)]
    if labels := _coordinate(model, dim := _reported_dim(model, n_items, person_dim)):
        yield dim, _plain(labels)


def _reported_dim(model: pm.Model, length: int, taken: str | None = None) -> str | None:
    """Find the dimension of this length among the Deterministics.

    Flat vectors of parameters and imputed responses have none, but the tables made of them do.
    """
    dims = {dim for x in model.deterministics for dim in model.named_vars_to_dims.get(x.name, ())}
    dims = {dim for dim in dims - {taken} if len(_coordinate(model, dim)) == length}
    if taken is not None and "item" in dims:
        return "item"
    return dims.pop() if len(dims) == 1 else None


def observed_dim(model: pm.Model, layout: Layout, index: Ints, length: int) -> str | None:
    """Find the dimension of a table of responses along which `index` counts up."""
    outcome = layout.likelihood.outcomes[0]
    table = index[outcome.rows].reshape(outcome.link.shape)
    for axis, dim in enumerate(model.named_vars_to_dims.get(outcome.rv.name, ())):
        if (
            table.shape[axis] == length
            and (np.moveaxis(table, axis, -1) == np.arange(length)).all()
        ):
            return dim
    return None


def _factor_labels(model: pm.Model, layout: Layout) -> tuple[Hashable, ...]:
    labels: list[Hashable] = []
    for variable, axis in layout.axes.items():
        others = variable.dims[:axis] + variable.dims[axis + 1 :]
        width = variable.size // layout.n_persons
        if len(others) == 1 and _coordinate(model, others[0]):
            labels += _plain(_coordinate(model, others[0]))
        elif width == 1 and len(layout.axes) > 1:
            labels.append(variable.name)
        else:
            labels += [f"F{len(labels) + k + 1}" for k in range(width)]
    unique = len(set(labels)) == len(labels)
    return tuple(labels) if unique else tuple(f"F{k + 1}" for k in range(len(labels)))
