"""The explicit sampler's sweep."""

from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.samplers.explicit.ability_move import update_abilities
from pymc_fiducial.samplers.explicit.arrays import (
    ABILITIES,
    BASES,
    FRAME,
    JOINT,
    LOADINGS,
    POPULATION,
    TILTS,
    Draws,
    Layout,
    State,
    Tuning,
    Work,
)
from pymc_fiducial.samplers.explicit.bases import wander_border
from pymc_fiducial.samplers.explicit.determinants import invert_bases
from pymc_fiducial.samplers.explicit.frame_move import update_frame
from pymc_fiducial.samplers.explicit.item_move import update_block
from pymc_fiducial.samplers.explicit.joint_move import Joint, update_jointly
from pymc_fiducial.samplers.explicit.loading_move import update_loadings
from pymc_fiducial.samplers.explicit.population_move import update_population
from pymc_fiducial.samplers.explicit.record import record
from pymc_fiducial.samplers.explicit.tilt_move import tilt_factors


@kernel
def run_sweeps(
    layout: Layout, state: State, tuning: Tuning, work: Work, joint: Joint, draws: Draws
) -> None:
    """Fill `draws`, with ``tuning.sweeps`` sweeps before each."""
    n_blocks, sweeps, moves = len(layout.block_values), tuning.sweeps[0], tuning.moves[0]
    for draw in range(len(draws.values)):
        for _ in range(sweeps):
            invert_bases(layout, state)
            if len(state.correlation) and moves & ABILITIES:
                update_abilities(layout, state, tuning, work)
            if layout.moving[0] and moves & BASES:
                wander_border(layout, state)
            density = 0.0
            for block in range(n_blocks):
                density += update_block(layout, state, tuning, work, block)
            if moves & JOINT:
                update_jointly(layout, state, tuning, work, joint, density)
            if moves & LOADINGS:
                update_loadings(layout, state, work, joint)
            if moves & TILTS:
                tilt_factors(layout, state, tuning, work)
            if moves & POPULATION:
                update_population(layout, state, work)
            if moves & FRAME:
                update_frame(layout, state, work)
            tuning.learning_rate[0] /= 1.0 + tuning.learning_rate[0]
        record(layout, state, draws, draw)
