"""The file that lets an interrupted coverage study resume.

Its first line describes the study, and each further line holds one finished data set, as JSON.
Lines are only ever added, so an interruption can spoil at most the one being written.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.studies.replicate import Intervals, Study

_FORMAT = "pymc_fiducial coverage study 1"

type Finished = dict[tuple[int, int], dict[str, Intervals]]  #: by sample size and number


class Checkpoint:
    """A study's finished data sets on disk."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser()
        self._header = self._read_header()

    @property
    def entropy(self) -> int | None:
        """The seed of the study in the file, if there is one."""
        return None if self._header is None else self._header["random_seed"]

    def resume(self, study: Study) -> Finished:
        """Return what is finished, or begin the file. Refuse the file of another study."""
        header = _describe(study)
        if self._header is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_text(json.dumps(header), encoding="utf-8")
            return {}
        changed = [name for name in header if header[name] != self._header.get(name)]
        if changed:
            raise ValueError(
                f"The checkpoint {self._path} is of a study that differs in {', '.join(changed)}. "
                "Use that study's arguments, or another file."
            )
        finished = {}
        with self._path.open(encoding="utf-8") as lines:
            next(lines)
            for line in lines:
                try:
                    n_persons, index, intervals = json.loads(line)
                except ValueError:
                    continue  # Cut short by an interruption, so that data set is done again.
                finished[n_persons, index] = intervals
        return finished

    def add(self, n_persons: int, index: int, intervals: dict[str, Intervals]) -> None:
        """Record a finished data set."""
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([n_persons, index, intervals]))

    def _read_header(self) -> dict[str, Any] | None:
        if not self._path.exists() or (self._path.is_file() and not self._path.stat().st_size):
            return None
        try:
            with self._path.open(encoding="utf-8") as file:
                header = json.loads(file.readline(2**20))
        except (ValueError, IsADirectoryError):
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise ValueError(
                f"{self._path} is not the checkpoint of a coverage study, and was left as it is. "
                "Name a new file."
            )
        return header


def _describe(study: Study) -> dict[str, Any]:
    spec, true = study.truth.design.spec, study.truth.parameters
    values = [x for x in true if x is not None]
    arrays: list[Any] = [*values, spec.map.free, *spec.bounds]
    names = [str(names) for names in (range(len(spec.labels.categories)), *spec.labels[:4])]
    structure: list[Any] = [spec.map.common_slope, spec.population.lkj_eta, names]
    if not spec.population.is_standard:
        persons = study.truth.design.responses
        arrays += [
            spec.map.free_intercepts,
            spec.item_groups(-1),
            persons.group,
            persons.covariates,
        ]
        structure += [spec.population.reference, spec.population.full_covariance]
    if set(spec.families) != {CumulativeLogit()} or spec.map.tied.any() != spec.map.common_slope:
        arrays += spec.map.ties
        structure += [family.name for family in spec.families]
    return {
        "format": _FORMAT,
        "truth": _digest([None if a is None else a.tolist() for a in arrays] + structure),
        "methods": list(study.methods),
        "metrics": list(study.metrics),
        "prob": study.prob,
        "missing": study.missing,
        "draws": study.draws,
        "chains": study.chains,
        "max_slope": study.max_slope,
        "random_seed": study.entropy,
        "priors": None if study.nuts is None else _digest(study.nuts.description),
    }


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
