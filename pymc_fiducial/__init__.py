"""Generalized fiducial inference for item response models, as a PyMC step method."""
