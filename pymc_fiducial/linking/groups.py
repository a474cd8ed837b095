"""Calibrating each group of a design by itself."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.symmetry import align
from pymc_fiducial.linking.calibration import Calibration
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeProbit
from pymc_fiducial.model.identification import check_design, unidentified
from pymc_fiducial.model.parameters import Bounds, Rows
from pymc_fiducial.model.responses import Coding
from pymc_fiducial.model.specify import specify
from pymc_fiducial.samplers.chain import sample_design


def as_one_population(design: Design, group: int | None = None) -> Design:
    """Return one group's persons, or else all, on their own scale. Items with DIF are joined."""
    spec, responses = design.spec, design.responses
    items, source = responses.distinct_sources()
    first = np.unique(source, return_index=True)[1]
    if group is not None:
        responses = responses.select(np.flatnonzero(responses.groups == group))
    rows, guesses = spec.map, dict[str, Any]()
    if rows.fixed.guesses.size:
        own = rows.leading.guesses[first, 0]
        guesses = {
            "fixed_guesses": np.where(own < 0, rows.fixed.guesses[first, 0], np.nan),
            "common_guess": rows.ties.guesses.any(),
        }
    scales = {
        item: responses.scale(responses.items[j]) for item, j in zip(items, first, strict=True)
    }
    responses = replace(responses, item=source[responses.item], items=tuple(items), scales=scales)
    return Design.of(
        replace(responses, group=None, coding=Coding()),
        np.ones((len(items), 1), bool),
        spec.labels.factors,
        family=[spec.families[j] for j in first],
        common_slope=rows.tied[first, 0],
        bounds=Bounds(slopes=spec.bounds.select(first).slopes),
        **guesses,
    )


def check_alone(design: Design, group: Hashable) -> None:
    """Refuse a group whose own responses cannot calibrate its items."""
    try:
        check_design(design)
        if unidentified(design.estimable).all():
            raise ValueError("Too few of its items vary to identify their slopes.")
    except ValueError as refusal:
        raise ValueError(
            f"pf.dif fits each group by itself, and cannot fit group {group!r}. {refusal} "
            "Merge it with another group, or leave its persons out."
        ) from None


def calibrated_items(design: Design, chosen: Bools) -> Bools:
    """Mark the items that get curves, given the (item, category) choices of all groups."""
    return ~design.unbounded | (design.constant >= 0) & (chosen.sum(axis=1) > 1)


def calibrate(
    design: Design, chosen: Bools, loadings: Floats, rng: np.random.Generator, **options: Any
) -> Calibration:
    """Sample a group's `calibrated_items`, with the factor turned as the (item, 1) `loadings` are.

    An item that is constant here gets a curve that gives its category a share by Jeffreys' law,
    and the rest to the neighbours. Its slope scatters around the one that the loadings suggest.
    """
    kept, spec = calibrated_items(design, chosen), design.estimable.spec
    # A generator of its own gives each group its own pilot.
    draws = sample_design(design.estimable, seed=int(rng.integers(2**63)), **options)
    draws = align(spec, draws.apply(np.concatenate), loadings[~design.unbounded])
    counts, constant = design.responses.counts[kept], design.unbounded[kept]
    if not constant.any():
        return Calibration.of(spec, draws, counts.sum(axis=1))

    whole, n_draws = design.spec.select(kept), len(draws.slopes)
    ranks, own = chosen[kept].cumsum(axis=1), counts.argmax(axis=1, keepdims=True)
    near = chosen[kept] & (np.abs(ranks - np.take_along_axis(ranks, own, axis=1)) <= 1)
    spec = specify(
        whole.labels,
        np.where(constant[:, None], near, whole.possible),
        whole.map.free,
        family=[
            CumulativeProbit() if x else own
            for x, own in zip(constant, whole.families, strict=True)
        ],
        common_slope=whole.map.tied[:, 0] & ~constant,
    )
    rows = Rows._make(np.full((n_draws, *x.shape), np.nan) for x in spec.map.fixed)
    for all_items, sampled in zip(rows, draws.rows, strict=True):
        if all_items.size:
            all_items[:, ~constant] = sampled
    masses = rng.gamma(((counts + 0.5) * near)[constant], size=(n_draws, *near[constant].shape))
    above = 1 - masses.cumsum(axis=-1)[..., :-1] / masses.sum(axis=-1, keepdims=True)
    slopes = np.tan(np.arcsin(loadings[kept][constant])) * rng.lognormal(
        0, 0.4, above[..., :1].shape
    )
    rows.slopes[:, constant] = slopes
    rows.intercepts[:, constant] = special.ndtri(above.clip(1e-12, 1 - 1e-12)) * np.hypot(1, slopes)
    return replace(
        Calibration.of(spec, draws.with_rows(rows), counts.sum(axis=1)), constant=constant
    )
