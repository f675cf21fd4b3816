"""Real programs on a real kernel, on emulated cores of unequal speed."""
