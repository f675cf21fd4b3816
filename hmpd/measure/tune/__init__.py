"""`hmpd tune`: the CPUs and the number of threads with which a command runs fastest."""
