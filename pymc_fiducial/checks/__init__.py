"""Predictive checks of fit."""
