"""The coverage study: how often each kind of interval holds the truth."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from pymc_fiducial.arguments import check_at_least, check_max_slope, check_prob
from pymc_fiducial.builders.priors import Priors
from pymc_fiducial.fits.metrics import METRICS
from pymc_fiducial.ml.maximize import check_feasible
from pymc_fiducial.progress import progress_bar
from pymc_fiducial.studies.checkpoint import Checkpoint, Finished
from pymc_fiducial.studies.coverage_table import coverage_table
from pymc_fiducial.studies.methods import WALD, checked_methods
from pymc_fiducial.studies.nuts import Nuts
from pymc_fiducial.studies.quantities import QUANTITIES
from pymc_fiducial.studies.replicate import Intervals, Study, replicate
from pymc_fiducial.studies.simulation import as_truth
from pymc_fiducial.studies.truth import check_sample
from pymc_fiducial.workers import pool_size, worker_context

_MOST_PENDING = 1024

type Task = tuple[int, int]  #: a sample size, and the number of a data set


def coverage_study(
    truth: Any,
    n_persons: int | Iterable[int],
    n_datasets: int = 1000,
    *,
    methods: str | Iterable[str] = ("fiducial", *WALD),
    metric: str | Iterable[str] = "slope-intercept",
    prob: float = 0.95,
    missing: float = 0.0,
    priors: Priors | None = None,
    draws: int = 700,
    chains: int = 1,
    max_slope: float = 20.0,
    random_seed: int | np.random.Generator | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Simulate data sets, and count how often each method's intervals hold the true values.

    Parameters
    ----------
    truth
        A `TrueModel`; or a fit, whose medians or maximum likelihood estimates count as true.
    n_persons : int or list of int
        The sample sizes, over all groups. Groups and covariates are as in `simulate`.
    n_datasets : int
        The number of data sets of each size.
    methods : list of str
        Any of ``"fiducial"``, ``"bayesian"``, ``"wald-hessian"`` and ``"wald-cross-product"``.
        All see the same data sets.
    metric : str or list of str
        What to follow: metrics of `summary`, ``"reliability"``, ``"score"``, kinds of `curves`,
        or methods of `rotate` other than ``"crawford_ferguson"``. Only the metrics have Wald
        intervals.
    prob : float
        The nominal probability of the intervals.
    missing : float
        The chance that any one response is missing.
    priors : mapping, optional
        The priors of the Bayesian method, as for the model builders.
    draws, chains : int
        The size of each fiducial or Bayesian fit.
    max_slope : float
        The bound on fiducial draws and on maximum likelihood estimates of slopes.
    random_seed : int or Generator, optional
        A seed gives the same table however the work is spread or interrupted.
    checkpoint : path, optional
        A file that records each data set as it finishes. The same call then resumes from it, and
        may also ask for further sample sizes or data sets.
    cores : int, optional
        The number of local processes. By default, one for each CPU.
    executor : concurrent.futures.Executor, optional
        Runs the work instead, such as ``client.get_executor()`` of Dask. It is left running.
    progressbar : bool
        Whether to show progress.
    model : pymc.Model, optional
        The model of a fit given as `truth`, if it is not from one of this package's builders.

    Returns
    -------
    DataFrame
        A row for each ``n_persons``, ``method`` and ``parameter``, with these columns:

        - ``true``: the true value.
        - ``coverage``, ``mc_error``: the share of intervals that held it, and its standard error.
        - ``too_low``, ``too_high``: the shares that lay wholly below and wholly above it.
        - ``median_length``: the median length of the intervals.
        - ``intervals``, ``no_interval``: how many data sets gave one, and how many did not.
        - ``note``: what went wrong, and in how many data sets.

        ``attrs["refusals"]`` counts the reasons why whole data sets were refused, and
        ``attrs["random_seed"]`` repeats the study.
    """
    truth, methods = as_truth(truth, model), checked_methods(methods)
    sizes, metrics = _one_or_more("n_persons", n_persons), _one_or_more("metric", metric)
    for size in sizes:
        check_sample(size, missing)
    for name in metrics:
        if not isinstance(name, str) or name not in QUANTITIES:
            raise ValueError(f"Unknown metric {name!r}. Choose among {list(QUANTITIES)}.")
    if "logits" in metrics and len(METRICS.keys() & metrics) > 1:
        raise ValueError(
            "The rows of 'logits' have the names of other metrics' rows, on another scale. Give "
            "it a study of its own."
        )
    for name, count in {"n_datasets": n_datasets, "draws": draws, "chains": chains}.items():
        check_at_least(name, count, 1)
    check_prob(prob)
    check_max_slope(max_slope)
    _check_workers(cores, executor)
    if priors is not None and "bayesian" not in methods:
        raise ValueError(
            "`priors` count only for the Bayesian method. Add 'bayesian' to `methods`."
        )
    if set(WALD) & set(methods):
        try:
            check_feasible(truth.design.spec)
        except ValueError as refusal:
            raise ValueError(f"{refusal} Pass methods='fiducial'.") from None

    record = None if checkpoint is None else Checkpoint(checkpoint)
    if random_seed is None and record is not None:
        random_seed = record.entropy
    study = Study(
        truth=truth,
        methods=methods,
        metrics=metrics,
        prob=float(prob),
        missing=float(missing),
        draws=int(draws),
        chains=int(chains),
        max_slope=float(max_slope),
        entropy=_entropy(random_seed),
        nuts=Nuts(truth.design, priors) if "bayesian" in methods else None,
    )
    _ = study.true_values  # Once for all workers, and before a checkpoint is begun.
    finished: Finished = {} if record is None else record.resume(study)
    wanted = [(int(size), index) for size in sizes for index in range(n_datasets)]
    tasks = [task for task in wanted if task not in finished]
    with (
        progress_bar("Data sets", len(wanted), show=progressbar) as advance,
        closing(_run(study, tasks, cores, executor)) as results,
    ):
        advance(len(wanted) - len(tasks))
        for task, intervals in results:
            finished[task] = intervals
            if record is not None:
                record.add(*task, intervals)
            advance(1)
    return coverage_table(study, {task: finished[task] for task in wanted})


