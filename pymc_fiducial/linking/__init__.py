"""Putting calibrations on one scale, draw by draw, and finding the items on which they differ."""
