"""Commands that run the loop on a simulated machine or a recording."""
