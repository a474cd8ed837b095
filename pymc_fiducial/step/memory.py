"""Refusing a run whose draws would not fit in memory."""

from pathlib import Path

import psutil

# PyMC holds the draws once as it records them, and again as it joins the chains.
_COPIES = 2
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _total_memory() -> int:
    """Return the machine's bytes, or a Linux container's if it has fewer."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = int(psutil.virtual_memory().total)
    return min(total, int(limit)) if limit.isdigit() else total


def check_memory(values_per_draw: int, n_draws: int, with_abilities: bool) -> None:
    """Raise a MemoryError that says what to pass, if this many draws cannot be stored."""
    needed, present = _COPIES * 8 * values_per_draw * n_draws, _total_memory()
    if needed > present:
        fewer = "fewer draws or chains (draws=, chains=), with more sweeps= for each"
        remedy = f"Call pf.sample(store_abilities=False), or ask for {fewer}."
        raise MemoryError(
            f"Storing {n_draws:,} draws of {values_per_draw:,} values takes {needed / 1e9:,.1f} "
            f"GB, and this machine has {present / 1e9:,.1f} GB. "
            + (remedy if with_abilities else f"Ask for {fewer}.")
        )
