"""Marginal likelihood: its maximum with Wald intervals and M2, and comparisons of models."""
