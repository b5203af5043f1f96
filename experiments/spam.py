"""Is a message spam if it says "Prince" and "Linear", but not "Viagra"?

Naive Bayes assumes that, once the class is known, words occur independently. Each word then
multiplies the odds of spam by its own factor, and so does each word that is absent. Two things go
wrong in practice. A word never seen in one class, such as "zaphod", multiplies that class by zero;
adding a pseudocount to every count mends that. And a product of hundreds of small numbers rounds to
zero; adding logarithms mends that.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from justenough_jax import report, sampling
from justenough_jax.data import sources, tokens
from justenough_jax.data.examples import Examples
from justenough_jax.naive_bayes import bernoulli, multinomial
from justenough_jax.naive_bayes.counting import smoothed
from justenough_jax.naive_bayes.posterior import log_posterior
from justenough_jax.report import Claim, Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    100,
    "Spam and naive Bayes",
    "Pearson",
    [
        Formula(
            r"\log P(c \mid x) = \log P(c) + \sum_i \log P(x_i \mid c) - \log P(x)",
            log_posterior,
            ["log_likelihood =", "return"],
            "c is a class, P(c) its prior, and xᵢ one word. log_joint adds the first two "
            "terms. The third is the same for every class, and makes the probabilities sum to "
            "1.",
        ),
        Formula(
            r"P(\mathrm{word} \mid c) = \dfrac{n_{c,\mathrm{word}} + \alpha}{n_c + \alpha K}",
            smoothed,
            ["return"],
            "Above is the word's count in the class, and below the class's total. α is the "
            "pseudocount, and K the number of outcomes: 2, for present or absent.",
        ),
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
THREE_MESSAGES = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0]])
SMS_TRAINING_LINES = 1674


@dataclass(frozen=True)
class Config(report.Settings):
    messages: int = setting(20_000, "simulated messages", 2000, 10**7)
    pseudocount: float = setting(1.0, "added to every count", 0.001, 1000)


@partial(jax.jit, static_argnames="config")
def learn(key: PRNGKeyArray, config: Config) -> dict[str, Array]:
    label_key, word_key = jax.random.split(key)
    labels = sampling.bernoulli(label_key, P_SPAM, (config.messages,)).astype(jnp.int32)
    x = sampling.bernoulli(word_key, jnp.asarray(RATES)[labels])
    seen = bernoulli.statistics(x, labels, classes=2)
    few, bag = (
        kind.fit(kind.statistics(THREE_MESSAGES, np.zeros(3, int), classes=1), config.pseudocount)
        for kind in (bernoulli, multinomial)
    )
    model, unsmoothed = bernoulli.fit(seen, config.pseudocount), bernoulli.fit(seen, 0)
    evidence = bernoulli.log_likelihoods(model, MESSAGE)
    return {
        "sizes": seen.sizes.value,
        "rates": jnp.exp(model.log_present),
        "x": x,
        "labels": labels,
        "unseen": jnp.exp(jnp.array([few.log_present[0, 3], bag.log_word[0, 3]])),
        "P(zaphod message)": jnp.exp(bernoulli.log_evidence(model, ZAPHOD)),
        "steps": jnp.r_[jnp.diff(model.log_prior), (evidence[1] - evidence[0])[:3]],
        "log odds": jnp.diff(log_posterior(model.log_prior, evidence))[0],
        "ignoring": jnp.diff(bernoulli.log_posterior(model, np.array([1, np.nan, 1, np.nan])))[0],
        "zeroed": jnp.exp(bernoulli.log_posterior(unsmoothed, ZAPHOD))[1],
        "mended": jnp.exp(bernoulli.log_posterior(model, ZAPHOD))[1],
    }


@jax.jit
def multiply(p: Array) -> Array:
    """The running product of the probabilities."""
    return jax.lax.scan(lambda product, factor: (product * factor,) * 2, jnp.ones_like(p[0]), p)[1]


@jax.jit
def log_probabilities() -> Array:
    """log₁₀ P(message) by naive Bayes, for messages of 1, 2, … such words."""
    rare = jnp.full((1, LONGEST), WORD_PROBABILITY, jnp.float32)
    model = bernoulli.Bernoulli(jnp.zeros(1, jnp.float32), jnp.log(rare), jnp.log1p(-rare))
    messages = jnp.where(jnp.tri(LONGEST), 1, jnp.nan)
    return jax.vmap(partial(bernoulli.log_evidence, model))(messages) / math.log(10)


def filter_claims(learned: dict[str, Array], pseudocount: float) -> list[Claim]:
    """Errors come from the binomial noise of each count, carried through the logarithm."""
    n = np.asarray(learned["sizes"])[:, None]
    rates = (RATES * n + pseudocount) / (n + 2 * pseudocount)
    chance = np.where(MESSAGE[:3] == 1, rates[:, :3], 1 - rates[:, :3])
    steps, variance = np.log(chance[1] / chance[0]), ((1 - chance) / (chance * n)).sum(axis=0)
    log_odds = math.log(P_SPAM / (1 - P_SPAM)) + steps.sum()
    error = math.sqrt(variance.sum() + (1 / n).sum())
    absent = learned["log odds"] - learned["ignoring"]
    return [
        claims.simulated(
            "Log odds of spam: Prince, Linear, no Viagra", learned["log odds"], error, log_odds
        ),
        claims.simulated(
            "The absence of Viagra is evidence too", absent, variance[1] ** 0.5, steps[1]
        ),
    ]


def smoothing_claims(learned: dict[str, Array], pseudocount: float) -> list[Claim]:
    """The right values are exact fractions, from counts that are made afresh.

    Among thousands of messages a wrong denominator hardly shows, so it is tried on three as well.
    """
    alpha, classes = Fraction(pseudocount), [learned["x"][learned["labels"] == c] for c in (0, 1)]
    joint = []
    for x in classes:
        agreeing = (x == ZAPHOD[None]).sum(axis=0).tolist()
        chances = [(count + alpha) / (len(x) + 2 * alpha) for count in agreeing]
        joint.append(Fraction(len(x), len(learned["x"])) * math.prod(chances))
    lecture, message = "adds 1 to the counts", "Prince, Viagra, zaphod"
    return [
        claims.equal(f"No pseudocount: P(spam | {message})", learned["zeroed"], 0, "0", 0),
        claims.equal(
            "With a pseudocount", learned["mended"], joint[1] / sum(joint), tolerance=1e-5
        ),
        claims.equal(
            f"P({message}), over both classes",
            learned["P(zaphod message)"],
            sum(joint),
            tolerance=1e-5,
        ),
        claims.equal(
            "A word in none of 3 messages has P = α / (3 + 2α)",
            learned["unseen"][0],
            alpha / (3 + 2 * alpha),
            lecture,
        ),
        claims.equal(
            "As a bag of their 5 words, from a vocabulary of 4, it has α / (5 + 4α)",
            learned["unseen"][1],
            alpha / (5 + 4 * alpha),
            lecture,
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
    name = f"Naive Bayes, in float32, still gets log₁₀ P of {LONGEST} such words"
    return [
        *checked,
        claims.equal(name, log_sum[-1], LONGEST * math.log10(WORD_PROBABILITY), "", 1e-5),
    ]


@partial(jax.jit, static_argnums=0)
def log_odds(kind: ModuleType, train: Examples, x: Array, pseudocount: float) -> Array:
    """The whole filter: count, smooth, and apply Bayes' rule to each message."""
    model = kind.fit(kind.statistics(*train, classes=2), pseudocount)
    return jnp.diff(jax.vmap(partial(kind.log_posterior, model))(x))[:, 0]


