"""Items whose responses repeat another item's."""

import numpy as np
from scipy import sparse, special

from pymc_fiducial.factors.reference import item_correlations
from pymc_fiducial.model.design import Design

#: Copies correlate at least this much, though correlations from few persons are shrunk.
_SUSPECT = 0.7
#: The log odds against any two items agreeing by chance, were they independent.
_SURPRISE = 8.0


def copied_items(design: Design) -> dict[int, tuple[int, bool]]:
    """Find each item's twin, if it has one, and whether that is reversed.

    Twins agree for all who answered both, and those persons vary too much for this to be chance.
    """
    sizes = np.abs(item_correlations(design))
    np.fill_diagonal(sizes, 0.0)
    suspects, responses = np.flatnonzero(sizes.max(axis=1) > _SUSPECT), design.responses
    cells = np.isin(responses.item, suspects)
    table = sparse.csc_array(
        (responses.category[cells] + 1, (responses.person[cells], responses.item[cells])),
        shape=(design.n_persons, design.n_items),
    )
    twins = {}
    for item in suspects.tolist():
        other = int(sizes[item].argmax())
        pair = table[:, [item, other]].toarray()
        first, second = pair[pair.all(axis=1)].T
        entropy = len(first) * special.entr(np.bincount(first) / len(first)).sum()
        same, mirrored = np.ptp(first - second) == 0, np.ptp(first + second) == 0
        if (same or mirrored) and entropy > _SURPRISE + np.log(sizes.size / 2):
            twins[item] = other, bool(mirrored)
    return twins
