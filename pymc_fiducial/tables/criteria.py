"""Turning the arguments of `rotate` into a checked criterion."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Floats
from pymc_fiducial.data.labels import storable
from pymc_fiducial.factors.rotation import Criterion, crawford_ferguson, distance_to, geomin
from pymc_fiducial.fits.item_draws import positions
from pymc_fiducial.messages import listing
from pymc_fiducial.model.spec import Labels

#: Each method, and the argument that belongs to it alone.
METHODS = {
    "varimax": None,
    "quartimin": None,
    "cf_varimax": None,
    "crawford_ferguson": "kappa",
    "geomin": "epsilon",
    "target": "target",
}


def read_criterion(
    labels: Labels,
    method: str,
    oblique: bool | None,
    listed: tuple[Hashable, ...] = (),
    **options: Any,
) -> tuple[Criterion, tuple[Hashable, ...]]:
    """Return the criterion and the names of the rotated factors.

    `options` holds ``kappa``, ``epsilon`` and ``target``; None means that one was not given.
    A target may name all the `listed` items, where the fit has left some of them out.
    """
    name = str(method).lower().replace("-", "_")
    if name not in METHODS:
        raise ValueError(f"Unknown rotation {method!r}. Choose one of {list(METHODS)}.")
    for owner, option in METHODS.items():
        if option is not None and options.get(option) is not None and owner != name:
            raise ValueError(f"`{option}` belongs to method={owner!r}, not to {method!r}.")
    if name == "varimax" and oblique:
        raise ValueError("Varimax is orthogonal. Its oblique counterpart is method='cf_varimax'.")
    oblique = name != "varimax" if oblique is None else bool(oblique)

    if name == "target":
        every = labels._replace(items=listed or labels.items)
        target, factors = _read_target(options.get("target"), every)
        target = target[positions(labels.items, every.items, "item")]
        _check_target(target, factors, oblique)
        return Criterion(distance_to(target), oblique, target), factors
    if name == "geomin":
        epsilon = 0.01 if options.get("epsilon") is None else options["epsilon"]
        if not isinstance(epsilon, Real) or not 0 < float(epsilon) < 1:
            raise ValueError(f"`epsilon` must lie strictly between 0 and 1; got {epsilon!r}.")
        return Criterion(geomin(float(epsilon)), oblique), labels.factors
    kappas = {"quartimin": 0.0, "crawford_ferguson": options.get("kappa")}
    kappa = kappas.get(name, 1 / len(labels.items))
    if not isinstance(kappa, Real) or not 0 <= float(kappa) <= 1:
        raise ValueError(f"Crawford-Ferguson needs `kappa` between 0 and 1; got {kappa!r}.")
    return Criterion(crawford_ferguson(float(kappa)), oblique), labels.factors


def _read_target(target: Any, labels: Labels) -> tuple[Floats, tuple[Hashable, ...]]:
    """Return (item, factor) values, NaN where unspecified, and the factors' names."""
    shape = (len(labels.items), len(labels.factors))
    if target is None:
        raise ValueError(
            "method='target' needs `target`: a mapping from each factor to its items, or a table "
            "of items by factors with NaN where a loading is left open."
        )
    if isinstance(target, Mapping):
        values, factors = np.zeros((shape[0], len(target))), tuple(storable(list(target)))
        for factor, members in enumerate(target.values()):
            values[positions(members, labels.items, "item"), factor] = np.nan
        # Nothing is said of an item that no factor lists.
        values[~np.isnan(values).any(axis=1)] = np.nan
    elif isinstance(target, pd.DataFrame):
        for axis in target.axes:
            if axis.has_duplicates:
                raise ValueError(f"`target` lists {listing(axis[axis.duplicated()])} twice.")
        values = np.full((shape[0], target.shape[1]), np.nan)
        rows = positions(target.index, labels.items, "item")
        values[rows] = target.to_numpy(dtype=float, na_value=np.nan)
        factors = tuple(storable(list(target.columns)))
    else:
        values, factors = np.ma.filled(np.ma.asarray(target, dtype=float), np.nan), labels.factors
    if values.shape != shape:
        raise ValueError(
            f"`target` has shape {values.shape}, but the fit has {shape[0]} items and "
            f"{shape[1]} factors."
        )
    if (np.abs(values) > 1).any():
        item, factor = np.argwhere(np.abs(values) > 1)[0]
        raise ValueError(
            f"The target of item {labels.items[item]!r} on {factors[factor]!r} is "
            f"{values[item, factor]}. Targets are standardized loadings, between -1 and 1."
        )
    return values, factors


def _check_target(target: Floats, factors: tuple[Hashable, ...], oblique: bool) -> None:
    """Refuse a target that many rotations would meet equally well."""
    counts, n_factors = np.sum(~np.isnan(target), axis=0), len(factors)
    order = np.argsort(counts, kind="stable")
    for rank, factor in enumerate(order):
        needed = n_factors - 1 if oblique else rank
        if counts[factor] < needed:
            raise ValueError(
                f"`target` specifies {counts[factor]} loadings on {factors[factor]!r}, too few "
                f"to settle the rotation. Specify at least {needed}, usually as zeros."
            )
    same = pd.DataFrame(target.T).duplicated().to_numpy()
    if same.any():
        raise ValueError(
            f"`target` has the same column for {factors[same.argmax()]!r} as for an earlier "
            "factor, so nothing tells them apart."
        )
