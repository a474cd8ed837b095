"""The vertex sampler's sweep."""

from pymc_fiducial.compiled.options import by_reference, compact
from pymc_fiducial.samplers.explicit.ability_move import update_abilities
from pymc_fiducial.samplers.explicit.arrays import (
    ABILITIES,
    BASES,
    FRAME,
    JOINT,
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
from pymc_fiducial.samplers.explicit.item_move import update_group
from pymc_fiducial.samplers.explicit.joint_move import Joint, update_jointly
from pymc_fiducial.samplers.explicit.population_move import update_population
from pymc_fiducial.samplers.explicit.record import record
from pymc_fiducial.samplers.explicit.tilt_move import tilt_factors


@compact
def run_sweeps(
    layout: Layout, state: State, tuning: Tuning, work: Work, joint: Joint, draws: Draws
) -> None:
    """Fill `draws`, with ``tuning.sweeps`` sweeps before each."""
    layout_, state_, joint_ = by_reference(layout), by_reference(state), by_reference(joint)
    tuning_, work_, draws_ = by_reference(tuning), by_reference(work), by_reference(draws)
    n_groups, sweeps, moves = len(layout.group_values), tuning.sweeps[0], tuning.moves[0]
    for draw in range(len(draws.values)):
        for _ in range(sweeps):
            invert_bases(layout_, state_, work_)
            if len(state.correlation) and moves & ABILITIES:
                update_abilities(layout_, state_, tuning_, work_)
            if layout.moving[0] and moves & BASES:
                wander_border(layout_, state_, work_)
            density = 0.0
            for group in range(n_groups):
                density += update_group(layout_, state_, tuning_, work_, group)
            if moves & JOINT:
                update_jointly(layout_, state_, tuning_, work_, joint_, density)
            if moves & TILTS:
                tilt_factors(layout_, state_, tuning_, work_)
            if moves & POPULATION:
                update_population(layout_, state_, work_)
            if moves & FRAME:
                update_frame(layout_, state_, work_)
            tuning.learning_rate[0] /= 1.0 + tuning.learning_rate[0]
        record(layout_, state_, work_, draws_, draw)
