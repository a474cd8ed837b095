"""Each move of the vertex sampler alone: it keeps the law, and it moves."""

from functools import cache

import arviz as az
import numpy as np
import pytest
from helpers.exact_cases import TOLERANCE, exact_design
from helpers.vertex_chains import BASIS, random_design, tuned_sampler

from pymc_fiducial.samplers.explicit import arrays
from pymc_fiducial.samplers.explicit import joint_move as joint

#: Each move, and the part of the state that it must change.
MOVES = {
    "ABILITIES": "features",
    "BASES": "slot_person",
    "ITEMS": "values",
    "SLICES": "values",
    "FRAME": "features",
    "JOINT": "values",
    "LOADINGS": "values",
    "TILTS": "correlation",
}
PARTS = ("values", "features", "correlation", *BASIS)


#: In the exact cases nearly everyone is in a basis, so these give the joint moves more to do.
ROOMY = {"one_factor": random_design(0, 30, 3, 2, 1), "four_factors": random_design(1, 60, 4, 2, 4)}
DESIGNS = ROOMY | {"three_correlated": random_design(2, 12, 6, 3, 3, lkj_eta=2.0)}
EXACT = ["two_pl", "two_factor", "graded", "common_slope", "correlated"]
JOINT = ["JOINT", "LOADINGS"]
PAIRS = [(name, move) for name in EXACT for move in MOVES if move not in (*JOINT, "TILTS")]
PAIRS += [("correlated", "TILTS"), ("three_correlated", "TILTS"), ("three_correlated", "FRAME")]
PAIRS += [(name, move) for name in ["two_pl", "two_factor", *ROOMY] for move in JOINT]


@cache
def settled_states(name):
    """A sampler, and states of its basic sweep, which other tests show to follow the law."""
    design = DESIGNS[name] if name in DESIGNS else exact_design(name)
    sampler, states = tuned_sampler(design), {part: [] for part in PARTS}
    sampler.tuning.tilts[:] = 0
    for _ in range(4000):
        sampler.draw(1, 20, False)
        for part in PARTS:
            states[part].append(getattr(sampler.state, part).copy())
    return sampler, {part: np.array(values) for part, values in states.items()}


def statistics(states, n_persons):
    """Bounded functions of the state that do not depend on orientation."""
    abilities = states["features"][:, 1:, :n_persons]
    in_basis = np.take_along_axis(abilities, states["slot_person"][:, None], axis=2)
    parts = [
        np.abs(states["values"]),
        abilities**2,
        abilities.mean(axis=2) ** 2,
        abilities[..., 1:] * abilities[..., :-1],
        np.abs(np.diff(in_basis, axis=2)),
        states["slot_sign"],
        states["slot_person"] / n_persons,
        states["correlation"] ** 2,
    ]
    return np.tanh(np.hstack([part.reshape(len(part), -1) / 2 for part in parts]))


@pytest.mark.parametrize(("name", "move"), PAIRS)
@pytest.mark.slow
def test_a_move_alone_keeps_the_law_and_moves(name, move):
    sampler, before = settled_states(name)
    if move in JOINT:
        sampler = tuned_sampler(sampler.design, "joint")
        sampler.joint.settings[[joint.STEP, joint.PAIRS]] = 0.12, 8  # short enough for the tails
    sampler.tuning.moves[0] = getattr(arrays, move)
    sampler.tuning.slices[:] = sampler.tuning.exchanges[:] = sampler.tuning.item_share[0] = 1
    sampler.tuning.tilts[:] = 4
    sampler.tuning.persistence[::2] = -0.5
    after = {part: np.empty_like(values) for part, values in before.items()}
    for k in range(len(before["values"])):
        for part in PARTS:
            getattr(sampler.state, part)[:] = before[part][k]
        sampler.draw(1, 5, False)
        for part in PARTS:
            after[part][k] = getattr(sampler.state, part)

    part = "features" if name in ROOMY else MOVES[move]
    changed = after[part] != before[part]
    tried = 0.15 if move == "LOADINGS" else 0.9  # that one only where a slope pins a weak factor
    assert changed.reshape(len(changed), -1).any(axis=1).mean() > tried
    n_persons = len(sampler.layout.positions)
    changes = statistics(after, n_persons) - statistics(before, n_persons)
    changes = changes[None, :, changes.std(axis=0) > 1e-6]
    errors = az.mcse(changes, chain_axis=0, draw_axis=1)
    assert np.max(np.abs(changes[0].mean(axis=0)) / errors) < TOLERANCE


@pytest.mark.parametrize("name", ["two_factor", "graded", "common_slope", "correlated"])
def test_the_frame_move_keeps_every_logit(name):
    design = exact_design(name)
    sampler = tuned_sampler(design)
    sampler.tuning.moves[0] = arrays.FRAME
    vectors, abilities, _ = sampler.draw(30, 1, True)
    draws = design.spec.unpack(vectors)
    logits = draws.intercepts[:, None, :, 0] + abilities @ draws.slopes.mT
    assert np.ptp(abilities, axis=0).min() > 0.01
    np.testing.assert_allclose(logits, logits[[0] * 30], atol=1e-4)
