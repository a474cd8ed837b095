"""Worker processes that do not run the user's script again."""

import multiprocessing
import os
import sys
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from types import ModuleType

_MOST_ON_WINDOWS = 61  # the limit of ProcessPoolExecutor


class _Process(SpawnProcess):
    def start(self) -> None:
        """Hide the main module, which the new process would import; it is sent all it needs."""
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main


class _Context(SpawnContext):
    Process = _Process


def worker_context() -> BaseContext:
    """Fork where Python would, and otherwise spawn without need of a ``__main__`` guard."""
    method = multiprocessing.get_start_method(allow_none=True)
    forks = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
    return multiprocessing.get_context("fork") if forks else _Context()


def pool_size(cores: int | None) -> int:
    """Return how many processes a pool gets: by default, one for each CPU that may be used."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    size = cores or usable or 1
    return min(size, _MOST_ON_WINDOWS) if sys.platform == "win32" else size
