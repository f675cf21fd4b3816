"""Measures hmpd against its targets. `python -m benchmarks --help` lists the suites."""
