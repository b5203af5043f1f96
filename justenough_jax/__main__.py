"""`python -m justenough_jax` is the `justenough` command."""

from justenough_jax.apps.cli import program

if __name__ == "__main__":
    raise SystemExit(program())
