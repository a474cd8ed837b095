"""Tables, rotations, scores and checks computed from a fit."""
