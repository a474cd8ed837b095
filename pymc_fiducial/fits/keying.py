"""Items that run against their factor, and factors whose items do not agree on a direction."""

import logging
import math
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.bands import median_and_limits
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.messages import listing

_log = logging.getLogger("pymc.fiducial")

MISKEYED = "runs against the other items: check the key"
TOSS_UP = "direction is a toss-up: settle it with reverse="
#: Loadings lean one way if their sum is surely this share of their sizes: six items against four.
_LEAN = 0.2
_DRAWS = 1000


class Keying(NamedTuple):
    """What the signs of a fit's loadings suggest."""

    miskeyed: Bools  #: (item,)
    toss_up: Bools  #: (factor,)


def keying(fit: Fit, prob: float) -> Keying:
    """Judge each item on its main factor, by the loading's interval.

    The axes of an exploratory fit mean nothing until it is rotated, so they are not judged.
    """
    spec = fit.design.spec
    loadings = spec.loadings(item_draws(fit, min(_DRAWS, math.prod(fit.shape) // fit.n_parts)))
    median, lower, upper = median_and_limits(loadings, prob)
    general = general_factor(spec)
    main = np.abs(median).argmax(axis=1) if general is None else np.full(spec.n_items, general)
    main = main[:, None] == np.arange(spec.n_factors)
    judged, reflectable = np.ones(spec.n_factors, bool), np.zeros(spec.n_factors, bool)
    for group in symmetric_groups(spec):
        judged[group], reflectable[group] = len(group) == 1 or bool(fit.rotation), True
    signs = ((lower > 0).astype(int) - (upper < 0)) * (main & judged)
    signs[spec.items_with("nominal")] = 0

    direction = np.sign(np.sum(median * main, axis=0))
    against, opposed = signs * direction < 0, (signs > 0).any(axis=0) & (signs < 0).any(axis=0)
    lean = np.sum(direction * loadings * main, axis=1) / np.sum(
        np.abs(loadings) * main + 1e-12, axis=1
    )
    # One item alone is a matter of its key, unless it can outweigh the rest.
    needed = np.where(against.sum(axis=0) > 1, _LEAN, 0.0)
    split = opposed & (np.quantile(lean, (1 - prob) / 2, axis=0) < needed)
    return Keying((against & opposed & ~split).any(axis=1), split & reflectable)


def mention_toss_up(fit: Fit) -> None:
    """Log a warning for results that have no column of notes, if they may point either way."""
    if (toss_up := keying(fit, 0.95).toss_up).any():
        factors = listing(fit.design.spec.labels.factors, where=toss_up, noun="factor")
        _log.warning(
            f"The direction of {factors} is a toss-up, as about half the items run each way. "
            "Settle it by naming the reverse-keyed items in the builder's reverse=."
        )