def real_messages(pseudocount: float) -> tuple[list[Claim], list[Table]]:
    """The first lines train, and give the vocabulary. The rest test."""
    table = sources.load("sms").table
    texts, labels = (
        np.array([table.column(name).cell(row) for row in range(len(table))], object)
        for name in ("text", "label")
    )
    vocabulary, counts = tokens.bag(texts)
    known = np.flatnonzero(counts[:SMS_TRAINING_LINES].sum(axis=0))
    messages = Examples(counts[:, known].toarray(), (labels == "spam").astype(np.int32))
    train, test = (messages.take(rows) for rows in np.s_[:SMS_TRAINING_LINES, SMS_TRAINING_LINES:])
    is_new = ~np.isin(texts[SMS_TRAINING_LINES:], texts[:SMS_TRAINING_LINES])

    rows, checked = [], []
    for name, kind, peer in (
        ("present or absent", bernoulli, BernoulliNB),
        ("a bag of words", multinomial, MultinomialNB),
    ):
        odds = np.asarray(log_odds(kind, train, test.x, pseudocount))
        is_right = (odds > 0) == test.labels
        mistakes = [int(np.sum(~is_right[test.labels == c])) for c in (0, 1)]
        rows.append([name, is_right.mean(), is_right[is_new].mean(), *mistakes])
        theirs = peer(alpha=pseudocount).fit(*train).predict_proba(test.x)[:, 1]
        gap = np.abs(jax.nn.sigmoid(odds) - theirs).max()
        checked += [
            claims.between(f"Real SMS, {name}: test accuracy", is_right.mean(), 0.97),
            claims.between(f"Real SMS, {name}: largest gap to scikit-learn", gap, high=1e-3),
        ]

    log_word = multinomial.fit(multinomial.statistics(*train, classes=2), pseudocount).log_word
    order = known[np.argsort(log_word[1] - log_word[0])]
    telling = [
        [label, "  ".join(vocabulary[i] for i in ranked[:12])]
        for label, ranked in (("good mail", order), ("spam", order[::-1]))
    ]
    title = f"Filters trained on {len(train.x):,} real SMS, and tested on {len(test.x):,}"
    header = [
        "a message is",
        "accuracy",
        "without repeats of training lines",
        "good mail lost",
        "spam missed",
    ]
    return checked, [
        Table(title, header, rows),
        Table("The tokens that move the odds most", ["towards", "tokens"], telling),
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
    learned = jax.device_get(learn(key_from_seed(config.seed), config))
    with jax.enable_x64(True):
        products = {
            t: np.asarray(multiply(np.full(LONGEST, WORD_PROBABILITY, t)))
            for t in ("float32", "float64")
        }
    log_sum = np.asarray(log_probabilities())

    checked = filter_claims(learned, config.pseudocount) + smoothing_claims(
        learned, config.pseudocount
    )
    checked += underflow_claims(products, log_sum)
    rows = [
        [w, *map(float, np.r_[RATES[:, i], learned["rates"][:, i]])] for i, w in enumerate(WORDS)
    ]
    header = ["word", "true, good mail", "true, spam", "learned, good mail", "learned, spam"]
    tables = [Table("P(word | class) in the simulated corpus", header, rows)]
    data = "a corpus simulated from invented word rates, not real mail"
    if config.full:
        more_claims, more_tables = real_messages(config.pseudocount)
        checked, tables = checked + more_claims, tables + more_tables
        data += "; and the SMS Spam Collection (Almeida and Gómez Hidalgo)"
    prior, prince, no_viagra, linear = np.exp(learned["steps"])
    chance = 1 / (1 + np.exp(-learned["log odds"]))
    answer = (
        f"{'Yes' if chance > 0.5 else 'No'}, it is probably "
        f"{'spam' if chance > 0.5 else 'good mail'}: the chance of spam is {chance:.0%}. Before "
        f"reading it, the odds of spam are {prior:.2f} to 1. “Prince” multiplies them by "
        f"{prince:.1f}, the lack of “Viagra” by {no_viagra:.2f}, and “Linear” by {linear:.2f}."
    )
    return Result(checked, [draw(learned["steps"], products, log_sum)], tables, data, answer=answer)


if __name__ == "__main__":
    report.run_as_script()
