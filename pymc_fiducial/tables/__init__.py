"""Tables of a fit's parameters, their notes, and rotation."""
