"""Following values through a graph: where paths meet, and where each element comes from."""

from collections.abc import Collection, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.evaluate import (
    evaluate,
    inputs_of_type,
    moved_inputs,
    scalar_op,
    sources,
    value_inputs,
)
from pymc_fiducial.graph.numpy_ops import perform
from pymc_fiducial.graph.polynomial import flat_positions
from pymc_fiducial.graph.variables import Point


def bottlenecks(output: Variable, free: Collection[Variable]) -> Iterator[Variable]:
    """Yield the variables through which every path from the free ones passes, the last first."""
    frontier = {output}
    for node in reversed(list(toposort([output], blockers=free))):
        if frontier.intersection(node.outputs):
            frontier.difference_update(node.outputs)
            frontier.update(varying_inputs(node.outputs[0], free))
            if len(frontier) == 1:
                yield from frontier


def varying_inputs(variable: Variable, free: Collection[Variable]) -> list[Variable]:
    """List the inputs of a variable that depend on the free ones."""
    return [x for x in value_inputs(variable.owner) if sources([x], free)]


class _Origins(np.ndarray):
    """For each element of a tensor, the position of the argument it comes from, or -1."""


def source_positions(
    output: Variable, arguments: list[Variable], values: list[Floats], point: Point, order: int
) -> Ints:
    """Find, for each element of `output`, the position in the `arguments` that it comes from.

    Of several, `order` picks the first (1) or the last (-1).
    """
    own = (positions.view(_Origins) for positions in flat_positions(values))
    given = point | dict(zip(arguments, own, strict=True))
    return _origins(evaluate([output], given, partial(_follow, order=order))[0])


def _origins(value: Any) -> Ints:
    if isinstance(value, _Origins):
        return np.asarray(value)
    return np.broadcast_to(np.int32(-1), np.shape(value))


def _follow(node: Apply, inputs: list[Any], order: int) -> list[Any]:
    followed = list(map(_origins, inputs_of_type(node, inputs, _Origins)))
    if followed and scalar_op(node):
        positions = reduce(lambda a, b: np.where(a < 0, b, a), followed[::order])
        shape = np.broadcast_shapes(*map(np.shape, inputs))
        return [np.broadcast_to(positions, shape).view(_Origins)]
    if followed and (count := moved_inputs(node)):
        moved = perform(node, [*map(_origins, inputs[:count]), *inputs[count:]])
        return [np.asarray(x, np.int32).view(_Origins) for x in moved]
    return perform(node, [np.ones(x.shape) if isinstance(x, _Origins) else x for x in inputs])
