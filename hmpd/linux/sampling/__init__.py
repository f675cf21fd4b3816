"""Reads what the machine's threads are doing."""
