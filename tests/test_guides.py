"""The code of the manual's guides, run from top to bottom as a reader would."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

DOCS = Path(__file__).parents[1] / "docs"
GUIDES = ["index", "calibrate", "factors", "groups", "linking", "choosing", "own-models"]


@pytest.mark.filterwarnings("ignore::Warning:bambi", "ignore::Warning:formulae")
@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_runs_to_a_result(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / f"{guide}.md").read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)  # real data earn some of the package's own
        warnings.filterwarnings("ignore", module="bambi|formulae")
        for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            exec(compile(block, f"{guide}.md", "exec"), names)
    plt.close("all")
    fits = names.get("fits", {"fit": names.get("fit")})
    assert all(fit["posterior"].sizes["draw"] > 0 for fit in fits.values())
