"""Reading a fit, and the quantities, intervals and diagnostics of its draws."""
