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

    `test`, `items` and `pairs` have the columns ``p_value``, for that row alone, ``p_adjusted``,
    which allows for all rows of all three, and ``flagged``. The columns ``expected``, ``lower``
    and ``upper`` describe the replicates. Sum scores and rest scores are those of the whole test,
    with missing responses imputed.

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
    sum_scores : DataFrame
        The number of persons with each sum score, categories counted from 0.
    rest_scores : DataFrame
        Each item's mean response in its rest-score groups.
    kind : {"fiducial", "bayesian"}
    replicates : int
    prob : float
    """

    test: pd.DataFrame
    items: pd.DataFrame
    pairs: pd.DataFrame
    sum_scores: pd.DataFrame
    rest_scores: pd.DataFrame
    kind: str
    replicates: int
    prob: float

    @property
    def flagged(self) -> bool:
        """Whether any check found misfit."""
        return any(table["flagged"].any() for table in (self.test, self.items, self.pairs))

    def __repr__(self) -> str:
        source = "Fiducial" if self.kind == "fiducial" else "Bayesian posterior"
        lines = {
            name: f"{'FLAGGED' if row.flagged else 'not flagged'} "
            f"({_MISFITS[name]} {row.misfit:.3f}, adjusted p = {row.p_adjusted:.3f})"
            for name, row in self.test.iterrows()
        }
        lines["items"] = _worst(self.items, self.items["misfit"])
        lines["pairs"] = _worst(self.pairs, self.pairs["z"].abs())
        title = (
            f"{source} predictive checks: {self.replicates:,} replicates, "
            f"flags at {100 * (1 - self.prob):.3g}% over all checks"
        )
        paragraphs = [
            textwrap.fill(f"  {name:<14}{line}", _WIDTH, subsequent_indent=" " * 16)
            for name, line in lines.items()
        ]
        return "\n".join([title, *paragraphs])


def _worst(table: pd.DataFrame, size: pd.Series) -> str:
    """Count the flagged rows, and name the worst of them."""
    if table.empty:
        return "none checked"
    flagged = size[table["flagged"]].sort_values(ascending=False).index
    count = f"{len(flagged):,} of {len(table):,} flagged"
    return f"{count}: {listing(flagged, show=_name)}" if len(flagged) else count


def _name(label: object) -> str:
    return " & ".join(map(str, label)) if isinstance(label, tuple) else str(label)
