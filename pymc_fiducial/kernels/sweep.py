"""The vertex sampler's sweep."""

from pymc_fiducial.kernels.abilities import update_abilities
from pymc_fiducial.kernels.arrays import ABILITIES, FRAME, Draws, Layout, State, Tuning, Work
from pymc_fiducial.kernels.bases import invert_bases
from pymc_fiducial.kernels.compiled import by_reference, inline, kernel
from pymc_fiducial.kernels.frame import update_frame
from pymc_fiducial.kernels.items import update_group


@kernel
def run_sweeps(layout: Layout, state: State, tuning: Tuning, work: Work, draws: Draws) -> None:
    """Fill `draws`, with ``tuning.sweeps`` sweeps before each."""
    layout_, state_ = by_reference(layout), by_reference(state)
    tuning_, work_ = by_reference(tuning), by_reference(work)
    n_groups, sweeps, moves = len(layout.group_values), tuning.sweeps[0], tuning.moves[0]
    for draw in range(len(draws.values)):
        abilities = bases = items = 0.0
        for _ in range(sweeps):
            invert_bases(layout_, state_, work_)
            if len(state.correlation) and moves & ABILITIES:
                abilities += update_abilities(layout_, state_, tuning_, work_)
            for group in range(n_groups):
                exchanged, accepted = update_group(layout_, state_, tuning_, work_, group)
                bases += exchanged / n_groups
                items += accepted / n_groups
            if moves & FRAME:
                update_frame(layout_, state_, work_)
        for k, rate in enumerate((abilities, bases, items)):
            draws.acceptance[draw, k] = rate / sweeps
        _record(layout_, state_, draws, draw)


@inline
def _record(layout: Layout, state: State, draws: Draws, draw: int) -> None:
    for value in range(draws.values.shape[1]):
        draws.values[draw, value] = state.values[value]
    for d in range(len(state.correlation)):
        for e in range(len(state.correlation)):
            draws.correlation[draw, d, e] = state.correlation[d, e]
        if len(draws.abilities):
            for person, position in enumerate(layout.positions):
                draws.abilities[draw, person, d] = state.features[d + 1, position]
