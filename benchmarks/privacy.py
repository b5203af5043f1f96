"""The loners simulation, and k, l and t of a table."""

from random import randrange

import jax
import numpy as np

from benchmarks.race import Peer, Race, Runner
from justenough_jax import anonymity
from justenough_jax.anonymity import partition
from justenough_jax.audit import measures
from justenough_jax.audit.attributes import Attribute, Secret
from justenough_jax.data import sources
from justenough_jax.data.table import Column

PEOPLE = 750
BUCKETS = 2190
QUASI = [
    "age",
    "sex",
    "race",
    "marital-status",
    "education",
    "native-country",
    "workclass",
    "occupation",
]


def loners(scale: int) -> Race:
    trials, key, rng = 100_000 * scale, jax.random.key(0), np.random.default_rng(0)

    def vectorised() -> np.ndarray:
        offsets, found = BUCKETS * np.arange(25)[:, None], []  # 25 at once stay in the cache
        for _ in range(trials // 25):
            counts = np.bincount(
                (rng.integers(0, BUCKETS, (25, PEOPLE)) + offsets).ravel(), minlength=25 * BUCKETS
            )
            found.append(np.count_nonzero(counts.reshape(25, -1) == 1, axis=1))
        return np.concatenate(found)

    def loop() -> np.ndarray:
        """As the lecture does it: one random number, and one increment, for each person."""
        found = []
        for _ in range(trials // 500):
            counts = np.zeros(BUCKETS)
            for _ in range(PEOPLE):
                counts[randrange(BUCKETS)] += 1
            found.append(np.sum(counts == 1))
        return np.array(found)

    def agrees(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return abs(np.mean(ours) - theirs.mean()) < 4 * theirs.std() * np.sqrt(
            1 / len(ours) + 1 / len(theirs)
        )

    peers = {
        "vectorised NumPy": Peer(lambda: vectorised, agrees, 5),
        "the lecture's loop": Peer(lambda: loop, agrees, 300, 1 / 500),
    }
    return Race(
        f"loners, 750 in 2,190, {trials:,} trials",
        lambda: anonymity.simulate_loners(key, PEOPLE, BUCKETS, trials),
        peers,
    )


def k_l_t(scale: int) -> Race:
    """Both sides start from Adult's columns as text in memory."""
    table = sources.load("adult").table
    text = {
        name: [table.column(name).cell(row) for row in range(len(table))] * scale
        for name in [*QUASI, "income"]
    }

    def ours() -> tuple:
        *quasi, secret = (
            Attribute(name, *Column.of_text(name, cells).distinct) for name, cells in text.items()
        )
        found = measures.risk(partition.groups([x.codes for x in quasi]), Secret.of(secret))
        return found["k"], found["l_diversity"]["distinct"], found["t_closeness"]["unordered"]

    def pycanon() -> Runner:
        import pandas
        from pycanon import anonymity

        frame, secret = pandas.DataFrame(text), ["income"]
        return lambda: (
            anonymity.k_anonymity(frame, QUASI),
            anonymity.l_diversity(frame, QUASI, secret),
            anonymity.t_closeness(frame, QUASI, secret),
        )

    return Race(
        f"k, l and t of Adult, {len(table) * scale:,} rows",
        ours,
        {"pycanon": Peer(pycanon, np.allclose, 20)},
    )
