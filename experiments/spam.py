"""Is a message spam if it says "Prince" and "Linear", but not "Viagra"?

Naive Bayes assumes that, once the class is known, words occur independently. Each word then
multiplies the odds of spam by its own factor, and so does each word that is absent. Two things go
wrong in practice. A word never seen in one class, such as "zaphod", multiplies that class by zero;
adding a pseudocount to every count mends that. And a product of hundreds of small numbers rounds to
zero; adding logarithms mends that.
"""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import report
from justenough_jax.data import sources
from justenough_jax.estimators.selection import Fixed
from justenough_jax.model import bayes_training, evaluation, explanation, training
from justenough_jax.naive_bayes import bernoulli
from justenough_jax.report import Claim, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    100,
    "Spam and naive Bayes",
    "Pearson",
    [
        r"\log P(c \mid x) = \log P(c) + \sum_i \log P(x_i \mid c) - \log P(x)",
        r"P(\mathrm{word} \mid c) = \dfrac{n_{c,\mathrm{word}} + 1}{n_c + 2}",
    ],
)
WORDS = ("Prince", "Viagra", "Linear", "zaphod")
RATES = np.array(
    [[0.03, 0.01, 0.30, 0.02], [0.45, 0.40, 0.04, 0.0]]
)  # invented; good mail, then spam
P_SPAM = 0.4
WORD_PROBABILITY = 0.01
LONGEST = 250
MESSAGE = np.array([1, 0, 1, np.nan])
ZAPHOD = np.array([1, 1, 0, 1])
SMS_TRAINING_LINES = 1674


@dataclass(frozen=True)
class Config(report.Settings):
    messages: int = setting(20_000, "simulated messages", 2000, 10**7)
    pseudocount: float = setting(1.0, "added to every count", 0.001, 1000)


@partial(jax.jit, static_argnames="config")
def learn(key: PRNGKeyArray, config: Config) -> dict[str, Array]:
    noise = jax.random.uniform(key, (config.messages, 1 + len(WORDS)), jnp.float32)
    labels = (noise[:, 0] < P_SPAM).astype(jnp.int32)
    seen = bernoulli.statistics(noise[:, 1:] < jnp.asarray(RATES)[labels], labels, classes=2)
    model, unsmoothed = bernoulli.fit(seen, config.pseudocount), bernoulli.fit(seen, 0)
    evidence = bernoulli.log_likelihoods(model, MESSAGE)
    return {
        "sizes": seen.sizes.value,
        "rates": jnp.exp(model.log_present),
        "total": jnp.exp(model.log_present[1, 3]) + jnp.exp(model.log_absent[1, 3]),
        "steps": jnp.r_[jnp.diff(model.log_prior), (evidence[1] - evidence[0])[:3]],
        "log odds": jnp.diff(bernoulli.log_posterior(model, MESSAGE))[0],
        "ignoring": jnp.diff(bernoulli.log_posterior(model, np.array([1, np.nan, 1, np.nan])))[0],
        "zeroed": jnp.exp(bernoulli.log_posterior(unsmoothed, ZAPHOD))[1],
        "mended": jnp.exp(bernoulli.log_posterior(model, ZAPHOD))[1],
    }


@jax.jit
def multiply(p: Array) -> tuple[Array, Array]:
    """The running product of the probabilities, and the running sum of their logarithms."""

    def step(running: tuple[Array, Array], factor: Array) -> tuple[tuple, tuple]:
        running = running[0] * factor, running[1] + jnp.log10(factor)
        return running, running

    return jax.lax.scan(step, (jnp.ones_like(p[0]), jnp.zeros_like(p[0])), p)[1]


def filter_claims(found: dict[str, Array], pseudocount: float) -> list[Claim]:
    """Errors come from the binomial noise of each count, carried through the logarithm."""
    n = np.asarray(found["sizes"])[:, None]
    rates = (RATES * n + pseudocount) / (n + 2 * pseudocount)
    chance = np.where(MESSAGE[:3] == 1, rates[:, :3], 1 - rates[:, :3])
    steps, variance = np.log(chance[1] / chance[0]), ((1 - chance) / (chance * n)).sum(axis=0)
    log_odds = math.log(P_SPAM / (1 - P_SPAM)) + steps.sum()
    error = math.sqrt(variance.sum() + (1 / n).sum())
    absent = found["log odds"] - found["ignoring"]
    return [
        claims.simulated(
            "Log odds of spam: Prince, Linear, no Viagra", found["log odds"], error, log_odds
        ),
        claims.simulated(
            "The absence of Viagra is evidence too", absent, variance[1] ** 0.5, steps[1]
        ),
        claims.equal(
            "No pseudocount: P(spam | Prince, Viagra, zaphod)", found["zeroed"], 0, "0", 0
        ),
        claims.between("With a pseudocount it is no longer zero", found["mended"], 1e-6),
        claims.equal(
            "Smoothed, P(word) + P(no word) is still 1: the denominator gains two pseudocounts",
            found["total"],
            1,
            "adds 1 to the counts",
        ),
    ]


