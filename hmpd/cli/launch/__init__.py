"""Commands that start a program in its shape, and keep the shapes."""
