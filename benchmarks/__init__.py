"""Each hot path beside its fastest peer. Run with `make bench` or `python -m benchmarks`."""
