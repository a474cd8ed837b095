"""Items whose responses repeat another item's."""

import numpy as np
from scipy import sparse, special

from pymc_fiducial.factors.pairs import MOST_PAIRS, product_table
from pymc_fiducial.factors.reference import PRIOR_PERSONS, standard_scores
from pymc_fiducial.model.design import Design

#: Copies correlate at least this much, though correlations from few persons are shrunk.
_SUSPECT = 0.7
#: The log odds against any two items agreeing by chance, were they independent.
_SURPRISE = 8.0


def copied_items(design: Design) -> dict[int, tuple[int, bool]]:
    """Find each item's twin, if it has one, and whether that is reversed.

    Twins agree for all who answered both, and those persons vary too much for this to be chance.
    """
    suspects, responses = _nearest_items(design), design.responses
    if not suspects:
        return {}
    cells = np.isin(responses.item, list(suspects))
    table = sparse.csc_array(
        (responses.category[cells] + 1, (responses.person[cells], responses.item[cells])),
        shape=(design.n_persons, design.n_items),
    )
    twins = {}
    for item, other in suspects.items():
        pair = table[:, [item, other]].toarray()
        first, second = pair[pair.all(axis=1)].T
        entropy = len(first) * special.entr(np.bincount(first) / len(first)).sum()
        same, mirrored = np.ptp(first - second) == 0, np.ptp(first + second) == 0
        if (same or mirrored) and entropy > _SURPRISE + np.log(design.n_items**2 / 2):
            twins[item] = other, bool(mirrored)
    return twins


def _nearest_items(design: Design) -> dict[int, int]:
    """Map each item that correlates like a copy to the one with which it correlates most."""
    responses, nearest = design.responses, dict[int, int]()
    scores = product_table(responses, standard_scores(responses, design.points))
    answered = product_table(responses, np.ones(len(responses), np.float32))
    pairs = np.minimum(answered.T @ responses.answered.astype(np.float32), design.n_items).sum()
    step = int(design.n_items * MOST_PAIRS / max(pairs, MOST_PAIRS))
    for start in range(0, design.n_items, step):
        products, together = (x[:, start : start + step].T @ x for x in (scores, answered))
        row, other = (abs(products) - _SUSPECT * together > _SUSPECT * PRIOR_PERSONS).nonzero()
        row, other = (x[start + row != other] for x in (row, other))
        if len(row):
            sizes = abs(products[row, other]) / (together[row, other] + PRIOR_PERSONS)
            order = np.lexsort([-other, sizes, row])  # an item's last entry stays
            nearest |= dict(zip((start + row[order]).tolist(), other[order].tolist(), strict=True))
    return nearest
