"""The data that the experiments use, as arrays."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from sklearn import datasets

from justenough_jax.data import download, idx, splits


class Examples(NamedTuple):
    """Rows of features, and their classes."""

    x: Float[np.ndarray, "rows features"]
    labels: Int[np.ndarray, " rows"]

    def take(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.x[rows], self.labels[rows])


class Dataset(NamedTuple):
    """Training and test rows, in no order of class. `credit` says where they come from."""

    credit: str
    train: Examples
    test: Examples
    classes: tuple[str, ...]
    features: tuple[str, ...] = ()


def handwriting(full: bool, seed: int) -> Dataset:
    """Digits with pixels from 0 to 1: MNIST if `full`, and otherwise scikit-learn's small set."""
    names = tuple("0123456789")
    if not full:
        x, labels = datasets.load_digits(return_X_y=True)
        credit = "1,797 handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak, via scikit-learn)"
        return Dataset(credit, *_split(x / 16, labels, seed), names)
    folder = download.folder("mnist")
    train, test = (
        Examples(
            idx.read(folder / f"{part}-images-idx3-ubyte.gz").reshape(-1, 784) / np.float32(255),
            idx.read(folder / f"{part}-labels-idx1-ubyte.gz").astype(np.int32),
        )
        for part in ("train", "t10k")
    )
    return Dataset("MNIST (LeCun, Cortes and Burges)", train, test, names)


def wine(seed: int) -> Dataset:
    """Thirteen chemical measurements of wines from three cultivars."""
    wines = datasets.load_wine()
    credit = "178 Italian wines (Forina and others, via scikit-learn)"
    classes = tuple(f"cultivar {number}" for number in (1, 2, 3))
    return Dataset(credit, *_split(wines.data, wines.target, seed), classes, wines.feature_names)


def english(full: bool) -> tuple[str, str]:
    """A text and its credit: Tiny Shakespeare if `full`, and otherwise the prose of Python's help.

    Python's topics repeat one another, so each paragraph is kept once.
    """
    if full:
        text = (download.folder("shakespeare") / "input.txt").read_text(encoding="ascii")
        return text, "Tiny Shakespeare (in the public domain; gathered by Andrej Karpathy)"
    from pydoc_data.topics import topics

    paragraphs = (" ".join(each.split()) for each in "\n\n".join(topics.values()).split("\n\n"))
    prose = dict.fromkeys(each for each in paragraphs if each.count(" ") > 12 and each[-1] == ".")
    text = "\n".join(prose).replace("’", "'").encode("ascii", "ignore").decode()
    return text, "The language reference that Python ships (Python Software Foundation)"


def _split(x: np.ndarray, labels: np.ndarray, seed: int) -> tuple[Examples, Examples]:
    """Hold out three rows in ten of each class, and shuffle."""
    everything, rng = (
        Examples(x.astype(np.float32), labels.astype(np.int32)),
        np.random.default_rng(seed),
    )
    train, test = splits.hold_out(labels, 0.3, seed)
    return everything.take(rng.permutation(train)), everything.take(rng.permutation(test))
