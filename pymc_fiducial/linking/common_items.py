"""Finding the items that a fit has in common with another fit, or with a bank."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.builders.bank import Bank
from pymc_fiducial.data.labels import as_list, suggestion, text_index
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.linking.calibration import Calibration
from pymc_fiducial.linking.comparison import FEWEST_TO_SEARCH
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import KINDS, Guessing, ItemFamily, Kind, PartialCredit
from pymc_fiducial.scoring.banks import bank_design, refusals_of_bank

_ALIKE = "Calibrate the common items with the same model on both sides."
_BANK_ADVICE = (
    "To link without it, drop its row from the bank",
    "The bank's items and the fit's must be of the same family.",
)


def common_items(
    new: Fit, base: Fit | pd.DataFrame, anchors: Iterable[Hashable] | None
) -> tuple[Calibration, Calibration]:
    """Return both calibrations of the common items, with a draw of the base for each new one."""
    own = _calibration(new)
    names = text_index(own.items)
    if isinstance(base, pd.DataFrame):
        with refusals_of_bank(*_BANK_ADVICE):
            bank = Bank(base)
        chosen = _chosen(names, bank.items[bank.cuts.notna().any(axis=1)], anchors)
        rows = bank.table.loc[names[chosen]].dropna(axis=1, how="all")
        other = _bank_calibration(rows, new.design.select(chosen))
    else:
        other = _calibration(base)
        theirs = text_index(other.items)
        chosen = _chosen(names, theirs, anchors)
        other = other.select(theirs.get_indexer(names[chosen]))
    # Two fits with one seed may have used the same random numbers, draw for draw.
    other = other.take(np.arange(len(own))[::-1] * len(other) // len(own))
    own, other = _in_shared_categories(own.select(chosen), other)
    _check_families(own, other)
    return own, other


def _calibration(fit: Fit) -> Calibration:
    spec = fit.design.spec
    answered = np.where(spec.given, np.inf, fit.design.responses.counts.sum(axis=1))
    return Calibration.of(spec, item_draws(fit), answered)


def _chosen(names: pd.Index, theirs: pd.Index, anchors: Iterable[Hashable] | None) -> Bools:
    """Mark the common items, or the `anchors`."""
    chosen = names.isin(theirs)
    if anchors is not None:
        wanted = text_index(as_list(anchors))
        for side, known in ("fit", names), ("base", theirs):
            if len(unknown := wanted.difference(known, sort=False)):
                raise ValueError(
                    f"anchors= names {listing(unknown, noun='item')}, for which the {side} has no "
                    f"estimates. {suggestion(unknown[0], known, 'items with estimates')}"
                )
        chosen = names.isin(wanted)
    if chosen.sum() < (FEWEST_TO_SEARCH if anchors is None else 2):
        raise ValueError(
            f"There are too few common items: {listing(names[chosen]) or 'none'}. A link takes "
            f"{FEWEST_TO_SEARCH}, or 2 that anchors= names. Items are matched by name: the fit has "
            f"estimates for {listing(names)}, and the base for {listing(theirs) or 'none'}."
        )
    return chosen


def _bank_calibration(rows: pd.DataFrame, design: Design) -> Calibration:
    """Read a bank's rows for a design's items, which are of its families unless the rows say."""
    spec, bank = design.spec, Bank(rows)
    named = rows["family"] if "family" in rows else [None] * len(rows)
    families = []
    for name, own, chance in zip(named, spec.families, bank.chances, strict=True):
        family = KINDS[name].family if name in KINDS else own
        families.append(
            Guessing() if chance > 0 else own if family.descending and own.descending else family
        )
    kinds = [
        Kind(family, "binary" if family.guessed else "ordinal", tied)
        for family, tied in zip(families, spec.map.tied[:, 0], strict=True)
    ]
    responses = replace(design.responses, coding=design.responses.coding._replace(splits={}))
    with refusals_of_bank(*_BANK_ADVICE):
        spec = bank_design(bank, responses, kinds, families, guessing=0.0).spec
    sizes = pd.to_numeric(rows.reindex(columns=["n"])["n"], errors="coerce").to_numpy(float)
    return Calibration.of(spec, spec.unpack(np.empty((1, 0))), np.where(sizes > 0, sizes, np.inf))


def _in_shared_categories(*sides: Calibration) -> list[Calibration]:
    """Match categories by label, on the longer of the two scales."""
    labels = [text_index(side.spec.labels.categories) for side in sides]
    longest = max(labels, key=len)
    places: list[Ints] = [longest.get_indexer(x) for x in labels]
    if len(longest) == 2:
        return list(sides)
    if any((np.diff(x, prepend=-1) <= 0).any() for x in places):
        raise ValueError(
            "The families do not match, or the codes do not: the fit has the categories "
            f"{listing(labels[0], show=str)}, and the base {listing(labels[1], show=str)}. {_ALIKE}"
        )
    return [replace(x, recode=np.eye(len(longest))[k]) for x, k in zip(sides, places, strict=True)]


def _check_families(own: Calibration, other: Calibration) -> None:
    """Refuse items whose curves are of different kinds. Chance can empty a category, though."""
    counts = np.array([side.possible.sum(axis=1) for side in (own, other)])
    short = (counts == 2) & ~np.array([[side.spec.ordinal] for side in (own, other)])
    lengths = (counts.min(axis=0) == 2) & (counts.max(axis=0) > 3 - short.any(axis=0))
    slopes = other.draws.slopes[0, :, 0]
    ties = own.spec.map.tied[:, 0], other.spec.map.tied[:, 0]
    unequal = ties[0] & ~np.isclose(slopes, slopes[ties[0].argmax()])
    for j, item in enumerate(own.items):
        families = own.spec.families[j], other.spec.families[j]
        kinds = {_kind(x, int(counts[:, j].max())) for x in families}
        if len(kinds) > 1:
            problem = "is among the {.name} of the fit, but the {.name} of the base".format(
                *families
            )
        elif lengths[j]:
            problem = "has {} categories in the fit, but {} in the base".format(*counts[:, j])
        elif unequal[j] or ties[1][j] > ties[0][j]:
            problem = "has a common slope on one side, and its own on the other"
        else:
            continue
        raise ValueError(f"The families do not match: item {item!r} {problem}. {_ALIKE}")


def _kind(family: ItemFamily, n_categories: int) -> Hashable:
    if n_categories == 2 and not family.nominal:
        return family.scale, family.guessed
    return PartialCredit if isinstance(family, PartialCredit) else type(family)
