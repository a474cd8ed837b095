"""How often an explicit sweep makes its optional moves, and how much work it is."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.samplers.explicit.arrays import GUESSING, SHARED, Layout
from pymc_fiducial.samplers.explicit.state import border_size
from pymc_fiducial.samplers.protocol import OVERHEAD

# A block whose rarest response has this count gets one such move a sweep. The rarer a response,
# the more its bases matter and the heavier its tails.
_RARE_FOR_BASES, _RARE_FOR_SLICES = 40, 8
_EXCHANGES, _SLICES = (0.15, 1), (0.01, 2)  # the least and the most in a sweep
_SWEEPS_A_RARE_FACE = 20
_PASSES = 4  # over all cells: for abilities and for items, at both ends of a proposal
_COUPLED = 2.5  # operations that a term of a coupled column is worth
_ENTRIES = 24  # of a matrix, that are updated in the time of an operation
_MOVING_UPDATES = 4  # of the border's inverse for each slot, as its item moves there and back


def exchange_rates(responses: Responses, layout: Layout, extra: Floats | float) -> Floats:
    """Return each block's chance of a basis move."""
    return np.clip(extra + _RARE_FOR_BASES / _rarest(responses, layout), *_EXCHANGES)


def nominal_repeats(design: Design, layout: Layout) -> Floats:
    """Return how many basis moves each block needs in place of one.

    A nominal category's slots accept only its own faces, which are as rare as it is.
    """
    responses, items = design.responses, layout.column_item[layout.block_columns[:, 0]]
    odds = responses.counts.sum(axis=1)[items] / _rarest(responses, layout)
    return np.maximum(odds * design.spec.items_with("nominal")[items] / _SWEEPS_A_RARE_FACE, 1)


def slice_rates(responses: Responses, layout: Layout, rejected: Floats) -> Floats:
    """Return each block's mean number of slice moves: one more if half its Newton moves failed."""
    return np.clip((2 * rejected) ** 2 + _RARE_FOR_SLICES / _rarest(responses, layout), *_SLICES)


def _rarest(responses: Responses, layout: Layout) -> Floats:
    rarest = np.where(responses.counts > 0, responses.counts, np.inf).min(axis=1)
    first = layout.block_columns[:, 0]
    # Few responses may bear on a guess, however many there are.
    most = np.where(layout.kind[first] == GUESSING, 2 * _RARE_FOR_BASES, np.inf)
    return np.minimum(rarest[layout.column_item[first]], most)


def pinning(layout: Layout) -> float:
    """Return roughly how many times more slowly abilities mix for the slots that they hold."""
    return float(np.sqrt(1 + layout.value_start[SHARED] / len(layout.positions)))


def sweep_cost(layout: Layout) -> float:
    """Count the operations of the basic moves. Listed cells count twice, as they are gathered."""
    packs = np.diff(layout.column_start) * (2 if len(layout.tile_columns) else 1)
    loops = (len(layout.tile_start) - 1) * (len(layout.parents) + len(layout.run_column))
    terms = np.diff(layout.term_start) * np.where(layout.kind, _COUPLED, 1)
    cells = _PASSES * terms @ (packs + OVERHEAD)
    border = border_cost(layout, 1 + _MOVING_UPDATES * layout.moving[0])
    return float(cells + loops * OVERHEAD / 2 + border)


def border_cost(layout: Layout, updates: int) -> float:
    """Count the operations of so many updates of the border's inverse for each of its slots."""
    size = border_size(layout)
    return float(size * updates * (OVERHEAD + size**2 / _ENTRIES))
