"""The cost's second derivatives, from each layer's input a and sensitivity S.

With J = ∂logits/∂θ, and H the cost's Hessian in the logits, G = mean JᵀHJ is the Gauss–Newton
matrix. Everything is of the mean cost. A frozen leaf is no parameter, and gets zeros.

>>> import jax
>>> from justenough_jax import network
>>> params = network.init(jax.random.key(0), sizes=(4, 8, 3))
>>> x, t = jax.numpy.eye(4), jax.numpy.array([0, 2, 1, 1])
>>> [layer.weights.shape for layer in gauss_newton_diagonal(params, x, t)]
[(4, 8), (8, 3)]
>>> ntk(params, x, x[:2]).shape
(4, 2, 3, 3)
"""

from justenough_jax.network.curvature.diagonals import gauss_newton_diagonal, gradient_variance
from justenough_jax.network.curvature.inverse import Prediction, influence, laplace, solve
from justenough_jax.network.curvature.kernel import ntk
from justenough_jax.network.curvature.kronecker import (
    Factors,
    kfac,
    kronecker_factors,
    kronecker_solve,
)
from justenough_jax.network.curvature.products import (
    gauss_newton_product,
    hessian_product,
    top_eigenvalues,
)

__all__ = [
    "Factors",
    "Prediction",
    "gauss_newton_diagonal",
    "gauss_newton_product",
    "gradient_variance",
    "hessian_product",
    "influence",
    "kfac",
    "kronecker_factors",
    "kronecker_solve",
    "laplace",
    "ntk",
    "solve",
    "top_eigenvalues",
]
