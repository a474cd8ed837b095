"""The result of a scan for DIF, and its verdict in words."""

import textwrap
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.fits.bands import BAND_NAMES, bands
from pymc_fiducial.fits.item_draws import positions
from pymc_fiducial.linking.calibration import Calibration
from pymc_fiducial.messages import listing

_WIDTH = 88


@dataclass(frozen=True, eq=False, repr=False)
class DIFScan:
    """Tables of differential item functioning. Printing it gives the verdict.

    Effects are in score points. They average, over the focal group's abilities, its expected score
    less the reference's at the same ability. Every interval includes the error of the link.

    Attributes
    ----------
    items : DataFrame
        By focal group and item: the signed ``effect`` with ``lower`` and ``upper``; ``unsigned``,
        in which gaps of both signs add up, with its limits; ``p_value``, for DIF of any kind;
        ``p_adjusted`` and ``flagged``, which allow for all rows; ``anchor``, the share of draws
        in which the item linked the groups; and a ``note``.
    test : DataFrame
        By focal group: the same effects on the sum of the items that have them.
    groups : DataFrame
        Each focal group's mean and standard deviation, as `summary` gives them.
    parameters : DataFrame
        By focal group and row of `summary`: the group's value less the reference's.
    trusted : Series
        By focal group: false if too many items differ for its link to be trusted.
    reference : Hashable
    prob : float
    """

    items: pd.DataFrame
    test: pd.DataFrame
    groups: pd.DataFrame
    parameters: pd.DataFrame
    trusted: pd.Series
    reference: Hashable
    prob: float
    #: Each group's items on the reference's scale, the reference first.
    _calibrations: dict[Hashable, Calibration]

    def curves(self, items: Iterable[Hashable] | None = None) -> xr.Dataset:
        """Return the expected scores of some `items`, or of all, on the reference's scale.

        The variables are those of `pymc_fiducial.curves`, by ``group``, ``item`` and ``ability``.
        They are NaN where a group's responses cannot bound an item.
        """
        known = tuple(self.items.index.unique("item"))
        names = known if items is None else [known[j] for j in positions(items, known, "item")]
        sides, reference = self._calibrations, self._calibrations[self.reference]
        points = dict(zip(reference.items, reference.points(), strict=True))
        means, scales = np.c_[[0, 1], self.groups["median"].to_numpy().reshape(2, -1)]
        grid = np.linspace(min(means - 3 * scales), max(means + 3 * scales), 61)
        values = np.full((len(sides), len(names), len(BAND_NAMES), len(grid)), np.nan)
        for g, side in enumerate(sides.values()):
            found = pd.Index(side.items).get_indexer(names)
            for k in np.flatnonzero((found >= 0) & ~side.constant[found]):
                item = side.select([found[k]])
                scores = item.scores(grid, points.get(names[k], item.points()[0])[None])
                values[g, k] = bands(scores[..., 0], self.prob)
        dims = ("group", "item", "ability")
        coords = dict(zip(dims, (list(sides), list(names), grid), strict=True))
        variables = {name: (dims, values[:, :, k]) for k, name in enumerate(BAND_NAMES)}
        return xr.Dataset(variables, coords, {"prob": self.prob})

    def __repr__(self) -> str:
        lines = [
            f"DIF against {self.reference}: flags at {100 * (1 - self.prob):.3g}% over all items"
        ]
        for group, test in self.test.iterrows():
            rows = self.items.loc[group].sort_values("unsigned", ascending=False)
            effects = rows["effect"][rows["flagged"]]
            text = f"{group}: {len(effects):,} of {rows['effect'].count():,} items flagged"
            if len(effects):
                text += ": " + listing((f"{x} ({y:+.2f})" for x, y in effects.items()), show=str)
            text += ". On the sum score: {effect:+.2f} ({lower:+.2f} to {upper:+.2f}).".format(
                **test
            )
            if not self.trusted[group]:
                text += " DO NOT TRUST THIS: the items disagree too much about the link."
            lines.append(
                textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent=" " * 4)
            )
        return "\n".join(lines)
