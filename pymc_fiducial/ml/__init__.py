"""Marginal maximum likelihood and Wald intervals."""
