"""The simulated machine: its hardware, its kernel and the programs that it runs."""
