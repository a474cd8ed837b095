"""The vertex sampler for few persons, in which the bases are summed out."""
