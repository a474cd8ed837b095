"""Following values through a graph: where paths meet, and where each element comes from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.evaluate import evaluate, moved_inputs, scalar_op, sources, value_inputs
from pymc_fiducial.graph.numpy_ops import perform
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


@dataclass(frozen=True)
class _Origins:
    """For each element of a tensor, the position of the argument it comes from, or -1."""

    positions: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape


def source_positions(
    output: Variable, arguments: list[Variable], values: list[Floats], point: Point, order: int
) -> Ints:
    """Find, for each element of `output`, the position in the `arguments` that it comes from.

    Of several, `order` picks the first (1) or the last (-1).
    """
    given, start = dict(point), 0
    for argument, value in zip(arguments, values, strict=True):
        positions = np.arange(start, start + value.size, dtype=np.int32)
        given[argument] = _Origins(positions.reshape(value.shape))
        start += value.size
    return _origins(evaluate([output], given, partial(_follow, order=order))[0])


def _origins(value: Any) -> Ints:
    if isinstance(value, _Origins):
        return value.positions
    return np.broadcast_to(np.int32(-1), np.shape(value))


def _follow(node: Apply, inputs: list[Any], order: int) -> list[Any]:
    relevant = value_inputs(node)
    pairs = zip(node.inputs, inputs, strict=True)
    followed = [x.positions for v, x in pairs if isinstance(x, _Origins) and v in relevant]
    if followed and scalar_op(node):
        positions = reduce(lambda a, b: np.where(a < 0, b, a), followed[::order])
        return [_Origins(np.broadcast_to(positions, np.broadcast_shapes(*map(np.shape, inputs))))]
    if followed and (count := moved_inputs(node)):
        moved = perform(node, [*map(_origins, inputs[:count]), *inputs[count:]])
        return [_Origins(np.asarray(x, np.int32)) for x in moved]
    return perform(node, [np.ones(x.shape) if isinstance(x, _Origins) else x for x in inputs])
