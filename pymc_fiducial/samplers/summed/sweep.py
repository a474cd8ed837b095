"""The summed sampler's sweep."""

from pymc_fiducial.compiled.matrices import copy
from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.samplers.summed.ability_move import update_abilities
from pymc_fiducial.samplers.summed.arrays import Sheet, SheetDraws
from pymc_fiducial.samplers.summed.item_move import update_items


@kernel
def run_summed(sheet: Sheet, draws: SheetDraws) -> None:
    """Fill `draws`, with ``sheet.sweeps`` sweeps before each."""
    sweeps, n_items = sheet.sweeps[0], draws.values.shape[2]
    for draw in range(len(draws.values)):
        for _ in range(sweeps):
            draws.acceptance[draw, 1] += update_items(sheet) / (sweeps * n_items)
            draws.acceptance[draw, 0] += update_abilities(sheet) / sweeps
        for k in range(2):
            copy(sheet.values[k, :n_items], draws.values[draw, k])
        copy(sheet.abilities, draws.abilities[draw])
