"""What the daemon knows of its own work, and how it explains it."""
