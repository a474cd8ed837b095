"""Which factors the data support, judged by whether the draws agree on what each one does."""

import numpy as np

from pymc_fiducial.design import Bools, Design, Parameters


def unsupported_factors(design: Design, draws: Parameters) -> Bools:
    """(factor,): which factors reproduce different item correlations from draw to draw."""
    loadings = draws.loadings()
    loadings = loadings.reshape(np.prod(loadings.shape[:2]), *loadings.shape[2:])
    centre = loadings.mean(axis=0)
    agreement = np.sum(loadings * centre, axis=1) / np.sum(centre**2, axis=0)
    return (np.quantile(agreement, 0.025, axis=0) < 0.3) & design.free.any(axis=0)
