"""Progress bars that appear only once the work turns out to be long, and silence on request."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

#: Work that ends within this many seconds shows no bar.
PATIENCE = 1.0


@contextmanager
def progress_bar(
    description: str, total: int | None, *, show: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of units just finished, out of `total`.

    The bar shows in a terminal, or in a notebook that has ipywidgets, and is cleared at the end.
    """
    console = Console(stderr=True)
    can_redraw = find_spec("ipywidgets") is not None if console.is_jupyter else console.is_terminal
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task = progress.add_task(description, total=total)
    due = time.monotonic() + PATIENCE

    def advance(units: int) -> None:
        progress.advance(task, units)
        if show and can_redraw and not progress.live.is_started and time.monotonic() >= due:
            progress.start()

    try:
        yield advance
    finally:
        if progress.live.is_started:
            progress.stop()


@contextmanager
def hushed(options: Mapping[str, Any]) -> Iterator[None]:
    """Log only warnings, here and in PyMC, if these sampling options turn the progress bar off."""
    logger = logging.getLogger("pymc")
    level = logger.level
    if options.get("quiet") or not options.get("progressbar", True):
        logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


def track[T](
    steps: Iterable[T], description: str, *, total: int | None = None, show: bool = True
) -> Iterator[T]:
    """Iterate over `steps` under a `progress_bar`."""
    if total is None and isinstance(steps, Sized):
        total = len(steps)
    with progress_bar(description, total, show=show) as advance:
        for step in steps:
            yield step
            advance(1)
