"""Item response models as plain PyMC models."""

from pymc_fiducial.models.builders import (
    bifactor,
    confirmatory,
    exploratory,
    graded,
    rasch,
    two_pl,
)

__all__ = ["bifactor", "confirmatory", "exploratory", "graded", "rasch", "two_pl"]