def underflow_claims(products: dict[str, np.ndarray], log_sum: np.ndarray) -> list[Claim]:
    """Devices differ in whether they keep the subnormal numbers below the smallest normal one."""
    checked = []
    for dtype, product in products.items():
        limits = np.finfo(dtype).smallest_normal, np.finfo(dtype).smallest_subnormal
        soonest, latest = (math.ceil(math.log(limit, WORD_PROBABILITY)) for limit in limits)
        name = f"Words of probability {WORD_PROBABILITY} until the {dtype} product is 0"
        checked.append(claims.between(name, np.count_nonzero(product) + 1, soonest, latest + 1))
    name = f"The float32 sum of {LONGEST} such log₁₀ values is still right"
    return [
        *checked,
        claims.equal(name, log_sum[-1], LONGEST * math.log10(WORD_PROBABILITY), "", 1e-5),
    ]


def real_messages(config: Config) -> tuple[list[Claim], list[Table]]:
    """The textbook filter, and then the one that `justenough train` makes by itself."""
    table = sources.load("sms").table
    seen, unseen = map(table.take, np.split(np.arange(len(table)), [SMS_TRAINING_LINES]))
    is_new = ~np.isin(unseen.column("text").values, seen.column("text").values)
    task = training.prepare(
        sources.Source(seen), unseen, None, {}, reads_text=True, seed=config.seed
    )
    textbook = Fixed("multinomial", config.pseudocount, calibrate=False, weighting="counts")
    plain, tuned = (bayes_training.train(task, x, {}, {}, config.seed) for x in (textbook, Fixed()))
    found = {
        "textbook": evaluation.evaluate(plain, unseen),
        "tuned and calibrated": evaluation.evaluate(tuned, unseen),
        "the same, leaving out repeats of training lines": evaluation.evaluate(
            tuned, unseen.take(np.flatnonzero(is_new))
        ),
    }
    first, second, _ = found.values()
    checked = [
        claims.between(
            f"Real SMS, trained on {len(seen):,} and tested on {len(unseen):,}: accuracy",
            first["accuracy"],
            0.98,
        ),
        claims.between("With the command's defaults: accuracy", second["accuracy"], 0.988),
        claims.between("With the command's defaults: Matthews' correlation", second["mcc"], 0.945),
    ]
    measures = "rows", "accuracy", "mcc", "log_loss"
    rows = [[name, *(each[x] for x in measures)] for name, each in found.items()]
    words = [[label, "  ".join(own)] for label, own in explanation.telling_words(tuned).items()]
    return checked, [
        Table("Filters for real SMS", ["filter", "messages", "accuracy", "MCC", "log loss"], rows),
        Table("Their most telling tokens", ["class", "tokens"], words),
    ]


def draw(steps: np.ndarray, products: dict[str, np.ndarray], log_sum: np.ndarray) -> Plot:
    figure, (left, right) = report.panels(2)
    names, starts = ["prior", "Prince", "no Viagra", "Linear", "total"], np.cumsum(steps) - steps
    colours = [*("C1" if step > 0 else "C0" for step in steps), "0.3"]
    left.barh(names, [*steps, steps.sum()], left=[*starts, 0], color=colours)
    left.axvline(0, color="k", linewidth=0.6)
    left.use_sticky_edges = False
    left.invert_yaxis()
    left.set(title="Adding up the evidence", xlabel="log odds of spam")
    words = np.arange(1, LONGEST + 1)
    right.plot(words, log_sum, color="C2", label="sum of logs")
    for dtype, product in products.items():
        last = np.count_nonzero(product)
        right.plot(
            last + 1,
            log_sum[last],
            "X",
            markersize=9,
            label=f"{dtype} product is 0: word {last + 1}",
        )
    right.set(title="Underflow", xlabel="words in the message", ylabel="log₁₀ P(message)")
    right.legend()
    return Plot(
        figure,
        "Left: each word moves the log odds towards spam (orange) or away from it (blue). Right: "
        "a plain product reaches zero within one short e-mail.",
    )


def run(config: Config) -> Result:
    found = jax.device_get(learn(key_from_seed(config.seed), config))
    with jax.enable_x64(True):
        runs = {t: multiply(np.full(LONGEST, WORD_PROBABILITY, t)) for t in ("float32", "float64")}
    products = {dtype: np.asarray(product) for dtype, (product, _) in runs.items()}
    log_sum = np.asarray(runs["float32"][1])

    checked = filter_claims(found, config.pseudocount) + underflow_claims(products, log_sum)
    rows = [[w, *map(float, np.r_[RATES[:, i], found["rates"][:, i]])] for i, w in enumerate(WORDS)]
    header = ["word", "true, good mail", "true, spam", "learned, good mail", "learned, spam"]
    tables = [Table("P(word | class) in the simulated corpus", header, rows)]
    data = "a corpus simulated from invented word rates, not real mail"
    if config.full:
        more_claims, more_tables = real_messages(config)
        checked, tables = checked + more_claims, tables + more_tables
        data += "; and the SMS Spam Collection (Almeida and Gómez Hidalgo)"
    return Result(checked, [draw(found["steps"], products, log_sum)], tables, data)


if __name__ == "__main__":
    report.run_as_script()
