"""Placing: from estimates, load and priorities to masks."""
