"""The loss, the gradient and autodiff, each as exact as it can be made, and their verdicts."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax._support import checks
from justenough_jax.gradcheck import precision, probes
from justenough_jax.gradcheck.differences import Differences, loss_noise, nudged, size_of
from justenough_jax.gradcheck.findings import Leaf
from justenough_jax.gradcheck.inputs import EPS32, Point, eps_of
from justenough_jax.gradcheck.judgement import Evidence, judge
from justenough_jax.gradcheck.precision import Gradient
from justenough_jax.gradcheck.program import Loss, Program

PATIENCE = 20  # seconds: a check that would take longer gets fewer probes
CALLS_PER_LEAF = 100


class Options(NamedTuple):
    """`subject` is what is checked: the user's "gradient", or "reverse" or "forward" mode.

    With `rules_cleared`, each custom rule in the loss has passed alone. `say` is told of progress.
    """

    seed: int = 0
    rtol: float = 0
    subject: str = "gradient"
    rules_cleared: bool = False
    say: Callable[[str], None] = lambda _: None

    @classmethod
    def checked(cls, seed: int, rtol: float, say: Callable[[str], None]) -> "Options":
        checks.within("rtol", rtol, 0, 0.5)
        return cls(checks.whole_number("The seed", seed, 0, 2**64 - 1), float(rtol), say=say)


class References:
    """`faults` has, for each leaf, what makes its gradient unusable, or ""."""

    def __init__(self, loss: Program, grad: Program, faults: list[str], options: Options) -> None:
        self.given_loss, self.given_grad, self.faults, self.options = loss, grad, faults, options
        self.inputs = loss.inputs
        options.say("compiling the loss in float64")
        self.loss = precision.widest_loss(loss, np.random.default_rng(options.seed))
        # Under float64 JAX draws other random numbers, which a rerun would then use.
        self._may_rerun = self.loss.eps < EPS32 and not (loss.inspection and loss.inspection.draws)
        options.say("compiling the gradient in float64")
        self.grad, self.takes_same_steps = precision.widest(grad, self._may_rerun)

    @cached_property
    def own_eps(self) -> float:
        """The rounding that the user's code works to, and so that its constants have."""
        traced = [x.inspection.eps for x in (self.given_loss, self.given_grad) if x.inspection]
        return max(min(eps_of(*self.inputs.given), EPS32), self.loss.eps, *traced)

    @cached_property
    def is_slow(self) -> bool:
        start = time.perf_counter()
        self.loss({})
        if (time.perf_counter() - start) * CALLS_PER_LEAF * len(self.faults) < PATIENCE:
            return False
        start = time.perf_counter()  # the first call may have compiled
        self.loss({})
        return (time.perf_counter() - start) * CALLS_PER_LEAF * len(self.faults) >= PATIENCE

    @cached_property
    def overrides(self) -> frozenset[str]:
        """Where the user has decided the derivative, so that autodiff may share their bug."""
        inspection = self.given_loss.inspection
        overrides = inspection.overrides if inspection else frozenset(["untraced code"])
        return overrides - {"custom_vjp", "custom_jvp"} if self.options.rules_cleared else overrides

    @cached_property
    def autodiff(self) -> Program | None:
        """`jax.grad` of the loss. There is none through NumPy, a `while` loop or a callback."""
        if self.options.subject == "reverse":
            return self.grad
        loss = self.given_loss
        self.options.say("compiling autodiff's gradient")
        gradient = jax.grad(lambda free, data: jnp.asarray(loss.flat(free, data)).reshape(()))
        given = Program(self.inputs, gradient, loss.is_jitted)
        if not given.traced and loss.traced:
            return None
        try:
            return precision.widest(given, self._may_rerun)[0]
        except Exception:  # code that is not JAX's may refuse a tracer in any way it likes
            return None

    def as_vectors(self, program: Callable) -> Gradient:
        return lambda point, jitter=None: self.inputs.as_vectors(program(point, jitter))

    def gradient_and_rounding(self, program: Program, point: Point) -> tuple[Point, np.ndarray]:
        """A gradient at this point, and how much of each leaf may be rounding."""
        gradient, is_exact = self.as_vectors(program), program.inspection and program.eps < EPS32
        eps = min(self.own_eps, EPS32) if is_exact else max(self.own_eps, program.eps)
        value, trials = gradient(point), 1 if self.is_slow and is_exact else precision.TRIALS
        return value, precision.rounding_allowance(
            gradient, point, value, eps, self.options.seed, trials
        )

    def judge_all(self, point: Point, rtol: float) -> list[Leaf]:
        """Each leaf's finding at this point."""
        rng, loss = np.random.default_rng(self.options.seed), Loss(self.loss.program, point)
        claimed, allowed = self.gradient_and_rounding(self.grad, point)
        autodiff: list = claimed if self.autodiff else [None] * len(point)
        if self.autodiff and self.autodiff is not self.grad:
            autodiff, more = self.gradient_and_rounding(self.autodiff, point)
            allowed = allowed + more
        noise = loss_noise(loss, rng)
        nearby = [size_of(leaf) for leaf in self.as_vectors(self.grad)(nudged(point, 0.1, rng))]
        floor = precision.relative_floor(self.own_eps) + rtol

        def finding(i: int, path: str) -> Leaf:
            self.options.say(f"leaf {i + 1} of {len(point)}, {path}")
            is_usable = autodiff[i] is not None and np.isfinite(autodiff[i]).all()
            suspects = [claimed[i], autodiff[i]] if is_usable else [claimed[i]]
            tolerance = allowed[i] + floor * size_of(suspects[-1])
            differences = Differences(loss, i, noise, good_enough=tolerance / probes.SAFETY / 4)
            seen = Evidence(
                path=path,
                subject=self.options.subject,
                gradient=claimed[i],
                autodiff=autodiff[i] if is_usable else None,
                tolerance=tolerance,
                rtol=self.options.rtol,
                size_nearby=max(np.nan_to_num(nearby, posinf=0)),
                overrides=self.overrides,
                differences=differences,
                probes=probes.probe_leaf(differences, suspects, tolerance, rng, self.is_slow),
            )
            return judge(seen, rng, with_taylor=not self.is_slow)

        return [
            Leaf(path, "fail", fault) if fault else finding(i, path)
            for i, (path, fault) in enumerate(zip(self.inputs.paths, self.faults, strict=True))
        ]
