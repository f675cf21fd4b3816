"""Policies that read the simulator's hidden state, for others to be scored against."""
