"""Geometry in many dimensions: volumes, distances and nearest neighbours."""

from justenough_jax.geometry import neighbours
from justenough_jax.geometry.distance import (
    corner_distance,
    norm,
    relative_spread,
    simulate_contrast,
    simulate_distance,
)
from justenough_jax.geometry.volume import (
    inner_share,
    inner_share_bound,
    log_ball_volume,
    neighbourhood_side,
    shell_share,
    simulate_shell_share,
)

__all__ = [
    "corner_distance",
    "inner_share",
    "inner_share_bound",
    "log_ball_volume",
    "neighbourhood_side",
    "neighbours",
    "norm",
    "relative_spread",
    "shell_share",
    "simulate_contrast",
    "simulate_distance",
    "simulate_shell_share",
]
