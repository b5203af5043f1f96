"""Tuned paths for NumPy's and SciPy's arrays on a CPU, which work in chunks and in float64.

Each gives what its readable form in the mathematics gives, and stays only while it is at least 1.3
times as fast in `make bench`. On a device, `on_device` calls the mathematics itself.
"""
