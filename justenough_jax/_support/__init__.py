"""What the rest of the package leans on: checks, errors, sums, files and the terminal."""
