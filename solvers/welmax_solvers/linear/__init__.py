"""The best threshold on a linear score. `terms` needs only NumPy; the other modules compile kernels."""
