"""Operations with custom rules. Each is built right, or with one named bug.

A builder takes the bug's name, or "", and gives the function and its inputs' shapes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

Built = tuple[Callable, list[tuple[int, ...]]]


class Operation(NamedTuple):
    """`bugs` are those it can be built with, and `order` the one at which they show."""

    build: Callable[[str], Built]
    bugs: tuple[str, ...]
    order: int = 1
    dtype: Any = np.float32

    def problem(self, bug: str, seed: int) -> tuple[Callable, list[np.ndarray]]:
        function, shapes = self.build(bug)
        rng = np.random.default_rng(seed)
        draws = (rng.normal(size=(2, *shape)) for shape in shapes)
        is_complex = self.dtype == np.complex64
        return function, [np.asarray(x + 1j * y if is_complex else x, self.dtype) for x, y in draws]


OPERATIONS: dict[str, Operation] = {}


def operation(*bugs: str, **options: Any) -> Callable:
    def register(build: Callable[[str], Built]) -> Callable[[str], Built]:
        OPERATIONS[build.__name__] = Operation(build, bugs, **options)
        return build

    return register


def with_vjp(backward: Callable) -> Callable:
    """Give a function the rule `backward(g, *inputs)`."""

    def decorate(function: Callable) -> Callable:
        ruled = jax.custom_vjp(function)
        ruled.defvjp(lambda *inputs: (ruled(*inputs), inputs), lambda saved, g: backward(g, *saved))
        return ruled

    return decorate


def mean(x: Array, axis: int = -1) -> Array:
    return x.mean(axis, keepdims=True)


@operation("no mean term", "no variance term", "n − 1")
def layer_norm(bug: str) -> Built:
    def backward(g: Array, x: Array) -> tuple:
        z, share = rule(x), 32 / 31 if bug == "n − 1" else 1
        through = mean(g) * (bug != "no mean term") + z * mean(g * z) * (bug != "no variance term")
        return ((g - share * through) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5),)

    @with_vjp(backward)
    def rule(x: Array) -> Array:
        return (x - mean(x)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    return rule, [(4, 32)]


@operation("wrong axis", "gain left out")
def batch_norm(bug: str) -> Built:
    def backward(g: Array, x: Array, gain: Array) -> tuple:
        z, axis = rule(x, jnp.ones_like(gain)), int(bug == "wrong axis")
        h = g if bug == "gain left out" else g * gain
        back = (h - mean(h, axis) - z * mean(h * z, axis)) / x.std(0, keepdims=True)
        return back, (g * z).sum(0, keepdims=True)

    @with_vjp(backward)
    def rule(x: Array, gain: Array) -> Array:
        return gain * (x - mean(x, 0)) / x.std(0, keepdims=True)

    return rule, [(8, 8), (1, 8)]


@operation("no ε")
def rms_norm(bug: str) -> Built:
    @jax.custom_jvp
    def rule(x: Array) -> Array:
        return x * lax.rsqrt(mean(x**2) + 1e-2)

    @rule.defjvp
    def slope(primals: tuple, tangents: tuple) -> tuple:
        (x,), (t,) = primals, tangents
        r = lax.rsqrt(mean(x**2) + 1e-2 * (bug != "no ε"))
        return rule(x), r * t - x * r**3 * mean(x * t)

    return rule, [(3, 16)]


@operation("no scale", "untransposed", "diagonal softmax")
def attention(bug: str) -> Built:
    def weights(q: Array, k: Array) -> Array:
        return jax.nn.softmax(q @ k.T / 2, where=jnp.tri(6, dtype=bool))

    def backward(g: Array, q: Array, k: Array, v: Array) -> tuple:
        p, in_p = weights(q, k), g @ v.T
        others = p * in_p if bug == "diagonal softmax" else (p * in_p).sum(-1, keepdims=True)
        scores = p * (in_p - others) / (1 if bug == "no scale" else 2)
        return scores @ k, (scores if bug == "untransposed" else scores.T) @ q, p.T @ g

    @with_vjp(backward)
    def rule(q: Array, k: Array, v: Array) -> Array:
        return weights(q, k) @ v

    return rule, [(6, 4)] * 3


@operation("untransposed", "sign")
def linear_solve(bug: str) -> Built:
    def backward(g: Array, a: Array, b: Array) -> tuple:
        u = jnp.linalg.solve(a if bug == "untransposed" else a.T, g)
        return jnp.outer(u, rule(a, b)) * (1 if bug == "sign" else -1), u

    @with_vjp(backward)
    def rule(a: Array, b: Array) -> Array:
        return jnp.linalg.solve(a, b)

    return lambda a, b: rule(a + 6 * jnp.eye(5, dtype=a.dtype), b), [(5, 5), (5,)]


@operation("whole diagonal", "upper triangle")
def cholesky(bug: str) -> Built:
    @jax.custom_jvp
    def rule(a: Array) -> Array:
        return jnp.linalg.cholesky(a)

    @rule.defjvp
    def slope(primals: tuple, tangents: tuple) -> tuple:
        root, t = rule(*primals), (tangents[0] + tangents[0].T) / 2
        inner = solve_triangular(root, solve_triangular(root, t, lower=True).T, lower=True)
        part = jnp.triu(inner) if bug == "upper triangle" else jnp.tril(inner)
        return root, root @ (part - jnp.diag(jnp.diag(inner)) / 2 * (bug != "whole diagonal"))

    return lambda x: rule(x @ x.T + jnp.eye(5, dtype=x.dtype)), [(5, 5)]


@operation("untransposed")
def log_determinant(bug: str) -> Built:
    @with_vjp(lambda g, a: (g * jnp.linalg.inv(a if bug else a.T),))
    def rule(a: Array) -> Array:
        return jnp.linalg.slogdet(a)[1]

    return lambda a: rule(a + 8 * jnp.eye(6, dtype=a.dtype)), [(6, 6)]


@operation("no rotation")
def eigenvalues(bug: str) -> Built:
    def backward(g: Array, a: Array) -> tuple:
        vectors = jnp.linalg.eigh(a)[1]
        return (jnp.diag(g) if bug else vectors @ jnp.diag(g) @ vectors.T,)

    @with_vjp(backward)
    def rule(a: Array) -> Array:
        return jnp.linalg.eigvalsh(a)

    return rule, [(4, 4)]


def fixed_point(tolerance: float, bug: str) -> Built:
    def step(w: Array, b: Array, z: Array) -> Array:
        return jnp.tanh(w @ z / 6 + b)

    def backward(g: Array, w: Array, b: Array) -> tuple:
        z = rule(w, b)
        slopes = jax.jacobian(step, 2)(w, b, z)
        system = jnp.eye(6, dtype=g.dtype) - (slopes if bug == "untransposed" else slopes.T)
        u = g + slopes.T @ g if bug == "two terms" else jnp.linalg.solve(system, g)
        return jax.vjp(partial(step, z=z), w, b)[1](u * (1.05 if bug == "5%" else 1))

    @with_vjp(backward)
    def rule(w: Array, b: Array) -> Array:
        return lax.while_loop(
            lambda z: jnp.abs(step(w, b, z) - z).max() > tolerance,
            partial(step, w, b),
            jnp.zeros_like(b),
        )

    return lambda w, b: rule(w, b / 2), [(6, 6), (6,)]


for exponent in (4, 5, 6):
    OPERATIONS[f"fixed_point_1e-{exponent}"] = Operation(
        partial(fixed_point, 10.0**-exponent), ("untransposed", "two terms", "5%")
    )


@operation("untransposed", "a step short")
def ode_adjoint(bug: str) -> Built:
    """Runge–Kutta for y′ = A y, and the adjoint equation solved backwards beside y."""

    def integrate(field: Callable, state: Array, step: float, steps: int = 40) -> Array:
        def advance(_: Array, y: Array) -> Array:
            k1 = field(y)
            k2 = field(y + step / 2 * k1)
            k3 = field(y + step / 2 * k2)
            return y + step / 6 * (k1 + 2 * k2 + 2 * k3 + field(y + step * k3))

        return lax.fori_loop(0, steps, advance, state)

    def backward(g: Array, a: Array, start: Array) -> tuple:
        def field(state: Array) -> Array:
            y, adjoint = state[0], state[1]
            pulled = (a if bug == "untransposed" else a.T) @ adjoint
            return jnp.vstack([a @ y, -pulled, -jnp.outer(adjoint, y)])

        end = jnp.vstack([rule(a, start), g, jnp.zeros_like(a)])
        found = integrate(field, end, -1 / 80, 39 if bug == "a step short" else 40)
        return found[2:], found[1]

    @with_vjp(backward)
    def rule(a: Array, start: Array) -> Array:
        return integrate(lambda y: a @ y, start, 1 / 80)

    return rule, [(3, 3), (3,)]


@operation("last block", "no σ′ term")
def pallas_kernel(bug: str) -> Built:
    from jax.experimental import pallas as pl

    def launch(kernel: Callable, *arrays: Array) -> Array:
        block = pl.BlockSpec((2, 8), lambda i: (i, 0))
        out = jax.ShapeDtypeStruct(arrays[0].shape, arrays[0].dtype)
        specs: Any = {"in_specs": [block] * len(arrays), "out_specs": block}
        return pl.pallas_call(kernel, out, grid=(4,), interpret=True, **specs)(*arrays)

    def silu(x: Any, out: Any) -> None:
        out[...] = x[...] * jax.nn.sigmoid(x[...])

    def silu_backward(g: Any, x: Any, out: Any) -> None:
        s = jax.nn.sigmoid(x[...])
        slope = s + x[...] * s * (1 - s) * (bug != "no σ′ term")
        out[...] = jnp.where((pl.program_id(0) == 3) & (bug == "last block"), 0, g[...] * slope)

    @with_vjp(lambda g, x: (launch(silu_backward, g, x),))
    def rule(x: Array) -> Array:
        return launch(silu, x)

    return rule, [(8, 8)]


@operation("5%", "40%", "untransposed")
def mixed_precision(bug: str) -> Built:
    def product(a: Array, b: Array) -> Array:
        return (a.astype(jnp.bfloat16) @ b.astype(jnp.bfloat16)).astype(a.dtype)

    def backward(g: Array, x: Array, w: Array) -> tuple:
        factor = {"5%": 1.05, "40%": 1.4}.get(bug, 1)
        return product(g, w if bug == "untransposed" else w.T), factor * product(x.T, g)

    @with_vjp(backward)
    def rule(x: Array, w: Array) -> Array:
        return product(x, w)

    return lambda x, w: jnp.tanh(rule(x, w) / 4), [(8, 16), (16, 16)]


@operation("a wrong constant", dtype=jnp.bfloat16)
def bfloat16_gelu(bug: str) -> Built:
    def backward(g: Array, x: Array) -> tuple:
        x, cubic = x.astype(jnp.float32), 0.044715 * (1 if bug else 3)
        t = jnp.tanh(0.7978845608 * (x + 0.044715 * x**3))
        slope = (1 + t) / 2 + x * (1 - t**2) * 0.7978845608 * (1 + cubic * x**2) / 2
        return ((g * slope).astype(g.dtype),)

    @with_vjp(backward)
    def rule(x: Array) -> Array:
        return jax.nn.gelu(x)

    return lambda x: rule(x / 4 - 1.5), [(4, 16)]


@operation("sign in float32")
def dtype_branch(bug: str) -> Built:
    def backward(g: Array, x: Array) -> tuple:
        if x.dtype == jnp.float32:
            return (g * jax.nn.sigmoid(-x if bug else x),)
        return (g / (1 + jnp.exp(-x)),)

    @with_vjp(backward)
    def rule(x: Array) -> Array:
        return jnp.log1p(jnp.exp(x))

    return rule, [(10,)]


@operation("not linear", "2%")
def log_sum_exp(bug: str) -> Built:
    @jax.custom_jvp
    def rule(x: Array) -> Array:
        return jnp.log(jnp.exp(x).sum(-1))

    @rule.defjvp
    def slope(primals: tuple, tangents: tuple) -> tuple:
        t = jnp.abs(tangents[0]) if bug == "not linear" else tangents[0]
        return rule(*primals), (jax.nn.softmax(*primals) * t).sum(-1) * (1 + (bug == "2%") / 50)

    return lambda x: 1e-4 * rule(x), [(3, 7)]


@operation("set, not add")
def embedding(bug: str) -> Built:
    tokens = np.array([3, 41, 7, 3, 90, 12, 55, 8], np.int32)

    def backward(g: Array, table: Array) -> tuple:
        rows = jnp.zeros_like(table).at[tokens]
        return (rows.set(g) if bug else rows.add(g),)

    @with_vjp(backward)
    def rule(table: Array) -> Array:
        return table[tokens]

    return rule, [(100, 16)]


@operation("not reversed")
def cumulative_sum(bug: str) -> Built:
    @with_vjp(lambda g, x: (lax.cumsum(g, reverse=not bug),))
    def rule(x: Array) -> Array:
        return jnp.cumsum(x)

    return lambda x: {"sums": rule(x), "last": jnp.argmax(x), "scale": 1e6 * x[0]}, [(20,)]


@operation("inverse order")
def sort(bug: str) -> Built:
    @with_vjp(lambda g, x: (g[jnp.argsort(x) if bug else jnp.argsort(jnp.argsort(x))],))
    def rule(x: Array) -> Array:
        return jnp.sort(x)

    return rule, [(15,)]


@operation("conjugated", dtype=np.complex64)
def fourier(bug: str) -> Built:
    @with_vjp(lambda g, z: (jnp.fft.fft(g).conj() if bug else jnp.fft.fft(g),))
    def rule(z: Array) -> Array:
        return jnp.fft.fft(z)

    return lambda z: jnp.abs(rule(z)) ** 2, [(8,)]


@operation("unflipped")
def convolution(bug: str) -> Built:
    def backward(g: Array, x: Array, k: Array) -> tuple:
        return jnp.convolve(g, k if bug else k[::-1]), jnp.correlate(x, g)[::-1]

    @with_vjp(backward)
    def rule(x: Array, k: Array) -> Array:
        return jnp.convolve(x, k, "valid")

    return rule, [(30,), (4,)]


@operation("wrong order")
def scipy_callback(bug: str) -> Built:
    from scipy.special import jv

    def bessel(order: int, x: Array) -> Array:
        like = jax.ShapeDtypeStruct(x.shape, x.dtype)
        host = lambda x: jv(order, np.asarray(x)).astype(like.dtype)  # noqa: E731
        return jax.pure_callback(host, like, x, vmap_method="expand_dims")

    @jax.custom_jvp
    def rule(x: Array) -> Array:
        return bessel(1, x)

    rule.defjvps(lambda t, _, x: t * (bessel(0, x) - bessel(3 if bug else 2, x)) / 2)
    return rule, [(6,)]


@operation("frozen residual", "frozen cotangent", order=2)
def second_order(bug: str) -> Built:
    def backward(g: Array, x: Array) -> tuple:
        slope = lax.stop_gradient(jnp.cos(x)) if bug == "frozen residual" else jnp.cos(x)
        return (slope * (lax.stop_gradient(g) if bug == "frozen cotangent" else g),)

    @with_vjp(backward)
    def rule(x: Array) -> Array:
        return jnp.sin(x)

    return rule, [(5,)]


@operation("only when large")
def recurrent(bug: str) -> Built:
    """The rule is among right ones, under jit, scan and vmap, and is wrong only in late steps."""

    @with_vjp(lambda g, x: (g * jnp.where((x > 6) & bool(bug), 1, 1 / (1 + x**2) ** 0.5),))
    def rule(x: Array) -> Array:
        return jnp.arcsinh(x)

    @with_vjp(lambda g, x, mask: (g * mask, None))
    def innocent(x: Array, mask: Array) -> Array:
        return x * mask

    @jax.jit
    def model(w: Array) -> Array:
        def step(h: Array, data: Array) -> tuple[Array, Array]:
            h = jax.vmap(rule)(innocent(w @ h / 9, jnp.full(4, data / 8, w.dtype)) + data)
            return h, h

        return lax.scan(step, jnp.ones(4, w.dtype), jnp.arange(9, dtype=w.dtype))[1]

    return model, [(4, 4)]


@operation("no σ′ term", "one row")
def pytorch_function(bug: str) -> Built:
    import torch

    class Mish(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            context.save_for_backward(x)
            return torch.nn.functional.mish(x)

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            (x,) = context.saved_tensors
            t = torch.nn.functional.softplus(x).tanh()
            back = g * (t + x * (1 - t**2) * (1 if bug == "no σ′ term" else x.sigmoid()))
            return back * (torch.arange(5) > 0)[:, None] if bug == "one row" else back

    return Mish.apply, [(5, 6)]


@operation("forward mode", "swapped")
def pytorch_two_modes(bug: str) -> Built:
    import torch

    class Angle(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, y: Any, x: Any) -> Any:
            context.save_for_backward(y, x)
            context.save_for_forward(y, x)
            return torch.atan2(y, x)

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            y, x = context.saved_tensors
            slopes = g * x / (x**2 + y**2), -g * y / (x**2 + y**2)
            return slopes[::-1] if bug == "swapped" else slopes

        @staticmethod
        def jvp(context: Any, dy: Any, dx: Any) -> Any:
            y, x = context.saved_tensors
            return (x * dy + y * dx * (1 if bug == "forward mode" else -1)) / (x**2 + y**2)

    return Angle.apply, [(7,), (7,)]
