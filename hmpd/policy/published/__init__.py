"""The schedulers of the two works that hmpd grew from, as policies. See docs/published.md."""
