"""The compile cache: when it is used, stale, damaged or cannot be written."""

import gc
import logging
import sys
from importlib import import_module

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from pytensor.link.numba import cache as pytensor_cache

from pymc_fiducial.compiled import cache
from pymc_fiducial.samplers.explicit.sweep import run_sweeps


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Return a function that runs a kernel as a new process would, with a cache of its own."""
    (tmp_path / "tripling.py").write_text(
        "from collections import namedtuple\n"
        "from pymc_fiducial.compiled.options import kernel\n"
        "Group = namedtuple('Group', 'x')\n"
        "@kernel\ndef triple(group):\n    group.x[0] *= 3\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for module in (cache, pytensor_cache):
        monkeypatch.setattr(module, "NUMBA_CACHE_PATH", tmp_path)

    def run():
        cache._check_cache.cache_clear()
        sys.modules.pop("tripling", None)
        module = import_module("tripling")
        group = module.Group(np.ones(1))
        cache.run_kernel(module.triple, group)
        return group.x.item()

    return run


def test_a_kernel_compiles_once_and_says_so(new_process, caplog):
    with caplog.at_level(logging.INFO, "pymc"):
        assert new_process() == new_process() == 3
    assert caplog.text.count("Compiling") == 1
    assert gc.isenabled()


def test_the_cache_key_follows_every_kernel_that_a_sweep_calls(monkeypatch):
    original, keys = cache.inspect.getsource, set()
    moves = [f"samplers.explicit.{name}" for name in ("sweep", "frame_move", "cells")]
    for edited in [None, *moves, "compiled.lanes", "compiled.options", "compiled.references"]:
        module = sys.modules.get(f"pymc_fiducial.{edited}")
        monkeypatch.setattr(
            cache.inspect, "getsource", lambda m, module=module: original(m) + "#" * (m is module)
        )
        cache.kernel_sources.cache_clear()
        keys.add(cache.cache_key(run_sweeps))
    cache.kernel_sources.cache_clear()
    assert len(keys) == 7


@pytest.mark.parametrize(("suffix", "share"), [("nbc", 0.5), ("nbi", 0.5), ("nbi", 0)])
def test_a_truncated_file_is_compiled_again_and_others_stay(new_process, tmp_path, suffix, share):
    assert new_process() == 3
    files = set(tmp_path.glob("*.nb?"))
    cache._check_cache.__wrapped__()
    assert set(tmp_path.glob("*.nb?")) == files
    damaged = [path for path in files if path.suffix == f".{suffix}"]
    for path in damaged:
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert damaged
    assert new_process() == 3


def test_a_read_only_cache_says_how_to_move_it(new_process, monkeypatch):
    def refuse(*args):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(IndexDataCacheFile, "save", refuse)
    with pytest.raises(OSError, match="PYTENSOR_FLAGS=base_compiledir=DIR"):
        new_process()
