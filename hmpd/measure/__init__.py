"""Measurements of real programs: the demo, comparisons and profiles."""
