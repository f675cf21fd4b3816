"""The daemon: the loop on a real machine, and the ways to talk to it."""
