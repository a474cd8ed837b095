"""Compiled samplers over plain arrays. They know nothing of PyMC."""
