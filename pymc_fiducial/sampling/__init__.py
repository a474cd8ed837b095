"""The PyTensor Op, the chains that call it, and the PyMC step."""
