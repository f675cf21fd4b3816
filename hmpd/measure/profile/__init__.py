"""`hmpd profile`: what each thread gains from each class."""
