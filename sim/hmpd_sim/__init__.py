"""A simulated machine of unequal cores, as a backend of the same loop."""
