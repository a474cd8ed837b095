"""The vertex sampler's sweep."""

from pymc_fiducial.kernels.abilities import update_abilities
from pymc_fiducial.kernels.arrays import ABILITIES, FRAME, Draws, Layout, State, Tuning, Work
from pymc_fiducial.kernels.bases import invert_bases
from pymc_fiducial.kernels.compiled import by_reference, compact
from pymc_fiducial.kernels.frame import update_frame
from pymc_fiducial.kernels.items import update_group
from pymc_fiducial.kernels.record import record


@compact
def run_sweeps(layout: Layout, state: State, tuning: Tuning, work: Work, draws: Draws) -> None:
    """Fill `draws`, with ``tuning.sweeps`` sweeps before each."""
    layout_, state_ = by_reference(layout), by_reference(state)
    tuning_, work_, draws_ = by_reference(tuning), by_reference(work), by_reference(draws)
    n_groups, sweeps, moves = len(layout.group_values), tuning.sweeps[0], tuning.moves[0]
    for draw in range(len(draws.values)):
        for _ in range(sweeps):
            invert_bases(layout_, state_, work_)
            if len(state.correlation) and moves & ABILITIES:
                update_abilities(layout_, state_, tuning_, work_)
            for group in range(n_groups):
                update_group(layout_, state_, tuning_, work_, group)
            if moves & FRAME:
                update_frame(layout_, state_, work_)
        record(layout_, state_, work_, draws_, draw)
