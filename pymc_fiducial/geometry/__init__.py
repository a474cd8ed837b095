"""The set inverse behind a draw: half-spaces, polytopes and conservative limits."""
