"""Counting the hits and misses of a coverage study's intervals."""

from collections import Counter

import numpy as np
import pandas as pd

from pymc_fiducial.studies.checkpoint import Finished
from pymc_fiducial.studies.replicate import Intervals, Study


def coverage_table(study: Study, finished: Finished) -> pd.DataFrame:
    """Return the table that `coverage_study` describes."""
    truth = pd.Series(study.true_values)
    groups: dict[tuple[int, str], list[Intervals]] = {}
    for (n_persons, _), found in finished.items():
        for method in study.methods:
            groups.setdefault((n_persons, method), []).append(found[method])
    table = pd.concat(_count(truth, group) for group in groups.values())
    # Levels in their order of appearance let pandas look rows up without sorting them.
    levels = [list(dict.fromkeys(size for size, _ in groups)), study.methods, truth.index]
    codes = np.indices([len(level) for level in levels]).reshape(3, -1)
    table.index = pd.MultiIndex(levels, codes, names=["n_persons", "method", "parameter"])
    refusals = Counter(found[study.methods[0]].get("refusal") for found in finished.values())
    del refusals[None]
    table.attrs.update(prob=study.prob, random_seed=study.entropy, refusals=dict(refusals))
    return table


def _count(truth: pd.Series, group: list[Intervals]) -> pd.DataFrame:
    lower, upper = (
        pd.DataFrame([intervals[side] for intervals in group], columns=truth.index)
        for side in ("lower", "upper")
    )
    counts = (lower.notna() & upper.notna()).sum()
    coverage = ((lower <= truth) & (upper >= truth)).sum() / counts
    notes: list[Counter[str]] = [Counter() for _ in truth]
    for text, rows in (note for intervals in group for note in intervals["notes"].items()):
        for row in rows:
            notes[row][text] += 1
    columns = {
        "true": truth,
        "coverage": coverage,
        "mc_error": np.sqrt(coverage * (1 - coverage) / counts),
        "too_low": (upper < truth).sum() / counts,
        "too_high": (lower > truth).sum() / counts,
        "median_length": (upper - lower).median(),
        "intervals": counts,
        "no_interval": len(group) - counts,
        "note": ["; ".join(f"{text} ({n})" for text, n in sorted(row.items())) for row in notes],
    }
    return pd.DataFrame(columns)
