"""Comparing solvers: instance families, isolated runs, a results table and its plots."""
