"""Tuned paths that are driven from the host, for NumPy, SciPy and JAX arrays of any size.

They work in chunks, and often in float64. Each gives what its readable form in the mathematics
gives, and stays only while it is at least 1.3 times as fast in `make bench`.
"""
