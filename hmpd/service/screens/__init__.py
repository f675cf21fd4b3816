"""The daemon's answers as text for people, 80 columns wide. Clients need these to load fast."""
