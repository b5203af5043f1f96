"""How many bits is a character of English?

A model gives each next character a probability y, and a code built on it spends −log₂ y bits there.
So its cross-entropy is the text's length in that code, and a bound from above on the entropy of
the source. The cost that a network minimises is that same number. Each model here learns from the
first nine tenths of a text and is scored on the last tenth, which also picks the best epoch.
Shannon (1951) had people guess, and put plain English of 27 symbols between 0.6 and 1.3 bits.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from justenough_jax import devices, information, network, report
from justenough_jax.data import examples
from justenough_jax.network import GRU, Attention, Embedding, LayerNorm, Layers, Residual, training
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    68,
    "Bits in a character of English",
    "Shannon (1951), with Shaw's entropy and network",
    [
        Formula(
            r"\mathrm{XE}(t, y) = -\sum_c t_c \log y_c",
            information.cross_entropy,
            ["return"],
            "t is how often the character c comes next, y is the model's probability for it, "
            "and the surprisal is −log y.",
        ),
        Formula(
            r"P = \mathrm{softmax}(Q K^{\mathsf{T}} / \sqrt{d})",
            Attention.weights,
            ["scores = matmul", "e = ", "return"],
            "Each position has a query Q and a key K, of d numbers. A row of P says how much "
            "that position reads from each of the others.",
        ),
    ],
)
SAMPLE_LENGTH = 120

Tokens = Int[np.ndarray, " characters"]


class Config(report.Settings):
    context: int = setting(32, "characters that a network sees", 2, 1024, full=64)
    units: int = setting(48, "at each position", 4, 1024, full=128)
    heads: int = setting(2, "of attention, which share the units", 1, 64, full=4)
    blocks: int = setting(1, "of the transformer", 1, 24, full=4)
    epochs: int = setting(2, "passes over the text", 1, 1000, full=4)
    batch: int = setting(16, "windows in a step", 1, 1024, full=32)
    rate: float = setting(0.02, "the peak learning rate", 1e-8, 10)
    weight_decay: float = setting(0.1, "of the hidden layers' weights", 0, 10)
    scored: str = setting(
        "last", "to choose settings, hold out a tenth of the rest", choices=("last", "inner")
    )


def recurrent(key: PRNGKeyArray, kinds: int, config: Config) -> Layers:
    keys, units = jax.random.split(key, 3), config.units
    return (
        Embedding.init(keys[0], kinds, units),
        GRU.init(keys[1], units, 2 * units),
        *network.init(keys[2], (2 * units, kinds)),
    )


def transformer(key: PRNGKeyArray, kinds: int, config: Config) -> Layers:
    """Each block lets the positions read one another, and then works on each alone."""
    keys, units = iter(jax.random.split(key, 3 + 2 * config.blocks)), config.units
    norm = LayerNorm.init(units)
    layers: list[Any] = [
        Embedding.init(next(keys), kinds, units),
        network.Positions.init(next(keys), config.context, units),
    ]
    for _ in range(config.blocks):
        dense = network.init(next(keys), (units, 4 * units, units))
        layers.append(Residual((norm, Attention.init(next(keys), units, config.heads)), "identity"))
        layers.append(Residual((norm, *dense), ("identity", "gelu")))
    return *layers, norm, *network.init(next(keys), (units, kinds))


def windows(tokens: Tokens, context: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of `width` characters for every `context` of them, and the character after each."""
    rows = np.lib.stride_tricks.sliding_window_view(tokens, width + 1)[::context]
    return rows[:, :-1], rows[:, 1:]


