"""Exact solvers: arrays in, arrays out. Nothing here imports the rest of welmax."""
