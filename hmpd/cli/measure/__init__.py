"""Commands that run real programs and time them."""
