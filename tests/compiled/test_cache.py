"""The compile cache when it is damaged or cannot be written."""

from importlib import import_module

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from pytensor.link.numba import cache

from pymc_fiducial.compiled import op


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Return a function that runs a kernel as a new process would, with a cache of its own."""
    (tmp_path / "tripling.py").write_text(
        "from pymc_fiducial.compiled.options import kernel\n"
        "@kernel\ndef triple(group):\n    group[0][0] *= 3\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for module in (cache, op):
        monkeypatch.setattr(module, "NUMBA_CACHE_PATH", tmp_path)

    def run():
        op._check_cache.cache_clear()
        group = (np.ones(1),)
        op._compile.__wrapped__(import_module("tripling").triple, 1, 0)(group)
        return group[0].item()

    return run


@pytest.mark.parametrize(("suffix", "share"), [("nbc", 0.5), ("nbi", 0.5), ("nbi", 0)])
def test_a_truncated_file_is_compiled_again_and_others_stay(new_process, tmp_path, suffix, share):
    assert new_process() == 3
    files = set(tmp_path.glob("*.nb?"))
    op._check_cache.__wrapped__()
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
