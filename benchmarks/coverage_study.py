"""The coverage study of docs/coverage.md.

    python benchmarks/coverage_study.py --checkpoints DIR [PART ...]

It runs the conditions whose "section: name" matches a PART, and resumes if it is stopped.
benchmarks/results/coverage.csv keeps a row for each condition, method and kind of quantity.
"""

import argparse
import re
import time
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
from coverage_conditions import SECTIONS

from pymc_fiducial.studies import coverage
from pymc_fiducial.studies.nuts import Nuts

RESULTS = Path(__file__).parent / "results" / "coverage.csv"
#: The figure's condition, whose every row is kept.
SHOWN, SHOWN_ROWS = ("items", "100x9, hard"), RESULTS.with_name("coverage-hard.csv")


def summarize(table: pd.DataFrame) -> pd.DataFrame:
    """Reduce a study's table to a row for each method and kind of quantity, or group's own."""
    names = table.index.get_level_values("parameter")
    kinds = names.where(names.str.startswith("group_"), names.str.split("[").str[0])
    return table.groupby(["method", kinds.str.removesuffix("_error").rename("quantity")]).agg(
        rows=("coverage", "size"),
        datasets=("intervals", "max"),
        coverage=("coverage", "mean"),
        lowest=("coverage", "min"),
        too_low=("too_low", "mean"),
        too_high=("too_high", "mean"),
        length=("median_length", "median"),
    )


def run(key: tuple[str, str], arguments: dict[str, Any], checkpoints: Path) -> None:
    """Run a condition, and put its rows in place of any earlier ones."""
    started = time.process_time()
    with mock.patch.object(coverage, "Nuts", arguments.pop("sampler", Nuts)):
        path = checkpoints / f"{' '.join(key)}.jsonl"
        table = coverage.coverage_study(**arguments, checkpoint=path)
    rows = pd.concat({key: summarize(table)}, names=["section", "condition"])
    print(rows.droplevel([0, 1]).round(3).to_string())
    seconds = time.process_time() - started
    print(f"{key}: {seconds:.0f} CPU s here; refused: {table.attrs['refusals']}\n", flush=True)
    if RESULTS.exists():
        earlier = pd.read_csv(RESULTS, index_col=rows.index.names)
        rows = pd.concat([earlier[~earlier.index.droplevel([2, 3]).isin([key])], rows])
    rows.sort_index().to_csv(RESULTS, float_format="%.4g")
    if key == SHOWN:
        table.to_csv(SHOWN_ROWS, float_format="%.4g")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""], help="by default, all conditions")
    parser.add_argument("--checkpoints", type=Path, required=True, help="a folder for raw results")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--datasets", type=int, help="instead of each condition's own number")
    options = parser.parse_args()
    for section, conditions in SECTIONS.items():
        for name, condition in conditions().items():
            if any(re.search(part, f"{section}: {name}") for part in options.parts):
                size = options.datasets or condition["n_datasets"]
                condition |= {"n_datasets": size, "cores": options.cores}
                run((section, name), condition, options.checkpoints)
