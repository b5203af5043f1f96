"""A function that holds two custom rules, checked to second order.

    justenough gradcheck examples/check_my_rule.py

It passes. Then break either rule, and the report names it.
"""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_vjp
def unit(x: Array) -> Array:
    return x / jnp.linalg.norm(x)


def unit_backward(x: Array, g: Array) -> tuple[Array]:
    y = unit(x)
    return ((g - y * (g @ y)) / jnp.linalg.norm(x),)


@jax.custom_jvp
def softplus(x: Array) -> Array:
    return jnp.log1p(jnp.exp(x))


unit.defvjp(lambda x: (unit(x), x), unit_backward)
softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def f(weights: Array, rows: Array) -> Array:
    return jax.vmap(unit)(softplus(rows @ weights))


args = tuple(jax.random.normal(jax.random.key(0), (2, 4, 4)))
order = 2
