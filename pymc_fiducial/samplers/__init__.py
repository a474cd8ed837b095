"""Chains on the fiducial law. Each subpackage holds a sampler beside its kernels."""
