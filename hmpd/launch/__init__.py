"""Starting a command: in its shape, as its caller would have, and with a daemon beside it."""
