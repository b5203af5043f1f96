"""The loss, the gradient and autodiff, each as exact as it can be made, and their verdicts."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax._support import checks
from justenough_jax.gradcheck import precision, probes, small_entries
from justenough_jax.gradcheck.differences import Differences, loss_noise, nudged, size_of
from justenough_jax.gradcheck.findings import Leaf
from justenough_jax.gradcheck.inputs import EPS32, Point, eps_of
from justenough_jax.gradcheck.judgement import NOISY, Evidence, judge
from justenough_jax.gradcheck.precision import Allowance, Gradient
from justenough_jax.gradcheck.program import Loss, Program

BUDGET = 1e10  # numbers computed: a check that would need more gets fewer probes
CALLS_PER_LEAF = 100
NEARBY = 0.1  # of each entry: far enough for a gradient that is zero here to have grown
GENTLE_SHAKE = 1e-12
FINE_ENOUGH = 1 / 4  # of the tolerance: a slope that is known this well is not refined


class Options(NamedTuple):
    """`subject` is what is checked: the user's "gradient", or "reverse" or "forward" mode.

    With `rules_cleared`, each custom rule in the loss has passed alone. `say` is told of progress.
    """

    seed: int = 0
    rtol: float = 0
    budget: float = BUDGET
    subject: str = "gradient"
    rules_cleared: bool = False
    say: Callable[[str], None] = lambda _: None

    @classmethod
    def checked(
        cls, seed: int, rtol: float, budget: float, say: Callable[[str], None]
    ) -> "Options":
        checks.within("rtol", rtol, 0, 0.5)
        checks.within("The budget", min(budget, BUDGET), 0)
        seed = checks.whole_number("The seed", seed, 0, 2**64 - 1)
        return cls(seed, float(rtol), budget, say=say)


class References:
    """`faults` has, for each leaf, what makes its gradient unusable, or ""."""

    def __init__(self, loss: Program, grad: Program, faults: list[str], options: Options) -> None:
        self.given_loss, self.given_grad, self.faults, self.options = loss, grad, faults, options
        self.inputs = loss.inputs
        self.is_frugal = CALLS_PER_LEAF * len(faults) * loss.work > options.budget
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
        """The gradient at any point. Outside its domain it is NaN."""

        def gradient(point: Point, jitter: Callable | None = None) -> Point:
            try:
                leaves = program(point, jitter)
            except Exception:  # as the loss may
                if point is self.inputs.point:
                    raise
                return [np.full_like(vector, np.nan) for vector in point]
            return self.inputs.as_vectors(leaves)

        return gradient

    def gradient_and_rounding(
        self, program: Program, point: Point, shake: float
    ) -> tuple[Point, Allowance]:
        """A gradient at this point, and how much of each leaf may be rounding."""
        gradient, is_exact = self.as_vectors(program), program.inspection and program.eps < EPS32
        eps = min(self.own_eps, EPS32) if is_exact else max(self.own_eps, program.eps)
        value, trials = gradient(point), 1 if self.is_frugal and is_exact else precision.TRIALS
        return value, precision.rounding_allowance(
            gradient, point, value, eps, self.options.seed, trials, shake
        )

    def judge_all(self, point: Point, rtol: float, wanted: Iterable[int]) -> dict[int, Leaf]:
        """The finding of each of these leaves at this point.

        What seems to be rounding may be a kink that shaking the inputs crossed, as between a sort's
        two close values. So in float64 such a leaf may yet pass, with a gentler shake.
        """
        leaves = self._judged(point, rtol, wanted, shake=0)
        doubted = [i for i, leaf in leaves.items() if leaf.cause == NOISY]
        if doubted and max(self.loss.eps, self.grad.eps) < EPS32:
            again = self._judged(point, rtol, doubted, GENTLE_SHAKE)
            leaves |= {i: leaf for i, leaf in again.items() if leaf.verdict == "pass"}
        return leaves

    def _judged(
        self, point: Point, rtol: float, wanted: Iterable[int], shake: float
    ) -> dict[int, Leaf]:
        rng, loss = np.random.default_rng(self.options.seed), Loss(self.loss.program, point)
        claimed, allowed = self.gradient_and_rounding(self.grad, point, shake)
        autodiff: list = claimed if self.autodiff else [None] * len(point)
        if self.autodiff and self.autodiff is not self.grad:
            autodiff, more = self.gradient_and_rounding(self.autodiff, point, shake)
            allowed = allowed.plus(more)
        noise = loss_noise(loss, rng)
        nearby = list(map(size_of, self.as_vectors(self.grad)(nudged(point, NEARBY, rng))))
        floor = precision.relative_floor(self.own_eps)

        def finding(i: int) -> Leaf:
            path = self.inputs.paths[i]
            if self.faults[i]:
                return Leaf(path, "fail", self.faults[i])
            self.options.say(f"leaf {i + 1} of {len(point)}, {path}")
            is_usable = autodiff[i] is not None and np.isfinite(autodiff[i]).all()
            suspects = [claimed[i], autodiff[i]] if is_usable else [claimed[i]]
            tolerance = allowed.norms[i] + (floor + rtol) * size_of(suspects[-1])
            differences = Differences(loss, i, noise, FINE_ENOUGH * tolerance / probes.SAFETY)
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
                probes=probes.probe_leaf(differences, suspects, tolerance, rng, self.is_frugal),
            )
            leaf = judge(seen, rng, with_taylor=not self.is_frugal)
            if leaf.verdict != "pass" or rtol:  # which excuses a share of the whole leaf's norm
                return leaf
            own_rounding = allowed.entries[i] + floor * np.abs(claimed[i])
            return small_entries.review(seen, leaf, own_rounding, self.grad.eps < EPS32, rng)

        return {i: finding(i) for i in wanted}
