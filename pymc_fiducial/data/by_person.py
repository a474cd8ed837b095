"""Matching what the user says of each person, such as a group or a count, to the responses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.labels import as_list, suggestion
from pymc_fiducial.messages import listing


def detach(frame: pd.DataFrame, arguments: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Look up the `arguments` that name columns, and take all their columns out of the table."""
    found, taken = {}, []
    for argument, values in arguments.items():
        listed = argument == "covariates" and isinstance(values, list | tuple | pd.Index)
        if isinstance(values, str) or (listed and all(isinstance(x, str) for x in values)):
            for name in (name for name in as_list(values) if name not in frame):
                hint = suggestion(name, frame.columns, "columns") if frame.size else ""
                raise ValueError(
                    f"{argument}= names {name!r}, which is not a column of the responses. "
                    + (hint or "Pass the values themselves, indexed by person.")
                )
            values = frame[as_list(values)]
        if isinstance(values, pd.Series | pd.DataFrame | Mapping):
            given = [(values.name, values)] if isinstance(values, pd.Series) else values.items()
            taken += [name for name, x in given if name in frame and frame[name].equals(x)]
        found[argument] = values
    return frame.drop(columns=taken) if taken else frame, found


def by_person(values: Any, persons: pd.Index, argument: str) -> pd.DataFrame:
    """Return a row for each person: pandas objects are matched by label, and arrays by position."""
    if isinstance(values, Mapping):
        values = pd.Series(values) if argument != "covariates" else _from_columns(values, persons)
    if hasattr(values, "to_pandas"):  # xarray has labels, Polars and Arrow have none
        labelled, values = hasattr(values, "coords"), values.to_pandas()
        values = (
            values.set_axis(persons) if not labelled and len(values) == len(persons) else values
        )
    if isinstance(values, pd.Series):
        values = values.to_frame("x1" if values.name is None else values.name)
    if not isinstance(values, pd.DataFrame):
        if np.ndim(values) not in (1, 2) or len(values) != len(persons):
            raise ValueError(
                f"{argument}= needs {len(persons):,} values, one for each person; got shape "
                f"{np.shape(values)}."
            )
        values = pd.DataFrame(values).set_axis(persons)
        values.columns = [f"x{k + 1}" for k in range(values.shape[1])]
    if values.shape[1] != 1 and (argument != "covariates" or not values.shape[1]):
        raise ValueError(f"{argument}= has {values.shape[1]} columns. Pass one.")
    return values if values.index.equals(persons) else _by_label(values, persons, argument)


def _from_columns(columns: Mapping[Any, Any], persons: pd.Index) -> pd.DataFrame:
    matched = {name: by_person(x, persons, "covariates") for name, x in columns.items()}
    return pd.DataFrame({name: x.iloc[:, 0].array for name, x in matched.items()}, persons)


def _by_label(values: pd.DataFrame, persons: pd.Index, argument: str) -> pd.DataFrame:
    if values.index.nlevels == 2 > persons.nlevels:  # indexed as long responses are
        values = values.droplevel(1)
    if not values.index.is_unique:
        codes = [pd.factorize(x)[0] for x in (values.index, *(x for _, x in values.items()))]
        values = values[~pd.DataFrame(np.transpose(codes)).duplicated().to_numpy()]
    repeated = values.index[values.index.duplicated()]
    lacking = persons[~persons.isin(values.index)]
    if len(repeated) or len(lacking):
        labels = listing((lacking if len(lacking) else repeated).unique(), noun="person")
        raise ValueError(
            f"{argument}= is matched by label, but has {'no' if len(lacking) else 'more than one'} "
            f"value for {labels}; its labels begin with {listing(values.index[:2])}. Give it each "
            f"person's label once or, to match by position, pass {argument}.to_numpy()."
        )
    return values.iloc[values.index.get_indexer(persons)].set_axis(persons)
