"""One script for each question. Run one with `python -m experiments.NAME`."""
