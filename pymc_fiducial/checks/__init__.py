"""Predictive checks of fit, and the table of items."""
