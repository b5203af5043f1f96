"""Naive Bayes and nearest neighbours, through the estimators: NumPy in and out, checks included."""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse
from sklearn import naive_bayes, neighbors

from benchmarks.race import TORCH_DEVICE, Peer, Race, Runner
from justenough_jax import estimators


def blobs(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng, labels = np.random.default_rng(seed), np.arange(rows) % 10
    x = rng.random((rows, 784), np.float32)
    x[np.arange(rows), labels] += 1
    return x, labels


def documents(rows: int, words: int = 50_000) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Eighty different words in each, the common ones far more often than the rare."""
    rng = np.random.default_rng(0)
    ranks = np.sort((words - 80) ** rng.random((rows, 80), np.float32), axis=1).astype(np.int32)
    columns = ranks - 1 + np.arange(80, dtype=np.int32)
    counts = rng.integers(1, 4, columns.size, np.int8).astype(np.float32)
    x = sparse.csr_matrix((counts, columns.ravel(), np.arange(rows + 1) * 80), (rows, words))
    return x, rng.integers(0, 20, rows)


def bayes(kind: str, stage: str, target: float, scale: int) -> Race:
    x: Any
    x, y = blobs(60_000 * scale) if kind == "Gaussian" else documents(100_000 * scale)
    ours, theirs = (getattr(module, f"{kind}NB")() for module in (estimators, naive_bayes))
    size = f"{x.nnz:,} non-zeros, 20 classes" if sparse.issparse(x) else f"{len(x):,} × 784"
    volume = x.data.nbytes + x.indices.nbytes if sparse.issparse(x) else x.nbytes
    work = f"{kind} naive Bayes, {stage}, {size}"
    if stage == "fit":
        peer = Peer(
            lambda: partial(theirs.fit, x, y),
            lambda a, b: np.allclose(a.predict_proba(x[:99]), b.predict_proba(x[:99]), atol=0.01),
            target,
        )
        return Race(work, partial(ours.fit, x, y), {"scikit-learn": peer}, bytes_read=volume)
    peer = Peer(
        lambda: partial(theirs.fit(x, y).predict_proba, x), partial(np.allclose, atol=0.01), target
    )
    return Race(
        work, partial(ours.fit(x, y).predict_proba, x), {"scikit-learn": peer}, bytes_read=volume
    )


def nearest(scale: int) -> Race:
    (points, labels), (queries, _) = blobs(60_000 * scale), blobs(2000, seed=1)
    ours = estimators.KNeighborsClassifier(5).fit(points, labels)

    def faiss() -> Runner:
        import faiss

        index = faiss.IndexFlatL2(784)
        index.add(points)
        return lambda: index.search(queries, 5)

    def scikit_learn() -> Runner:
        return partial(
            neighbors.NearestNeighbors(n_neighbors=5, algorithm="brute").fit(points).kneighbors,
            queries,
        )

    def agrees(ours: tuple, theirs: tuple) -> bool:
        return np.mean(ours[1] == theirs[1]) > 0.995  # the peers' rounding swaps near-ties

    peers = {
        "faiss IndexFlatL2": Peer(faiss, agrees, 1),
        "scikit-learn": Peer(scikit_learn, agrees, 2.5),
    }
    work = f"exact 5-NN, 2,000 queries in {len(points):,} × 784"
    return Race(
        work, partial(ours.kneighbors, queries), peers, flops=2.0 * len(queries) * points.size
    )


def on_the_device(k: int) -> Race:
    """Both sides start with the points and the queries on the device."""
    (points, labels), (queries, _) = blobs(60_000), blobs(10_000, seed=1)
    ours = estimators.KNeighborsClassifier(k).fit(jax.device_put(points), labels)

    def by_torch() -> Runner:
        import torch

        y, x = (torch.tensor(each, device=TORCH_DEVICE) for each in (points, queries))

        def search() -> np.ndarray:
            found = [torch.cdist(part, y).topk(k, largest=False).indices for part in x.split(4096)]
            return torch.cat(found).cpu().numpy()

        return search

    peer = Peer(by_torch, lambda ours, theirs: np.mean(ours == theirs) > 0.99, 1)
    search = partial(ours.kneighbors, jax.device_put(queries), return_distance=False)
    return Race(
        f"exact {k}-NN, 10,000 queries in 60,000 × 784",
        search,
        {"PyTorch's `cdist` and `topk`": peer},
    )
