"""Everything that touches /proc, /sys and system calls."""
