"""Items that the model's variables list and that no response reaches, as in long data."""

import numpy as np

from pymc_fiducial.graph.polynomial import Sum, add_term, unknowns_in
from pymc_fiducial.graph.tracing import Tracer

#: An item's intercepts by threshold, and its slopes by factor.
type Item = tuple[dict[int, Sum], dict[int, Sum]]


def unanswered_items(items: list[Item], tracer: Tracer) -> list[Item]:
    """Give each unused row of the item variables the form that all the other items have."""
    forms = {(*a, *((d, slope.get(())) for d, slope in sorted(b.items()))) for a, b in items}
    elements = [tracer.elements(unknowns_in(*a.values(), *b.values())) for a, b in items]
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
    a, b = items[-1]
    return [
        (
            {k: _swapped(x, swap, tracer) for k, x in a.items()},
            {d: _swapped(x, swap, tracer) for d, x in b.items()},
        )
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
