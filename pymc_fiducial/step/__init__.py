"""The PyMC step method, and sampling with it."""
