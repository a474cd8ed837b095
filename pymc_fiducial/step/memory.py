"""Refusing a run whose draws would not fit in memory."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import psutil
import pymc as pm

from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.variables import free_variables, random_point

# PyMC holds the draws once as it records them, and again as it joins the chains.
_COPIES = 2
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _total_memory() -> int:
    """Return the machine's bytes, or a Linux container's if it has fewer."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = int(psutil.virtual_memory().total)
    return min(total, int(limit)) if limit.isdigit() else total


def check_memory(
    model: pm.Model, stored: Collection[str] | None, n_draws: int, ability_names: list[str]
) -> None:
    """Raise a MemoryError that says what to pass, if the `stored` variables' draws do not fit."""
    variables = [v for v in model.unobserved_RVs if stored is None or v.name in stored]
    rng = np.random.default_rng(0)
    values = evaluate(variables, random_point(free_variables(model, rng), rng))
    needed, present = _COPIES * sum(x.nbytes for x in values) * n_draws, _total_memory()
    if needed > present:
        fewer = "fewer draws or chains (draws=, chains=), with more sweeps= for each"
        remedy = f"Call pf.sample(store_abilities=False), or ask for {fewer}."
        raise MemoryError(
            f"Storing {n_draws:,} draws of {sum(x.size for x in values):,} values takes "
            f"{needed / 1e9:,.1f} GB, and this machine has {present / 1e9:,.1f} GB. "
            + (remedy if any(v.name in ability_names for v in variables) else f"Ask for {fewer}.")
        )
