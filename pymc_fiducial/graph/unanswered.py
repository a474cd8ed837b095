"""Items that the model's variables list and that no response reaches, as in long data."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.graph.polynomial import Sum, add_term, unknowns_in
from pymc_fiducial.graph.tracing import Tracer


class Item(NamedTuple):
    """An item's parameters as polynomials."""

    intercepts: dict[int, Sum]  #: by threshold
    slopes: dict[int, Sum]  #: by factor
    guesses: dict[int, Sum]  #: the logit of its chance to guess, if it has one


def unanswered_items(items: list[Item], tracer: Tracer) -> list[Item]:
    """Give each unused row of the item variables the form that all the other items have."""
    forms = {(*a, *((d, slope.get(())) for d, slope in sorted(b.items()))) for a, b, _ in items}
    elements = [
        tracer.elements(unknowns_in(*(x for part in item for x in part.values()))) for item in items
    ]
    used, own = list(set().union(*elements)), elements[-1] - elements[0]
    swaps = []
    for variable in tracer.owners(own):
        numbers = tracer.numbers[variable]
        for axis, length in enumerate(numbers.shape):
            rows = np.moveaxis(numbers, axis, 0).reshape(length, -1)
            example = rows[np.isin(rows, list(own)).all(axis=1)]
            unused = rows[~np.isin(rows, used).any(axis=1)]
            if len(example) == 1 and len(unused):
                swaps.append(np.stack(np.broadcast_arrays(example, unused), axis=-1))
                break
    if len(forms) > 1 or len({len(pairs) for pairs in swaps}) != 1:
        return []
    new = [dict(pairs.tolist()) for pairs in np.hstack(swaps)]
    if new[0].keys() != own:
        return []
    return [
        Item._make({k: _swapped(x, swap, tracer) for k, x in part.items()} for part in items[-1])
        for swap in new
    ]


def _swapped(total: Sum, swap: dict[int, int], tracer: Tracer) -> Sum:
    """Replace unknowns, within functions too; `swap` gains the functions that this defines."""
    for number in sorted(unknowns_in(total) & tracer.definitions.keys() - swap.keys()):
        function, argument = tracer.definitions[number]
        if (changed := _swapped(argument, swap, tracer)) != argument:
            swap[number] = tracer.define(function, changed)
    result: Sum = {}
    for product, coefficient in total.items():
        add_term(result, [swap.get(n, n) for n in product], coefficient)
    return result
