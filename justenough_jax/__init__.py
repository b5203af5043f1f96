"""The core of machine learning in JAX, written to be read, checked and used.

Import the part that you need, as in `from justenough_jax import information, network`.
Importing the package itself loads no JAX, so that `justenough --help` is instant.
"""

from justenough_jax._support.errors import InputError

__all__ = ["InputError"]
__version__ = "0.1.0"
