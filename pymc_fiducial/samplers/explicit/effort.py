"""How often a vertex sweep makes its optional moves, and how long it takes."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.explicit.state import border_size


def exchange_rates(responses: Responses, layout: Layout, extra: Floats | float) -> Floats:
    """Return each group's chance of a basis move: the rarer a response, the more bases matter."""
    return np.clip(extra + 40 / _rarest(responses, layout), 0.15, 1)


def slice_rates(responses: Responses, layout: Layout, rejected: Floats) -> Floats:
    """Return each group's mean number of slice moves, given its share of failed Newton moves."""
    return np.clip(4 * rejected**2 + 8 / _rarest(responses, layout), 0.01, 2)


def _rarest(responses: Responses, layout: Layout) -> Floats:
    rarest = np.min(
        responses.counts,
        axis=1,
        where=responses.counts > 0,
        initial=responses.counts.max(),
    )
    return rarest[layout.column_item[layout.group_columns[:, 0]]]


def sweep_cost(layout: Layout, joint_steps: int = 0) -> float:
    """Return the microseconds for a sweep with explicit abilities, from counts."""
    n_terms, n_factors = np.diff(layout.term_start), len(layout.parents)
    per_pack = 0.012 + 0.004 * n_terms + 0.0012 * n_terms**2
    per_pack *= 2 if len(layout.tile_columns) else 1
    per_tile = 0.05 + 0.06 * n_factors + 0.07 * (len(layout.run_start) - 1)
    columns = np.sum(np.diff(layout.column_start) * per_pack + 0.4 * n_terms)
    bases = 0.02 * np.sum(np.diff(layout.column_block[layout.group_columns[:, 0]]))
    bases += (
        (0.3 + 0.0002 * border_size(layout) ** 2) * border_size(layout) * (1 + 4 * layout.moving[0])
    )
    step = 0.15 + np.diff(layout.column_start) @ (0.0002 + 0.0011 * n_terms)
    return float(columns + bases + per_tile * (len(layout.tile_start) - 1) + joint_steps * step)
