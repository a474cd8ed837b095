"""The result of the fit checks, and its verdict in words."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from pymc_fiducial.messages import listing

_WIDTH = 88
_MISFITS = {"sum scores": "largest gap", "correlations": "root mean square residual"}


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck:
    """Tables of predictive checks. Printing it gives the verdict.

    `test`, `items`, `pairs` and `groups` have the columns ``p_value``, for that row alone,
    ``p_adjusted``, which allows for all rows of all four, and ``flagged``. The columns
    ``expected``, ``lower`` and ``upper`` describe the replicates. Sum scores and rest scores are
    those of the whole test, with missing responses imputed. Categories score from 0 up, and those
    of a nominal item in the order of their slopes.

    Attributes
    ----------
    test : DataFrame
        The rows ``sum scores``, whose ``misfit`` is the largest gap between the observed and
        expected distribution functions, and ``correlations``, whose ``misfit`` is the root mean
        square of the pairs' residuals.
    items : DataFrame
        For each item, ``misfit`` is the root mean square gap between its observed and expected
        means in rest-score groups.
    pairs : DataFrame
        The correlation of each pair of items with at least 20 respondents in common, its
        ``residual``, and that residual as a ``z`` score.
    groups : DataFrame
        The mean score, and its ``z`` score, of each item that groups share, in each group of which
        at least 10 persons answered it. Empty without ``by=``.
    sum_scores : DataFrame
        The number of persons with each sum score.
    rest_scores : DataFrame
        Each item's mean response in its rest-score groups.
    kind : {"fiducial", "bayesian"}
    replicates : int
    prob : float
    """

    test: pd.DataFrame
    items: pd.DataFrame
    pairs: pd.DataFrame
    groups: pd.DataFrame
    sum_scores: pd.DataFrame
    rest_scores: pd.DataFrame
    kind: str
    replicates: int
    prob: float

    @property
    def flagged(self) -> bool:
        """Whether any check found misfit."""
        return any(x["flagged"].any() for x in (self.test, self.items, self.pairs, self.groups))

    def __repr__(self) -> str:
        source = "Fiducial" if self.kind == "fiducial" else "Bayesian posterior"
        lines = {
            name: f"{'FLAGGED' if row.flagged else 'not flagged'} "
            f"({_MISFITS[name]} {row.misfit:.3f}, adjusted p = {row.p_adjusted:.3f})"
            for name, row in self.test.iterrows()
        }
        lines["items"] = _worst(self.items, self.items["misfit"])
        lines["pairs"] = _worst(self.pairs, self.pairs["z"].abs(), " & ")
        if len(self.groups):
            lines["groups"] = _worst(self.groups, self.groups["z"].abs(), " in ")
        title = (
            f"{source} predictive checks: {self.replicates:,} replicates, "
            f"flags at {100 * (1 - self.prob):.3g}% over all checks"
        )
        paragraphs = [
            textwrap.fill(f"  {name:<14}{line}", _WIDTH, subsequent_indent=" " * 16)
            for name, line in lines.items()
        ]
        return "\n".join([title, *paragraphs])


def _worst(table: pd.DataFrame, size: pd.Series, joint: str = "") -> str:
    """Count the flagged rows, and name the worst of them."""
    if table.empty:
        return "none checked"
    flagged = size[table["flagged"]].sort_values(ascending=False).index
    count = f"{len(flagged):,} of {len(table):,} flagged"
    names = [joint.join(map(str, label)) for label in flagged] if joint else flagged
    return f"{count}: {listing(names, show=str)}" if len(flagged) else count
