"""The control loop and its stages. Nothing here does I/O or reads a clock."""
