"""The best threshold on a linear score. Only `terms` and `design` can be imported without numba.

terms, design   what a score is made of, and the terms that a table's features give
points          people merged into the distinct points that a search sees
subsets         the entry point: the best score over every subset of the features
sorting         the subsets that sorting solves or bounds
halfspace/      branch-and-bound for all the others
multiclass/     several scores at once, by local search and a MILP
separate        the LP that finds coefficients for an assignment
rounding        shortening the score that was found
"""
