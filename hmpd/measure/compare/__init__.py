"""`hmpd compare`: a command with and without hmpd."""
