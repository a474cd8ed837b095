"""What a model is, apart from PyMC: its items, parameters and population, and its responses."""
