"""The hot paths compiled for an H100 by XLA's own CUDA compiler, on a machine with no GPU.

Nothing runs on a card, so nothing is timed. What shows is whether each builds, how many kernels it
would launch, the memory that it would need, and the bytes that would cross to and from the host.
"""