def recipe_for(steps: int, config: Config) -> training.Recipe:
    """Muon (Jordan and others, 2024) for the hidden layers' weights, and Adam for the rest."""

    def cropped(key: PRNGKeyArray, x: Array, t: Array) -> Any:
        """Wide rows are cut at a new place each time. The scored rows are no wider than that."""
        start = jax.random.randint(key, (), 0, x.shape[1] - config.context + 1)
        return tuple(jax.lax.dynamic_slice_in_dim(a, start, config.context, 1) for a in (x, t))

    def matrices(params: Layers) -> Any:
        def axes(path: tuple, leaf: Array) -> Any:
            is_hidden = path[-1].name == "weights" and path[0].idx < len(params) - 1
            return optax.contrib.MuonDimensionNumbers() if is_hidden else None

        return jax.tree.map_with_path(axes, params)

    rate = optax.linear_schedule(config.rate, 0, steps - steps // 3, transition_begin=steps // 3)
    optimiser = optax.contrib.muon(
        rate, weight_decay=config.weight_decay, adam_b2=0.99, muon_weight_dimension_numbers=matrices
    )
    return training.Recipe(optimiser, config.batch, "identity", prepare=cropped)


@partial(jax.jit, static_argnames=("build", "kinds", "config"))
def learn(
    key: PRNGKeyArray, build: Any, kinds: int, rows: tuple, held: tuple, config: Config
) -> tuple[Layers, Float[Array, " epochs"]]:
    """The best epoch's network, and each epoch's cost on the held rows, in nats."""
    init_key, order_key = jax.random.split(key)
    recipe = recipe_for(
        config.epochs * training.steps_per_epoch(len(rows[0]), config.batch), config
    )
    params = build(init_key, kinds, config)
    fitted = training.fit(
        order_key, params, rows[0], rows[1], recipe, config.epochs, validation=held
    )
    return fitted.params, fitted.history["validation"]


@jax.jit
def continued(key: PRNGKeyArray, params: Layers, start: Int[Array, " context"]) -> Array:
    """Each character is drawn from the network's softmax, and becomes part of its next input."""

    def step(window: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        drawn = jax.random.categorical(
            key, network.logits(params, window, activation="identity")[-1]
        )
        return jnp.append(window[1:], drawn), drawn

    return jax.lax.scan(step, start, jax.random.split(key, SAMPLE_LENGTH))[1]


def pair_counts(x: np.ndarray, t: np.ndarray, kinds: int) -> Int[np.ndarray, "kinds kinds"]:
    return np.bincount((x * kinds + t).ravel(), minlength=kinds**2).reshape(kinds, kinds)


def counted(tokens: Tokens, kinds: int) -> dict[str, Float[np.ndarray, "kinds kinds"]]:
    """q(next | last) for the models that only count. Laplace's 1 is added to each count."""
    pairs = pair_counts(tokens[:-1], tokens[1:], kinds)
    counts = {
        "uniform guessing": 0 * pairs,
        "letter counts": 0 * pairs + pairs.sum(0),
        "pairs": pairs,
    }
    return {name: (each + 1) / (each + 1).sum(1, keepdims=True) for name, each in counts.items()}


def chain(rng: np.random.Generator, q: Float[np.ndarray, "kinds kinds"], last: int) -> list[int]:
    return [last := rng.choice(len(q), p=q[last]) for _ in range(SAMPLE_LENGTH)]


def draw(bits: dict[str, float], curves: dict[str, np.ndarray]) -> Plot:
    figure, (left, right) = report.panels(2)
    left.bar_label(left.barh(list(bits), list(bits.values())), fmt="%.2f", padding=2)
    left.set(title="Cross-entropy on unseen text", xlabel="bits a character")
    left.margins(x=0.15)
    left.invert_yaxis()
    for name, curve in curves.items():
        right.plot(np.arange(len(curve)) + 1, curve, "o-", label=name)
    right.axhline(bits["pairs"], color="k", linewidth=1, label="pairs")
    right.set(title="As the networks learn", xlabel="epoch", ylabel="bits a character")
    right.locator_params(axis="x", integer=True)
    right.legend()
    return Plot(figure, "The more of what came before a model can use, the fewer bits it needs.")


def run(config: Config) -> Result:
    text, credit = examples.english(config.full)
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    tokens = tokens[: len(tokens) * 9 // 10] if config.scored == "inner" else tokens
    (seen, unseen), kinds = (
        np.split(tokens.astype(np.int32), [len(tokens) * 9 // 10]),
        len(alphabet),
    )
    rows = windows(seen, config.context, 2 * config.context)
    x, t = held = windows(unseen, config.context, config.context)

    rng, key = np.random.default_rng(config.seed), key_from_seed(config.seed)
    bits, sizes, samples, curves, p = {}, {}, {}, {}, pair_counts(x, t, kinds) / t.size
    for order, (name, q) in enumerate(counted(seen, kinds).items()):
        bits[name] = float(information.cross_entropy(p.ravel(), q.ravel(), base=2))
        sizes[name] = kinds**order * (order > 0)
        samples[name] = chain(rng, q, x[0, -1])
    builds, jobs = {"GRU": recurrent, "transformer": transformer}, []
    for build in builds.values():
        key, learn_key, sample_key = jax.random.split(key, 3)
        jobs.append((build, learn_key, sample_key))

    def trained(job: tuple) -> tuple:
        build, learn_key, sample_key = job
        params, nats = learn(learn_key, build, kinds, rows, held, config)
        return optax.tree.size(params), nats, continued(sample_key, params, x[0])

    for name, (size, nats, sample) in zip(builds, devices.map_on_cores(trained, jobs), strict=True):
        curves[name] = np.asarray(nats) / math.log(2)
        bits[name], sizes[name], samples[name] = float(curves[name].min()), size, sample.tolist()

    entropy = float(information.entropy(p.sum(axis=0), base=2))
    checked = [
        claims.between(
            "No code of single letters beats the scored text's entropy: bits above it",
            bits["letter counts"] - entropy,
            0,
            0.1,
        ),
        claims.between(
            "Bits that pairs save on letter counts", bits["letter counts"] - bits["pairs"], 0.5
        ),
        *(
            claims.between(f"Bits that the {name} saves on pairs", bits["pairs"] - bits[name], 0.5)
            for name in curves
        ),
    ]
    least = min(bits.values())
    checked.append(
        claims.between("None does better than Shannon's readers, as by peeping", least, 0.6)
    )
    if config.full:
        nats = bits["transformer"] * math.log(2)
        checked.append(claims.between("The transformer's cross-entropy, in nats", nats, high=1.6))
    scores = [(name, sizes[name], each, each * math.log(2)) for name, each in bits.items()]
    written = [(name, "".join(alphabet[x]).replace("\n", "↵")) for name, x in samples.items()]
    tables = [
        Table("The cost of a character", ["model", "parameters", "bits", "nats"], scores),
        Table("What each model writes, with ↵ for a new line", ["model", "sample"], written),
    ]
    best = min(bits, key=bits.__getitem__)
    answer = (
        f"In this text, at most about {bits[best]:.2f}, by the {best}. Guessing among its {kinds} "
        f"characters takes {bits['uniform guessing']:.2f}, their counts bring that to "
        f"{bits['letter counts']:.2f}, and knowing the one before to {bits['pairs']:.2f}."
    )
    return Result(checked, [draw(bits, curves)], tables, credit, answer=answer)


if __name__ == "__main__":
    report.run_as_script()
