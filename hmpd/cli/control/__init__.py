"""Commands that ask or steer a running daemon."""