def _one_or_more(name: str, value: Any) -> tuple[Any, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    values = tuple(dict.fromkeys(value)) if several else (value,)
    if not values:
        raise ValueError(f"`{name}` is empty.")
    return values


def _check_workers(cores: int | None, executor: Executor | None) -> None:
    if cores is not None:
        check_at_least("cores", cores, 1)
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"`executor` must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    if executor is not None and cores is not None:
        raise ValueError("Pass `cores` or `executor`, not both.")


def _entropy(seed: int | np.random.Generator | None) -> int:
    if isinstance(seed, int | np.integer) and seed >= 0:
        return int(seed)
    return int(np.random.default_rng(seed).integers(2**63))


def _run(
    study: Study, tasks: list[Task], cores: int | None, executor: Executor | None
) -> Generator[tuple[Task, dict[str, Intervals]]]:
    """Yield each task with its result, in the order in which they finish."""
    waiting = iter(tasks)
    with ExitStack() as stack:
        if executor is None:
            workers = min(pool_size(cores), len(tasks) - 1)
            # The first data set always runs here, so that workers find the sampler compiled.
            for task in islice(waiting, 1 if workers > 1 else None):
                yield task, replicate(study, *task)
            if workers <= 1:
                return
            executor = stack.enter_context(ProcessPoolExecutor(workers, worker_context()))
        pending: dict[Future, Task] = {}
        stack.callback(lambda: [future.cancel() for future in pending])
        while True:
            for task in islice(waiting, _MOST_PENDING - len(pending)):
                pending[executor.submit(replicate, study, *task)] = task
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
