import pytest

from pymc_fiducial import progress


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")


@pytest.mark.usefixtures("terminal")
def test_long_work_shows_its_description_literally(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    assert list(progress.track("abc", "slope[item] [/b]")) == ["a", "b", "c"]
    printed = capsys.readouterr()
    assert "slope[item] [/b]" in printed.err
    assert "3/3" in printed.err
    assert printed.out == ""


@pytest.mark.usefixtures("terminal")
@pytest.mark.parametrize(("patience", "show"), [(float("inf"), True), (0.0, False)])
def test_short_or_hidden_work_is_silent(monkeypatch, capsys, patience, show):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    assert sum(progress.track(range(4), "Adding", show=show)) == 6
    assert capsys.readouterr() == ("", "")


def test_nothing_is_written_to_a_log_file(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    assert sum(progress.track(range(4), "Adding")) == 6
    assert capsys.readouterr() == ("", "")
