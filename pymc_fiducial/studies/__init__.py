"""Maximum likelihood, comparisons of methods and coverage studies."""
