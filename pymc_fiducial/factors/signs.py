"""Noticing when the data push slopes against a restriction of their sign."""

import numpy as np

from pymc_fiducial.array_types import Bools
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design


def binding_signs(design: Design) -> Bools:
    """Mark the items whose rough loading from the data has a sign that the model forbids."""
    spec = design.spec
    if spec.bounds.slopes is None:
        return np.zeros(design.n_items, bool)
    lower, upper = np.moveaxis(spec.bounds.slopes, -1, 0)
    allowed = spec.map.free * ((lower >= 0).astype(int) - (upper <= 0))
    loadings = reference_loadings(design)
    # The data leave each factor's direction open, and the restrictions and fixed slopes choose it.
    wanted = allowed + np.sign(spec.map.fixed_slopes)
    loadings = loadings * np.where(np.sum(wanted * loadings, axis=0) < 0, -1.0, 1.0)
    return (allowed * loadings < 0).any(axis=1)


def sign_warning(design: Design) -> str | None:
    """Say which items' sign restrictions bind, if any do."""
    if not (binding := binding_signs(design)).any():
        return None
    items = listing(design.spec.labels.items, where=binding, noun="item")
    return (
        f"The sign restriction binds for {items}: the data suggest a slope of the other sign, so "
        "the draws pile up near zero and reflect the restriction. Reverse the scoring of such an "
        "item, or let its slope take either sign."
    )
