"""Functions of JAX and optax, each at a point where it is smooth."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import optax
from jax.scipy import special

Case = tuple[str, Callable, tuple]


def is_really_wrong(name: str, x: np.ndarray) -> bool:
    """Whether mpmath contradicts `jax.grad` or its gradient, for the functions that we failed."""
    exact = {"spence": lambda x: mpmath.polylog(2, 1 - x), "exp1": mpmath.e1}
    if (name := name.removeprefix("jax.scipy.special.")) not in exact:
        return False
    first = jax.grad(getattr(special, name))
    try:
        found = [jax.vmap(each)(x.ravel()) for each in (first, jax.grad(first))]
    except TypeError:
        return True
    wanted = [
        [float(mpmath.diff(exact[name], at, n).real) for at in x.ravel().tolist()] for n in (1, 2)
    ]
    return not np.allclose(found, wanted, rtol=1e-3)


def cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)

    def normal(*shape: int) -> np.ndarray:
        return rng.normal(size=shape).astype(np.float32)

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (3, 4)).astype(np.float32)

    def each(module: object, names: str, *args: np.ndarray, **options: object) -> Iterator[Case]:
        for name in names.split():
            function = partial(getattr(module, name), **options)
            yield f"{module.__name__}.{name}", function, args  # type: ignore[attr-defined]

    x, y, positive, share = 2 * normal(3, 4), normal(3, 4), uniform(0.5, 4), uniform(0.1, 0.9)
    square = normal(4, 4) + 4 * np.eye(4, dtype=np.float32)
    definite, distribution = square @ square.T, share / share.sum(-1, keepdims=True)

    activations = (
        "celu elu gelu glu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax "
        "logsumexp mish relu relu6 selu sigmoid silu soft_sign softmax softplus sparse_plus "
        "squareplus standardize tanh"
    )
    yield from each(jax.nn, activations, x)
    yield from each(jax.nn, "log1mexp", positive)
    yield from each(jax.nn, "dot_product_attention", *(normal(1, 3, 2, 4) for _ in range(3)))

    yield from each(special, "erf erfc expit i0 i0e i1 i1e log_ndtr ndtr", x)
    yield from each(special, "digamma entr exp1 expi gamma gammaln spence", positive)
    yield from each(special, "erfinv logit ndtri", share)
    two = "beta betaln kl_div poch rel_entr xlog1py xlogy"
    yield from each(special, two, positive, uniform(0.5, 4))
    yield from each(special, "multigammaln", positive + 1, d=3)

    yield from each(jnp.linalg, "cond det inv norm pinv qr slogdet svdvals", square)
    yield from each(jnp.linalg, "cholesky eigh eigvalsh", definite)
    yield from each(jnp.linalg, "solve", square, normal(4))
    yield from each(jnp.linalg, "lstsq", normal(6, 3), normal(6))
    yield from each(jnp.linalg, "svd", y, full_matrices=False)
    yield from each(jnp.linalg, "matrix_power", square, n=3)
    yield from each(jnp.linalg, "vector_norm", x, ord=3)

    losses = optax.losses
    regression = "cosine_distance cosine_similarity huber_loss l2_loss log_cosh squared_error"
    yield from each(losses, regression, x, y)
    classification = (
        "poly_loss_cross_entropy safe_softmax_cross_entropy sigmoid_binary_cross_entropy "
        "sigmoid_focal_loss softmax_cross_entropy"
    )
    yield from each(losses, classification, x, distribution)
    yield from each(losses, "kl_divergence", np.log(share), distribution)
    yield from each(losses, "triplet_margin_loss", x, y, normal(3, 4))
    by_label = "multiclass_sparsemax_loss softmax_cross_entropy_with_integer_labels"
    yield from each(losses, by_label, x, np.array([0, 3, 1]))
    yield from each(losses, "ntxent", normal(4, 3), np.array([0, 1, 0, 1]))
