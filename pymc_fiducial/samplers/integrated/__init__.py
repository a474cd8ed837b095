"""A fast path of the vertex sampler, with one factor's abilities integrated out."""
