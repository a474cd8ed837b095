"""Comparisons of methods, simulation and coverage studies."""
