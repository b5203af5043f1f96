"""Adam, tuned: the steps of `optax.scale_by_adam`, with one division for each weight, not three.

Adam's step is m̂ / (√v̂ + ε), where m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ). Every weight has
the same corrections, so they can be worked out once: with r = √(1 − β₂ᵗ), the step is

    r / (1 − β₁ᵗ) · m / (√v + εr)
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


def scale_by_adam() -> optax.GradientTransformation:
    """Chain it with `optax.scale(-rate)` to make an optimiser."""

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, optax.OptState]:
        m = optax.tree.update_moment(gradient, state.mu, BETA_1, 1)
        v = optax.tree.update_moment(gradient, state.nu, BETA_2, 2)
        t = optax.safe_increment(state.count)
        first, second = (-jnp.expm1(t * math.log(beta)) for beta in (BETA_1, BETA_2))
        r = jnp.sqrt(second)
        steps = jax.tree.map(lambda m, v: r / first * m / (jnp.sqrt(v) + EPSILON * r), m, v)
        return steps, optax.ScaleByAdamState(t, m, v)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)
