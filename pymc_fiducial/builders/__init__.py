"""Item response models as plain PyMC models."""
