"""CPU seconds for maximum likelihood with standard errors, against R's mirt and PyPI's mirt.

    python benchmarks/ml.py [--rscript RSCRIPT] [--python PYTHON] [CASE ...]

`RSCRIPT` must have mirt installed, and `PYTHON` the PyPI package of that name. R runs with its
defaults. PyPI's mirt runs with its default 21 nodes, and with the fewest nodes that bring its log
likelihood within 0.01 of the accurate one. Each figure is the best of several runs.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import designs
import pandas as pd
import pymc as pm

import pymc_fiducial as pf

CASES = {
    "2pl-1000x20": (designs.ordinary(20), 1000, 0.0),
    "2pl-10000x50": (designs.ordinary(50), 10_000, 0.0),
    "2pl-10000x50-missing": (designs.ordinary(50), 10_000, 0.1),
    "graded-1000x20": (designs.ordinary(20, 5), 1000, 0.0),
    "graded-10000x50": (designs.ordinary(50, 5), 10_000, 0.0),
    "bifactor-1000x24": (designs.bifactor(24), 1000, 0.0),
    "exploratory-1000x20": (designs.exploratory(20, 2), 1000, 0.0),
}

NODES = (21, 31, 41, 61, 101, 151, 201)

R_SCRIPT = """
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
fit <- function() switch(arguments[2],
  bifactor = bfactor(data, rep(1:3, each = ncol(data) / 3), SE = TRUE, verbose = FALSE),
  exploratory = mirt(data, 2, SE = TRUE, verbose = FALSE),
  mirt(data, 1, SE = TRUE, verbose = FALSE))
seconds <- c()
while (length(seconds) < 4 && sum(seconds) < 3)
  seconds <- c(seconds, sum(system.time(result <- fit())[1:2]))
cat(min(seconds), sprintf("%.4f", extract.mirt(result, "logLik")))
"""

PYTHON_SCRIPT = """
import sys, time, mirt, numpy as np
data = np.genfromtxt(sys.argv[1], delimiter=",", skip_header=1, filling_values=-1).astype(int)
nodes = int(sys.argv[3])
def fit():
    if sys.argv[2] == "bifactor":
        return mirt.bfactor(data, np.repeat(range(3), data.shape[1] // 3), n_quadpts=nodes)
    model = "GRM" if sys.argv[2] == "graded" else "2PL"
    return mirt.fit_mirt(data, model, n_factors=1 + (sys.argv[2] == "exploratory"), n_quadpts=nodes)
seconds = []
while len(seconds) < 10 and sum(seconds) < 3:
    started = time.process_time()
    result = fit()
    seconds.append(time.process_time() - started)
print(min(seconds), result.log_likelihood)
"""


def build(kind: str, truth: pf.TrueModel, table: pd.DataFrame) -> pm.Model:
    """Return the model of one case."""
    if kind == "bifactor":
        return pf.bifactor(table, designs.groups(truth))
    if kind == "exploratory":
        return pf.exploratory(table, truth.design.n_factors)
    return pf.graded(table) if kind == "graded" else pf.two_pl(table)


def best_time(work: Callable[[], object]) -> float:
    """Return the least CPU time of up to ten runs."""
    seconds: list[float] = []
    while len(seconds) < 10 and sum(seconds) < 3:
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def run_rival(command: list[str], script: str, table: pd.DataFrame) -> tuple[float, float]:
    """Return the seconds and the log likelihood that a program's script prints for a table."""
    with tempfile.TemporaryDirectory() as folder:
        script_path, data_path = Path(folder) / "script", Path(folder) / "responses.csv"
        script_path.write_text(script)
        table.to_csv(data_path, index=False)
        command = [command[0], str(script_path), str(data_path), *command[1:]]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, log_likelihood = map(float, output.split()[-2:])
    return seconds, log_likelihood


def measure(case: str, rscript: str | None, python: str | None) -> dict[str, float]:
    """Time one case, and report how far each rival's log likelihood lies from ours."""
    truth, n_persons, missing = CASES[case]
    kind = case.split("-")[0]
    table = pf.simulate(truth, n_persons, missing=missing, random_seed=1)
    model = build(kind, truth, table)
    row = {
        "fit_ml": best_time(lambda: pf.fit_ml(model).summary()),
        "with builder": best_time(lambda: pf.fit_ml(build(kind, truth, table)).summary()),
    }
    ours = pf.fit_ml(model).log_likelihood
    if rscript:
        seconds, theirs = run_rival([rscript, kind], R_SCRIPT, table)
        row |= {"R": seconds, "R error": theirs - ours}
    for nodes in NODES if python else ():
        seconds, theirs = run_rival([python, kind, str(nodes)], PYTHON_SCRIPT, table)
        if nodes == NODES[0]:
            row |= {"PyPI": seconds, "PyPI error": theirs - ours}
        row |= {"nodes": nodes, "PyPI, more nodes": seconds, "its error": theirs - ours}
        if abs(theirs - ours) < 0.01:
            break
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rscript")
    parser.add_argument("--python")
    options = parser.parse_args()
    rows = {case: measure(case, options.rscript, options.python) for case in options.cases}
    print(pd.DataFrame(rows).T.round(3).to_string())
