"""Copying a chain's state into its draws."""

from pymc_fiducial.compiled.matrices import copy
from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.samplers.explicit.arrays import Draws, Layout, State


@kernel
def record(layout: Layout, state: State, draws: Draws, draw: int) -> None:
    """Record one draw, with the acceptance rates since the last."""
    for rate in range(len(state.tallies)):
        accepted, made = state.tallies[rate, 0], state.tallies[rate, 1]
        if made:
            state.tallies[rate, 2] = accepted / made
        draws.acceptance[draw, rate] = state.tallies[rate, 2]
        state.tallies[rate, 0] = state.tallies[rate, 1] = 0.0
    for value in range(draws.values.shape[1]):
        draws.values[draw, value] = state.values[value]
    draws.effect_sd[draw] = state.effect_sd[0]
    for d in range(len(state.correlation)):
        for group in range(len(state.covariance)):
            copy(state.covariance[group, d], draws.covariance[draw, group, d])
        for row in range(len(state.regression)):
            draws.regression[draw, row, d] = state.regression[row, d]
        if len(draws.abilities):
            for person, position in enumerate(layout.positions):
                draws.abilities[draw, person, d] = state.features[d + 1, position]
