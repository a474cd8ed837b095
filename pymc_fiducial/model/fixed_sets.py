"""Finding a test's forms: fixed sets of items, each given to many persons."""

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints

_FEWEST_PERSONS, _MOST_FORMS, _MOST_FAILURES = 10, 64, 10
#: Sets that differ by fewer items are one form with omissions.
_FEWEST_ITEMS = 3
#: The share of a form's persons who may have answered an item outside it.
_STRAYS = 0.1


def fixed_sets(answered: sparse.csr_array) -> tuple[Bools, Floats]:
    """Return the (form, item) sets, and the (person, form) number of cells that differ from each.

    Persons may omit some of their form's items. A set that shades into others, as when persons run
    out of time or items are chosen one by one, is no form.
    """
    lengths = np.diff(answered.indptr)
    forms = _candidates(answered, lengths)
    shared = answered @ forms.T.astype(np.float32)
    distances = -2 * shared
    distances += lengths[:, None]
    distances += forms.sum(axis=1)
    if len(forms) < 2:
        return forms, distances
    nearest = distances.argmin(axis=1)
    strays = lengths > shared[np.arange(len(lengths)), nearest]
    sizes, strays = (np.bincount(nearest, x, len(forms)) for x in (lengths > 0, strays))
    sharp = (sizes >= _FEWEST_PERSONS) & (strays <= _STRAYS * sizes)
    return forms[sharp], distances[:, sharp]


def _candidates(answered: sparse.csr_array, lengths: Ints) -> Bools:
    """Take the longest record that is left, and move it to the majority of those like it."""
    forms, by_item = np.zeros((0, answered.shape[1]), bool), answered.T
    left, failures = lengths > 0, 0
    while left.any() and len(forms) < _MOST_FORMS and failures < _MOST_FAILURES:
        seed = np.argmax(lengths * left)
        form = np.zeros(answered.shape[1], bool)
        form[answered.indices[answered.indptr[seed] : answered.indptr[seed + 1]]] = True
        for _ in range(2):
            shared = answered @ form.astype(np.float32)
            near = left & (shared >= 0.8 * form.sum()) & (lengths - shared < _FEWEST_ITEMS)
            if near.sum() < _FEWEST_PERSONS / 2:
                break
            form = by_item @ near.astype(np.float32) > near.sum() / 2
        gained, lost = (form & ~forms).sum(axis=1), (forms & ~form).sum(axis=1)
        few = near.sum() < _FEWEST_PERSONS / 2
        if not few and (np.maximum(gained, lost) >= _FEWEST_ITEMS).all():
            forms = np.vstack([forms, form])
        failures += few or (gained == 0).any()
        left &= ~near
        left[seed] = False
    return forms
