"""Commands that describe this machine."""
