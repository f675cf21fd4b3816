"""Checks of a machine and its settings, and the bug report. They change nothing."""
