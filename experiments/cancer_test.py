"""A test says that you have cancer. How likely is it?

That depends on how common the disease is. A positive result has two causes, illness and error. If
the disease is rare, the healthy are so many that their errors outnumber the true cases. Bayes' rule
weighs the two. It is easiest to believe as frequencies: picture a thousand patients, and count.
"""

from dataclasses import dataclass
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from justenough_jax import figures, montecarlo, report
from justenough_jax.probability import Diagnosis, bayes, diagnostic_test, total_probability
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import bernoulli, key_from_seed

LESSON = Lesson(
    90,
    "The cancer test",
    "Pearson",
    [
        Formula(
            r"P(C \mid T) = \dfrac{P(T \mid C)\,P(C)}{P(T)}",
            bayes,
            ["return"],
            "C is having cancer, and T a positive test. The prior is P(C), and the likelihood "
            "P(T | C).",
        ),
        Formula(
            r"P(T) = P(T \mid C)\,P(C) + P(T \mid \bar{C})\,P(\bar{C})",
            total_probability,
            ["jnp.sum"],
            "A bar over C means no cancer. Each array has an entry for cancer and one for none.",
        ),
    ],
)


@dataclass(frozen=True)
class Config(report.Settings):
    prevalence: float = setting(0.01, "P(cancer)", 1e-12, 0.999999)
    true_positive: float = setting(0.9, "P(positive | cancer)", 0.000001, 1)
    false_positive: float = setting(0.1, "P(positive | no cancer)", 0, 1)
    trials: int = setting(1_000_000, "simulated patients", 100, 10**12)


def patient(key: PRNGKeyArray, prevalence: Array, if_ill: Array, if_well: Array) -> Array:
    """Whether one patient tests positive, and whether they are positive and ill."""
    ill, flagged_if_ill, flagged_if_well = bernoulli(key, jnp.stack([prevalence, if_ill, if_well]))
    positive = jnp.where(ill, flagged_if_ill, flagged_if_well)
    return jnp.stack([positive, positive & ill])


def draw(
    diagnosis: Diagnosis, priors: np.ndarray, posteriors: np.ndarray, prevalence: float
) -> Plot:
    figure, (left, right) = report.panels(2, height=3.4)
    names = "ill, positive", "well, positive", "ill, negative", "well, negative"
    colours = figures.RED, figures.SKY, "#111827", "#E5E7EB"
    kinds = np.searchsorted(np.cumsum(diagnosis[2:]), np.arange(1000) + 0.5).reshape(25, 40)
    left.pcolormesh(
        kinds[::-1], cmap=ListedColormap(colours), vmin=0, vmax=3, ec="w", lw=0.6, rasterized=True
    )
    key = zip(colours, names, diagnosis[2:], strict=True)
    patches = [Patch(color=colour, label=f"{name}: {count:.3g}") for colour, name, count in key]
    left.legend(handles=patches, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    left.set(title="1,000 patients", aspect="equal")
    left.set_axis_off()
    right.semilogx(priors, posteriors)
    right.plot(prevalence, diagnosis.ill_if_positive, "o", markersize=7)
    right.set(title="The same test in other populations", xlabel="P(cancer)", ylim=(0, 1.02))
    right.set_ylabel("P(cancer | positive)")
    return Plot(
        figure,
        "The answer is the orange squares' share of all the coloured ones. It depends as much on "
        "who is tested as on the test.",
    )


def run(config: Config) -> Result:
    rates, priors = (config.true_positive, config.false_positive), np.logspace(-4, 0, 100)
    with jax.enable_x64(True):
        diagnosis = jax.device_get(jax.jit(diagnostic_test)(config.prevalence, *rates))
        curve = jax.jit(jax.vmap(lambda prior: diagnostic_test(prior, *rates).ill_if_positive))(
            priors
        )
    key, trials = key_from_seed(config.seed), config.trials
    shares = montecarlo.estimate(patient, key, trials, config.prevalence, *rates)
    positive, both = np.asarray(shares.mean)

    prior, if_ill, if_well = (Fraction(str(p)) for p in (config.prevalence, *rates))
    true, false = prior * if_ill, (1 - prior) * if_well
    posterior, positives = true / (true + false), max(1, round(positive * trials))
    said = config.as_lectured("prevalence", "true_positive", "false_positive")
    checked = [
        claims.equal("P(positive)", diagnosis.positive, true + false, said("0.108")),
        claims.equal(
            "P(cancer | positive)", diagnosis.ill_if_positive, posterior, said("9 / (9 + 99)")
        ),
        claims.equal("True positives in 1,000", diagnosis.true_positives, 1000 * true, said("9")),
        claims.equal(
            "False positives in 1,000",
            diagnosis.false_positives,
            1000 * false,
            said("99 “false negatives”"),
        ),
        claims.simulated_share("P(positive), simulated", positive, trials, true + false),
        claims.simulated_share(
            "P(cancer | positive), simulated", both * trials / positives, positives, posterior
        ),
    ]
    answer = (
        f"About {diagnosis.ill_if_positive:.1%}, if {100 * config.prevalence:g}% of those tested "
        f"are ill, and the test flags {100 * config.true_positive:g}% of the ill and "
        f"{100 * config.false_positive:g}% of the well. Of 1,000 patients, "
        f"{diagnosis.true_positives:.3g} are ill and test positive, but "
        f"{diagnosis.false_positives:.3g} are well and test positive too."
    )
    return Result(
        checked, [draw(diagnosis, priors, np.asarray(curve), config.prevalence)], answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
