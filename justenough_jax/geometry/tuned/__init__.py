"""Tuned twins of the readable code. They are pure too, and tests hold the two equal."""
