"""Reading and checking responses."""
