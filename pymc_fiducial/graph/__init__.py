"""Reading a PyMC model into a design, and writing draws back into its variables."""
