import subprocess
import sys

import pytest

from pymc_fiducial import workers

SCRIPT = """
import multiprocessing
print("script ran", flush=True)
multiprocessing.set_start_method(multiprocessing.get_all_start_methods()[-1])
import pymc_fiducial as pf
truth = pf.TrueModel([-1, 0, 1, 0.5], [1, 1.5, 2, 1])
model = pf.two_pl(pf.simulate(truth, 200, random_seed=0))
fits = [pf.sample(model, draws=20, chains=2, cores=n, quiet=True, random_seed=0) for n in (1, 2)]
assert fits[0].posterior.equals(fits[1].posterior)
table = pf.coverage_study(truth, 200, 3, methods="fiducial", draws=20, cores=2, random_seed=0)
assert (table["intervals"] + table["no_interval"] == 3).all()
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_where_python_does_not_fork(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "script ran\n"), run.stderr


@pytest.mark.parametrize(("platform", "size"), [("win32", 61), ("linux", 128)])
def test_a_pool_stays_within_the_limit_of_windows(monkeypatch, platform, size):
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda pid: range(128), raising=False)
    monkeypatch.setattr(workers.sys, "platform", platform)
    assert [workers.pool_size(cores) for cores in (None, 128, 3)] == [size, size, 3]
