"""The orientation of factors: references, symmetries, rotations, and evidence for each."""
