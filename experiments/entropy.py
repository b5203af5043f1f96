"""How surprised should we be, and what does believing the wrong thing cost?

An event of probability p carries −log p of surprise, and entropy is the surprise that we should
expect. If the truth is t but we believe y, we expect more surprise than that: the cross-entropy.
The excess is the Kullback–Leibler divergence, which is zero only when y = t. That is why
cross-entropy can serve as a cost.
"""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import montecarlo, report
from justenough_jax.information import cross_entropy, entropy, kl_divergence, softmax, surprisal
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    10,
    "Entropy and cross-entropy",
    "Shaw",
    [
        Formula(
            r"\mathrm{XE}(t, y) = -\sum_i t_i \log y_i",
            cross_entropy,
            ["return"],
            "t is the true probability of outcome i, y is the one believed, and the surprisal "
            "is −log y.",
        ),
        Formula(
            r"H(p) = -\sum_i p_i \log p_i = \mathrm{XE}(p, p)",
            entropy,
            ["return"],
            "The entropy is the cross-entropy of a belief that is true.",
        ),
        Formula(
            r"\mathrm{KL}(t \Vert y) = \mathrm{XE}(t, y) - H(t)",
            where="The divergence is what the wrong belief adds.",
        ),
    ],
)
TRUTH = (0.2, 0.1, 0.6, 0.1)
CERTAIN = (0.0, 0.0, 1.0, 0.0)
BELIEF = (0.1, 0.05, 0.65, 0.2)


@dataclass(frozen=True)
class Config(report.Settings):
    outcomes: int = setting(6, "outcomes of the random distributions", 2, 1000)
    trials: int = setting(20_000, "random draws", 100, 10**7)


def one_surprise(key: PRNGKeyArray, t: Array) -> Array:
    return surprisal(t[jax.random.categorical(key, jnp.log(t))])


def random_entropy(key: PRNGKeyArray, outcomes: int) -> Array:
    return entropy(softmax(jax.random.normal(key, (outcomes,), jnp.float32)))


@partial(jax.jit, static_argnums=0)
def measure(outcomes: int, heads: Array) -> dict[str, Array]:
    coins = jnp.stack([heads, 1 - heads], axis=-1)
    t, y, biased = jnp.array(TRUTH), jnp.array(BELIEF), jnp.array([0.3, 0.7])
    return {
        "fair": entropy(jnp.array([0.5, 0.5]), base=2),
        "certain": entropy(jnp.array([1, 0])),
        "uniform": entropy(jnp.full(outcomes, 1 / outcomes)),
        "h": entropy(t),
        "kl": kl_divergence(t, y),
        "xe": cross_entropy(t, y),
        "xe bits": cross_entropy(t, y, base=2),
        "xe one-hot": cross_entropy(jnp.array(CERTAIN), y),
        "coin h": entropy(coins, base=2),
        "coin xe": cross_entropy(biased, coins, base=2),
        "coin floor": entropy(biased, base=2),
    }


def draw(heads: np.ndarray, measured: dict[str, Array]) -> Plot:
    figure, (left, right) = report.panels(2)
    left.plot(heads, measured["coin h"])
    left.set(title="Entropy of a coin", xlabel="P(heads)", ylabel="bits")
    right.plot(heads, measured["coin xe"], label="cross-entropy")
    right.axhline(float(measured["coin floor"]), color="C1", linestyle="--", label="entropy")
    right.fill_between(heads, measured["coin floor"], measured["coin xe"], alpha=0.15, label="KL")
    right.set(title="The truth is P(heads) = 0.3", xlabel="believed P(heads)", ylim=(0, 3))
    right.set_ylabel("bits")
    right.legend(loc="upper center")
    return Plot(
        figure,
        "A fair coin is the least predictable. Cross-entropy touches the entropy at one point "
        "only: where the belief is the truth.",
    )


def run(config: Config) -> Result:
    draw_key, search_key = jax.random.split(key_from_seed(config.seed))
    heads = np.linspace(0, 1, 201)
    with jax.enable_x64(True):
        measured = jax.device_get(measure(config.outcomes, heads))
    surprise = montecarlo.estimate(one_surprise, draw_key, config.trials, jnp.array(TRUTH))
    entropies = montecarlo.outcomes(
        random_entropy, search_key, config.trials, outcomes=config.outcomes
    )
    n, log_n = config.outcomes, math.log(config.outcomes)
    checked = [
        claims.equal("Entropy of a fair coin, in bits", measured["fair"], 1, "1"),
        claims.equal("Entropy of a certain coin", measured["certain"], 0, "0", tolerance=0),
        claims.simulated("Entropy is the mean surprisal of draws from t", *surprise[:2], 1.088900),
        claims.equal(
            f"Entropy of {n} equally likely outcomes is log {n}", measured["uniform"], log_n
        ),
        claims.between(
            f"No random distribution on {n} outcomes has more", np.max(entropies), high=log_n + 1e-6
        ),
        claims.equal(f"XE of t = {TRUTH} and y = {BELIEF}, in nats", measured["xe"], 1.179504),
        claims.equal("The same XE, in bits", measured["xe bits"], 1.701664),
        claims.equal("Its first part, the entropy H(t)", measured["h"], 1.088900),
        claims.equal("Its second part, KL(t ‖ y)", measured["kl"], 0.090604, tolerance=1e-5),
        claims.equal("XE of t = (0, 0, 1, 0) and the same y", measured["xe one-hot"], 0.430783),
    ]
    answer = (
        f"If the true chances are {TRUTH}, we should expect {measured['h']:.3f} nats of surprise. "
        f"Believing {BELIEF} instead raises that to {measured['xe']:.3f}, so the wrong belief "
        f"costs {measured['kl']:.3f}."
    )
    return Result(checked, [draw(heads, measured)], answer=answer)


if __name__ == "__main__":
    report.run_as_script()
