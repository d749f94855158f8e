"""Choosing among policy classes on held-out welfare, and valuing the winner honestly."""
