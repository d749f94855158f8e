"""The cheapest side of a hyperplane through the origin, by branch-and-bound over boxes of coefficients.

A `table` has a column per point: its coordinates, then its costs. The first cost is the negated gain and
the others are loads. An optional last row numbers chains: runs of points in order along parallel lines.
Coefficients w treat the points with w·point > 0, and are wanted if each cost, summed over those points, is
at most its `room`. Every such find tightens the first room.

    search      the entry point: rounds of work, shared between threads
    whitening   first, coordinates in which boxes are of a useful shape
    turning     with two terms, a screen that leaves few boxes
    annealing   with many terms, good coefficients early
    boxes       the depth-first search, which uses:
    bounds        a box's floors
    halving       splitting a box, with its innermost loops in `simd`
    conflicts     solving a box that has few open points
    flats       solving a box whose open points lie in a subspace
"""
