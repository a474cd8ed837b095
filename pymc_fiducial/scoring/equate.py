"""True-score equating of two forms."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import BAND_NAMES, bands
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit
from pymc_fiducial.messages import listing
from pymc_fiducial.scoring.curves import curve_draws
from pymc_fiducial.scoring.forms import Items, check_keys, group_position, read_form
from pymc_fiducial.scoring.mixtures import typical_moments

_DRAWS = 1000
#: Standard deviations from the persons' mean: close together there, and far enough for asymptotes.
_GRID = np.sinh(np.linspace(-5.0, 5.0, 201))
_MIDDLE, _ONE_SD = len(_GRID) // 2, 18


def equate(
    idata: xr.DataTree,
    source: Iterable[Hashable],
    target: Iterable[Hashable],
    *,
    group: Hashable | None = None,
    prob: float = 0.95,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Find the score on one form that is equivalent to each sum score on another.

    Two scores are equivalent if the same ability makes each the expected score on its form. The
    lowest scores of the forms are equivalent, and so are the highest. Scores that no ability
    expects, such as those below the sum of the chances to guess, are placed on a straight line
    between the last that one does and the forms' ends.

    Parameters
    ----------
    idata, prob, model
        As in `curves`.
    source, target : list
        The items of the two forms, which are summed as in `score_table`. They may overlap, and
        must all measure the same one factor.
    group : optional
        Whose parameters to use for items with DIF; by default the reference's.

    Returns
    -------
    DataFrame
        A row for each score on `source`, with ``median``, ``lower`` and ``upper`` on `target`.
        The limits are for the error of the conversion, and not for that of a person's score.
    """
    check_prob(prob)
    scores, values = fit_equivalents(read_item_fit(idata, model), source, target, group, prob)
    return pd.DataFrame(values, scores, BAND_NAMES[:3])


def fit_equivalents(
    fit: Fit, source: Items, target: Items, group: Hashable | None, prob: float
) -> tuple[pd.Index, Floats]:
    """Return the source's scores and their (score, column) equivalents, for a fit as read."""
    design, spec = fit.design, fit.design.spec
    home = group_position(spec, group)
    forms = [read_form(design, names, home) for names in (source, target)]
    measured = spec.map.loads[[*forms[0].items, *forms[1].items]].any(axis=0)
    if measured.sum() != 1:
        raise ValueError(
            "Equating needs forms that measure the same one factor, but these load on "
            f"{listing(spec.labels.factors, where=measured) or 'none'}. Choose the items of one "
            "factor, or fit a model with one."
        )
    factor, draws = int(measured.argmax()), item_draws(fit, _DRAWS)
    mean, scale = typical_moments(design, draws)[:, factor]
    expected = np.array(
        [
            form.offset
            + curve_draws("item", spec, mean + scale * _GRID, draws, form.items, home, factor)[0]
            for form in forms
        ]
    )
    rises = np.median(expected[..., _MIDDLE + _ONE_SD] - expected[..., _MIDDLE - _ONE_SD], axis=1)
    if rises.prod() <= 0:
        raise ValueError(
            "One form's scores rise with ability and the other's do not, so none are equivalent. "
            "Name the reverse-keyed items in the builder's reverse=."
        )
    check_keys(fit, forms)
    knots = [
        np.pad(_rising(curves), [(0, 0), (1, 1)], constant_values=[(0, 0), form[2:]])
        for curves, form in zip(expected[..., :: int(np.sign(rises[0]))], forms, strict=True)
    ]
    scores = pd.RangeIndex(forms[0].lowest, forms[0].highest + 1, name="score")
    found = np.array([np.interp(scores.values, *pair) for pair in zip(*knots, strict=True)])
    found[:, [0, -1]] = forms[1].lowest, forms[1].highest
    return scores, bands(found, prob)[:3].T


def _rising(curves: Floats) -> Floats:
    """Level (draw, point) curves off wherever, seen from the middle, they would turn back."""
    below = np.minimum.accumulate(curves[:, _MIDDLE::-1], axis=1)
    return np.hstack([below[:, :0:-1], np.maximum.accumulate(curves[:, _MIDDLE:], axis=1)])
