"""Array functions of a design and its parameters."""
