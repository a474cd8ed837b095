"""The rows of items that the data cannot bound, which a table has beside those of its fit."""

import pandas as pd

from pymc_fiducial.fits.metrics import row_layout
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import why_unbounded


def unbounded_rows(design: Design, metric: str) -> dict[str, str]:
    """Say why each row, of the items that an estimable `design` has left out, is unbounded."""
    reasons = why_unbounded(design.whole)
    return {
        label: reasons[item]
        for rows in (row_layout(design.whole.spec, metric) if reasons else ())
        for label, item in zip(rows.labels, rows.item.tolist(), strict=True)
        if item in reasons
    }


def with_unbounded_rows(
    table: pd.DataFrame, design: Design, metric: str, consequence: str
) -> pd.DataFrame:
    """Put the `unbounded_rows` in their places in a table, empty but for their notes."""
    if not (reasons := unbounded_rows(design, metric)):
        return table
    order = pd.Index(
        [label for rows in row_layout(design.whole.spec, metric) for label in rows.labels]
    )
    order = order.union(table.index, sort=False)
    table = table.reindex(order[order.isin([*table.index, *reasons])])
    return table.assign(note=table["note"].fillna(pd.Series(reasons) + f": {consequence}"))
