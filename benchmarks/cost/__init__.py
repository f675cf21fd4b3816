"""What the whole daemon costs."""
