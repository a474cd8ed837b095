"""Scanning all items for differential item functioning."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
import pymc as pm

from pymc_fiducial.arguments import check_at_least, check_max_slope, check_prob
from pymc_fiducial.array_types import Bools
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.fits.item_draws import positions
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.linking.comparison import FEWEST_TO_SEARCH, compare_calibrations
from pymc_fiducial.linking.effects import effect_tables, group_rows, item_notes, parameter_gaps
from pymc_fiducial.linking.groups import as_one_population, calibrate, calibrated_items, check_alone
from pymc_fiducial.linking.report import DIFScan
from pymc_fiducial.linking.significance import holm
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.rescaling import rescaled
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.progress import track
from pymc_fiducial.step.run_checks import checked_model

_FEWEST_DRAWS = 50
_REFUSED = {
    Feature.FACTORS: "Scan the items of each factor by themselves.",
    Feature.COVARIATES: "Build the model without covariates=.",
    Feature.FIXED_INTERCEPTS: "Build the model without fixed=, and name those items in anchors=.",
}
_COLUMNS = ["effect", "lower", "upper", "flagged", "unsigned", "unsigned_lower", "unsigned_upper"]


def dif(
    model: pm.Model | None = None,
    anchors: Iterable[Hashable] | None = None,
    prob: float = 0.95,
    *,
    draws: int = 500,
    chains: int = 2,
    max_slope: float = 20.0,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
) -> DIFScan:
    """Find the items on which a group scores differently from the reference at equal ability.

    Each group is fitted by itself, and each of its draws is linked to one of the reference's.

    Parameters
    ----------
    model : pymc.Model, optional
        A model on one factor that was built with ``by=``. By default, that of the enclosing
        ``with`` block.
    anchors : list, optional
        Items that are known to be free of DIF. By default each draw is linked through a majority
        of the items that agree, leaving out any that the model has in ``dif=``.
    prob : float
        The probability of each interval, and of flagging no item that is free of DIF.
    draws, chains, max_slope, random_seed
        As in `sample`, for the fit of each group.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    DIFScan

    Warns
    -----
    UserWarning
        If too many items differ for any link to be trusted, or if named anchors disagree.
    """
    check_prob(prob)
    check_at_least("draws", draws, _FEWEST_DRAWS)
    check_at_least("chains", chains, 1)
    check_max_slope(max_slope)
    design, rng = read_model(checked_model(model)).design, np.random.default_rng(random_seed)
    scan = scan_design(design, anchors, prob, rng, progressbar, draws, chains, max_slope)
    for group in scan.trusted.index[~scan.trusted]:
        rows = scan.items.loc[group]
        caution = (
            f"Too many items differ between {group!r} and {scan.reference!r} for any link to be "
            "trusted: other anchors would flag other items, and move the group's mean. Name items "
            "that are comparable by their content in anchors=."
        )
        if anchors is not None:
            odd = listing(rows["p_value"][rows["anchor"] > 0].nsmallest(1).index, noun="item")
            caution = (
                f"The anchors disagree about the link of {group!r} to {scan.reference!r}, {odd} "
                "most of all, so it cannot be trusted. Choose others, or leave out anchors=."
            )
        warnings.warn(caution, stacklevel=2)
    return scan


def scan_design(
    design: Design,
    anchors: Iterable[Hashable] | None,
    prob: float,
    rng: np.random.Generator,
    progressbar: bool = False,
    draws: int = 500,
    chains: int = 2,
    max_slope: float = 20.0,
) -> DIFScan:
    """Return the result of `dif` for a design."""
    _check_model(design)
    names, home = design.spec.labels.groups, design.spec.first_group
    pooled = as_one_population(design)
    items, chosen = pd.Index(pooled.spec.labels.items), pooled.responses.counts > 0
    designs = [as_one_population(design, g) for g in range(len(names))]
    for name, own in zip(names, designs, strict=True):
        check_alone(own, name)
    usable = _usable(design, designs, items, anchors)
    loadings = np.zeros((len(items), 1))
    loadings[~pooled.unbounded] = reference_loadings(pooled.estimable)
    sides = [
        calibrate(own, chosen, loadings, rng, draws=draws, chains=chains, max_slope=max_slope)
        for own in track(designs, "Fitting the groups", show=progressbar)
    ]

    kept = [calibrated_items(own, chosen) for own in designs]
    tables, tests, gaps, links, trusted = {}, {}, {}, {}, {}
    linked = {names[home]: sides[home]}
    for g, candidates in usable.items():
        both, name = kept[g] & kept[home], names[g]
        focal, reference = (sides[k].select(both[kept[k]]) for k in (g, home))
        found = compare_calibrations(focal, reference, candidates[both], anchors is None, rng)
        table, tests[name] = effect_tables(focal, reference, found.link, prob)
        table = table.assign(p_value=found.p_values, anchor=found.anchors.mean(axis=0))
        notes = item_notes({name: designs[g], names[home]: designs[home]})
        tables[name] = table.reindex(items).fillna({"anchor": 0.0}).assign(note=notes)
        links[name], trusted[name] = found.link, found.trusted
        moved = rescaled(sides[g].spec, sides[g].draws, found.link[:, 0], np.exp(found.link[:, 1]))
        linked[name] = replace(sides[g], draws=moved)
        gaps[name] = parameter_gaps(linked[name], sides[home], prob)

    table = pd.concat(tables, names=["group", "item"])
    table["p_adjusted"] = holm(table["p_value"].to_numpy())
    table["flagged"] = table["p_adjusted"] < 1 - prob
    sound = pd.Series(trusted, name="trusted").rename_axis("group")
    if anchors is not None:
        sound &= ~(table["flagged"] & (table["anchor"] > 0)).groupby("group", sort=False).any()
    return DIFScan(
        table[[*_COLUMNS, "p_value", "p_adjusted", "anchor", "note"]],
        pd.DataFrame(list(tests.values()), sound.index),
        group_rows(links, sound, chains, prob),
        pd.concat(gaps, names=["group", "parameter"]),
        sound,
        names[home],
        prob,
        linked,
    )


def _check_model(design: Design) -> None:
    spec = design.spec
    if len(spec.labels.groups) < 2:
        raise ValueError(
            "pf.dif compares groups, and this model has none. Build it with by=, as in "
            "pf.two_pl(responses, by=group)."
        )
    for feature, advice in _REFUSED.items():
        spec.require(spec.features - {feature}, "pf.dif", advice)


def _usable(
    design: Design, designs: list[Design], items: pd.Index, anchors: Iterable[Hashable] | None
) -> dict[int, Bools]:
    """Mark the items that may anchor each focal group, and refuse too few."""
    labels, home = design.spec.labels, design.spec.first_group
    split = [item in labels.splits for item in labels.items]
    allowed = ~items.isin(list(compress(design.responses.sources, split)))
    if anchors is not None:
        allowed = np.isin(np.arange(len(items)), positions(anchors, tuple(items), "item"))
    allowed &= ~designs[home].unbounded
    usable = {g: allowed & ~own.unbounded for g, own in enumerate(designs) if g != home}
    for g, marks in usable.items():
        if marks.sum() < (FEWEST_TO_SEARCH if anchors is None else 1):
            need = f"Finding anchors takes {FEWEST_TO_SEARCH}; name them in anchors="
            raise ValueError(
                f"Groups {labels.groups[g]!r} and {labels.groups[home]!r} have too few common "
                f"items that can be anchors: {listing(items, where=marks) or 'none'}. An anchor's "
                f"responses vary in both. {need if anchors is None else 'Name other anchors'}, "
                "or choose another reference=."
            )
    return usable
