"""The polytope Gibbs sampler, which draws from the uniform-vertex law."""
