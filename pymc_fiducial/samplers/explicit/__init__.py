"""The vertex sampler with every person's abilities in its state. It serves every model."""
