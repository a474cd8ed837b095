"""The test as a measure: scores, reliability and curves."""
