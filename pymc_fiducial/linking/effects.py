"""The tables of a scan for DIF."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.diagnostics import DISAGREE, diagnose
from pymc_fiducial.fits.metrics import metric_rows
from pymc_fiducial.linking.calibration import NODES, WEIGHTS, Calibration, placed
from pymc_fiducial.messages import joined_notes, listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import why_unbounded

_LIMITS = ["median", "lower", "upper"]
_LOOSE = 10  # the ratio of a standard deviation's limits


def effect_tables(
    focal: Calibration, reference: Calibration, link: Floats, prob: float
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the signed and unsigned effects of each item, and of their sum."""
    points = reference.points()
    gaps = focal.scores(NODES, points)
    gaps -= reference.scores(placed(link), points)
    table = _effects(gaps, prob).set_axis(list(focal.items))
    # A constant item's slope is made up, so only its level can be compared.
    table.loc[focal.constant | reference.constant, "unsigned":] = np.nan
    return table, _effects(gaps.sum(axis=-1, keepdims=True), prob).iloc[0]


def _effects(gaps: Floats, prob: float) -> pd.DataFrame:
    """Summarize (draw, node, row) gaps between curves.

    Noise never cancels in a draw's absolute gap, which so serves only as the upper limit. The
    median and lower limit take the gap in the direction that the draws have on average. Choosing
    that direction has two degrees of freedom, for which the limit is widened as Scheffé's is.
    """
    signed = _limits(WEIGHTS @ gaps, prob)
    directed = np.einsum("dpr,pr->dr", gaps, WEIGHTS[:, None] * np.sign(gaps.mean(axis=0)))
    median, lower, _ = _limits(directed, prob)
    widening = np.sqrt(special.chdtri(2, 1 - prob) / special.chdtri(1, 1 - prob))
    columns = dict(zip(["effect", "lower", "upper"], signed, strict=True)) | {
        "unsigned": np.maximum(median, np.abs(signed[0])),
        "unsigned_lower": np.maximum(median - widening * (median - lower), 0),
        "unsigned_upper": _limits(WEIGHTS @ np.abs(gaps), prob)[2],
    }
    return pd.DataFrame(columns)


def parameter_gaps(linked: Calibration, reference: Calibration, prob: float) -> pd.DataFrame:
    """Tabulate the differences in each parameter that belongs to one item, and means the same."""
    own, other = _parameters(linked), _parameters(reference)
    shared = [key for key in own if key in other]
    gaps = np.reshape([own[key] - other[key] for key in shared], (len(shared), len(linked)))
    return pd.DataFrame(_limits(gaps.T, prob).T, [label for label, _ in shared], _LIMITS)


def _parameters(side: Calibration) -> dict[tuple[str, bytes], Floats]:
    """Key draws by their label and, unless the logits are cumulative, their item's categories."""
    spec, found = side.spec, {}
    meanings = spec.possible & ~spec.items_with("descending")[:, None]
    for metric in "slope-intercept", "difficulty":
        for rows in metric_rows(spec, side.draws, metric):
            for row, item in enumerate(rows.item):
                if item >= 0 and not side.constant[item]:
                    found[rows.labels[row], meanings[item].tobytes()] = rows.values[:, row]
    return found


def group_rows(
    links: dict[Hashable, Floats], trusted: pd.Series, chains: int, prob: float
) -> pd.DataFrame:
    """Tabulate the focal groups' means and standard deviations, as `summary` does."""
    means, logs = np.transpose(list(links.values()))
    values = np.hstack([means, np.exp(logs)])
    labels = [f"{name}[{group}]" for name in ("group_mean", "group_sd") for group in links]
    diagnostics = diagnose(values.reshape(chains, -1, len(labels)))
    loose = np.ptp(np.quantile(logs, interval_levels(0.95), axis=0), axis=0) > np.log(_LOOSE)
    causes = {
        "too many items differ to trust the link": ~np.tile(trusted, 2),
        "the responses barely determine the scale": np.tile(loose, 2),
        DISAGREE: diagnostics.disagree,
    }
    table = pd.DataFrame(_limits(values, prob).T, labels, _LIMITS)
    return table.assign(**diagnostics.columns, note=joined_notes(causes.items(), len(labels)))


def item_notes(designs: dict[Hashable, Design]) -> list[str]:
    """Say what each item lacks in either of two groups."""
    chosen = [design.responses.counts > 0 for design in designs.values()]
    notes: list[list[str]] = [[] for _ in chosen[0]]
    for (group, design), lacking in zip(
        designs.items(), np.any(chosen, 0) & ~np.array(chosen), strict=True
    ):
        reasons = why_unbounded(design)
        for item in np.flatnonzero(lacking.any(axis=1) & ~design.unbounded).tolist():
            reasons[item] = (
                f"nobody chose {listing(design.spec.labels.categories, where=lacking[item])}"
            )
        for item, reason in reasons.items():
            notes[item].append(f"{reason} in {group}")
    return ["; ".join(texts) for texts in notes]


def _limits(values: Floats, prob: float) -> Floats:
    """Return the (3, row) medians and limits of (draw, row) values."""
    return np.quantile(values, [0.5, *interval_levels(prob)], axis=0, method="weibull")
