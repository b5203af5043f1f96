"""Check any gradient against two references: autodiff, and finite differences.

>>> import jax.numpy as jnp
>>> def loss(params):
...     return jnp.sum(params["w"] ** 2) + jnp.sin(params["b"])
>>> def grad(params):
...     return {"w": params["w"], "b": jnp.cos(params["b"])}
>>> report = check(loss, grad, {"w": jnp.array([1.0, -2.0]), "b": 0.5})
>>> print(report.verdict, report.faulty, report.leaves[1].cause)
fail ("['w']",) off by a constant factor, ½
"""

from justenough_jax.gradcheck.checker import assert_correct, check
from justenough_jax.gradcheck.findings import Leaf, Report, Rule
from justenough_jax.gradcheck.functions import assert_function_correct, check_function
from justenough_jax.gradcheck.parts import check_part

__all__ = [
    "Leaf",
    "Report",
    "Rule",
    "assert_correct",
    "assert_function_correct",
    "check",
    "check_function",
    "check_part",
]
