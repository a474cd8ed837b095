"""Coding the persons' groups and covariates, for a calibration and for new persons alike."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.data.cell_values import tidy
from pymc_fiducial.data.columns import plain
from pymc_fiducial.data.labels import as_text, storable, suggestion, text_index
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Coding, Responses

_MOST_LEVELS = 200
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def with_background(
    responses: Responses, by: pd.DataFrame | None, covariates: pd.DataFrame | None
) -> Responses:
    """Find a coding for a calibration's groups and covariates, a row a person, and apply it."""
    coding = Coding()
    if by is not None:
        coding = Coding(groups=_levels(by.iloc[:, 0], "by="))
    if covariates is not None:
        columns = {name: _covariate_levels(name, x) for name, x in _columns(covariates).items()}
        coding = coding._replace(levels=columns)
        coding = coding._replace(centres=tuple(_covariates(coding, covariates).mean(axis=0)))
    responses = coded_background(replace(responses, coding=coding), by, covariates)
    if covariates is not None:
        _refuse_collinear(responses)
    return responses


def coded_background(
    responses: Responses, by: pd.DataFrame | None, covariates: pd.DataFrame | None
) -> Responses:
    """Give responses the groups and covariates that their coding asks for."""
    coding = responses.coding
    for argument, given, known in (
        ("by", by, coding.groups),
        ("covariates", covariates, coding.levels),
    ):
        if given is None and known:
            raise ValueError(f"The fit has {argument}= with {listing(known)}. Pass it here too.")
        if given is not None and not known:
            raise ValueError(f"The model was built without {argument}=, so leave it out here.")
    return replace(
        responses,
        group=None if by is None else _positions(by.iloc[:, 0], coding.groups, "by=", "group"),
        covariates=None if covariates is None else _covariates(coding, covariates) - coding.centres,
    )


def reference_position(groups: tuple[Any, ...], reference: Any) -> int:
    """Find the reference among the groups; by default it is the first."""
    texts = list(map(_text, groups))
    if len(groups) == 1:
        raise ValueError(f"Every person is in group {groups[0]!r}. Leave out by=.")
    if reference is not None and _text(reference) not in texts:
        hint = suggestion(reference, groups, "groups") if groups else "Give the groups in by=."
        raise ValueError(f"reference= names {reference!r}, which is not a group. {hint}")
    return 0 if reference is None else texts.index(_text(reference))


def _text(label: Any) -> str:
    """Write what a label is matched by; a missing one is empty."""
    return as_text(label) if isinstance(label, tuple) else tidy(label)


def _levels(column: pd.Series, subject: str) -> tuple[Any, ...]:
    """List the distinct labels in sorted order, which for a categorical is its own."""
    _refuse_missing(column, column.isna(), subject)
    found = {_text(x): x for x in pd.factorize(column, sort=True)[1].tolist()}
    labels = [text if isinstance(x, str | bool) else plain(x) for text, x in found.items()]
    return tuple(storable(labels).tolist())


def _positions(column: pd.Series, levels: tuple[Any, ...], subject: str, noun: str) -> Ints:
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Index(list(map(_text, labels.tolist())), dtype=object)
    _refuse_missing(column, (texts == "")[codes], subject)
    positions = pd.Index(list(map(_text, levels)), dtype=object).get_indexer(texts)
    for label in labels[positions < 0].tolist():
        raise ValueError(
            f"{subject} has the {noun} {label!r}, which the calibration did not have. "
            + suggestion(label, levels, f"{noun}s")
        )
    return positions[codes]


def _refuse_missing(column: pd.Series, missing: Any, subject: str, fault: str = "missing") -> None:
    if missing.any():
        persons = listing(column.index[missing].unique(), noun="person")
        raise ValueError(
            f"{subject} is {fault} for {persons}. Fill in the values, or leave these persons out "
            "of the responses."
        )


def _columns(covariates: pd.DataFrame) -> dict[str, pd.Series]:
    names = text_index(covariates.columns)
    if not names.is_unique:
        repeated = listing(names[names.duplicated()].unique(), noun="column")
        raise ValueError(f"covariates= repeats the {repeated}. Give each its own name.")
    return {name: column for name, (_, column) in zip(names, covariates.items(), strict=True)}


def _covariate_levels(name: str, column: pd.Series) -> tuple[str, ...]:
    """Return the levels of a categorical column, and none for a numeric or boolean one."""
    if column.isna().all() or pd.api.types.infer_dtype(column) in _NUMERIC:
        return ()
    levels = tuple(map(_text, _levels(column, f"Covariate {name!r}")))
    if len(levels) == 1:
        raise _constant([name])
    if len(levels) > min(_MOST_LEVELS, len(column) / 2) or column.dtype.kind in "mM":
        raise ValueError(
            f"Covariate {name!r} is not numeric, and has {len(levels):,} different values such as "
            f"{listing(levels[:2])}. Convert it to numbers, merge its levels, or leave it out."
        )
    return levels


def _covariates(coding: Coding, covariates: pd.DataFrame) -> Floats:
    """Return (person, covariate) numbers, with an indicator for each level but the first."""
    columns, parts = _columns(covariates), []
    for name, levels in coding.levels.items():
        if name not in columns:
            raise ValueError(
                f"covariates= lacks the column {name!r}. {suggestion(name, columns, 'columns')}"
            )
        column, subject = columns[name], f"Covariate {name!r}"
        if levels:
            positions = _positions(column, levels, subject, "level")
            parts.append(positions[:, None] == np.arange(1, len(levels)))
        elif not column.isna().all() and pd.api.types.infer_dtype(column) not in _NUMERIC:
            raise ValueError(f"{subject} held numbers in the calibration. Pass numbers here too.")
        else:
            parts.append(column.to_numpy(float, na_value=np.nan))
            _refuse_missing(column, ~np.isfinite(parts[-1]), subject, "missing or infinite")
    return np.column_stack(parts).astype(float)


def _constant(names: list[str]) -> ValueError:
    return ValueError(
        f"Everyone who responded has the same value of {listing(names, noun='covariate')}. Leave "
        "it out of covariates=, which needs no constant: the intercepts stand for one."
    )


def _refuse_collinear(responses: Responses) -> None:
    """Refuse covariates whose coefficients the persons with responses cannot tell apart."""
    assert responses.covariates is not None
    names, active = np.array(responses.coding.covariates), responses.answered > 0
    if not pd.Index(names).is_unique:
        raise ValueError(f"The coded covariates {listing(names)} repeat a name. Rename a column.")
    values = responses.covariates[active]
    if (constant := (values == values[:1]).all(axis=0)).any():
        raise _constant(names[constant].tolist())
    values = (values - values.mean(axis=0)) / (values.std(axis=0) * np.sqrt(len(values)))
    within = (
        values - pd.DataFrame(values).groupby(responses.groups[active]).transform("mean").values
    )
    sizes, axes = np.linalg.eigh(within.T @ within)
    if (null := axes[:, sizes < 1e-10]).size:
        involved = listing(names, where=np.abs(null).max(axis=1) > 1e-4, noun="covariate")
        groups = " with the groups in by=" if np.linalg.norm(values @ null) > 1e-3 else ""
        raise ValueError(
            f"The {involved} cannot be told apart, being collinear{groups}. Leave one of these "
            "columns out of covariates=, or merge levels."
        )
