"""Tables of vectors, looked up by a token's number or by its position in the sequence.

A row of the table is what a dense layer with no bias would make of a one-hot input. So ∂W = a Sᵀ
adds each S to the row that was looked up, and no product is needed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Sequences = Float[Array, "_batch _time _units"]


class Embedding(NamedTuple):
    """n = table[a], for token numbers a of any shape (Bengio and others, 2003)."""

    table: Float[Array, "tokens units"]

    @staticmethod
    def init(key: PRNGKeyArray, tokens: int, units: int, dtype: DTypeLike = float) -> "Embedding":
        """A row of standard normal numbers for each of the `tokens`."""
        return Embedding(_table(key, tokens, units, dtype))

    def forward(self, a: Integer[Array, "*batch"]) -> Float[Array, "*batch units"]:
        self.check(a)
        return jnp.asarray(self.table).at[a].get(mode="fill", wrap_negative_indices=False)

    def backward(
        self, a: Integer[Array, "*batch"], s: Float[Array, "*batch units"]
    ) -> tuple["Embedding", Float[Array, "*batch"]]:
        gradient = jnp.zeros(self.table.shape, s.dtype).at[a].add(s)
        return Embedding(gradient), jnp.zeros(a.shape, s.dtype)  # whole numbers have no gradient

    def check(self, a: Integer[Array, "*batch"]) -> None:
        """Refuse what is no token's number. Compiled code can only look that up as NaN."""
        if not checks.is_whole(a):
            raise InputError("An embedding takes token numbers, which must be integers.")
        checks.within(f"With {len(self.table):,} tokens, a number", a, 0, len(self.table) - 1)


class Positions(NamedTuple):
    """n = a + table[time]: a learned vector for each position (Gehring and others, 2017).

    Attention alone cannot tell one order of its inputs from another.
    """

    table: Float[Array, "longest units"]

    @staticmethod
    def init(key: PRNGKeyArray, longest: int, units: int, dtype: DTypeLike = float) -> "Positions":
        """For sequences up to the `longest`. The rows are drawn as an embedding's are."""
        return Positions(_table(key, longest, units, dtype))

    def forward(self, a: Sequences) -> Sequences:
        check_sequences(self, a, self.table.shape[1])
        if a.shape[1] > len(self.table):
            raise InputError(f"There are {len(self.table)} positions, too few for {a.shape[1]}.")
        return a + self.table[None, : a.shape[1]]

    def backward(self, a: Sequences, s: Sequences) -> tuple["Positions", Sequences]:
        unused = len(self.table) - a.shape[1]
        return Positions(jnp.pad(s.sum(axis=0), [(0, unused), (0, 0)])), s


def check_sequences(layer: object, a: Array, units: int) -> None:
    """Refuse anything but a batch of sequences of vectors with so many units."""
    if a.ndim != 3 or a.shape[2] != units:
        raise InputError(
            f"This {type(layer).__name__} takes a batch of sequences, of shape (batch, time, "
            f"{units}), not {a.shape}."
        )


def _table(key: PRNGKeyArray, rows: int, units: int, dtype: DTypeLike) -> Array:
    shape = [checks.whole_number("A layer's size", size) for size in (rows, units)]
    return jax.random.normal(key, shape, jnp.float32).astype(dtype)
