"""`python -m justenough_jax` is the `justenough` command."""

from justenough_jax.cli import program

if __name__ == "__main__":
    raise SystemExit(program())
