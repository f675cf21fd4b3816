"""Learning: how fast would each thread run on each class, and how sure is that?"""
