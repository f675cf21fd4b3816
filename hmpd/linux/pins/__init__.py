"""Sets threads' masks, and makes sure that every one is undone."""
