"""`hmpd demo`: hmpd at work on real processes."""
