"""Naive Bayes on real data: the command's defaults beside scikit-learn, on the same split.

    python -m benchmarks.corpora TRAIN [TEST]

Both sides get the same decoded text. scikit-learn tokenises it in its own default way.
"""

import sys
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from justenough_jax._support import terminal
from justenough_jax.apps.model import bayes_training, evaluation, metrics, reading, training
from justenough_jax.data import sources
from justenough_jax.data.table import Column
from justenough_jax.estimators.selection import Fixed


def compare(train: str, test: str | None = None) -> dict[str, dict[str, Any]]:
    tested = sources.load(test).table if test else None
    task = training.prepare(sources.load(train), tested, None, {}, reads_text=True, seed=0)
    assert task.test is not None
    found = {"ours": evaluation.evaluate(bayes_training.train(task, Fixed(), {}, {}, 0), task.test)}

    def texts(features: reading.Features) -> list[str]:
        column: Column = features.texts[
            next(x.name for x in task.schema.features if x.kind == "text")
        ]
        return [column.cell(row) for row in range(features.rows)]

    search = GridSearchCV(MultinomialNB(), {"alpha": np.logspace(-3, 0, 7)}, scoring="neg_log_loss")
    truth, labels, _ = evaluation.true_labels(task.schema, task.test)
    for name, peer in (
        ("scikit-learn's defaults", make_pipeline(CountVectorizer(), MultinomialNB())),
        (
            "scikit-learn, tf-idf and tuned",
            make_pipeline(TfidfVectorizer(sublinear_tf=True), search),
        ),
    ):
        peer.fit(texts(task.features), task.y)
        probabilities = peer.predict_proba(texts(reading.features(task.schema, task.test)))
        found[name] = metrics.measure(probabilities, probabilities.argmax(axis=1), truth, labels)
    return found


if __name__ == "__main__":
    measures = "accuracy", "log_loss", "mcc", "auc"
    rows = [
        [name, *("–" if x[m] is None else f"{x[m]:.4f}" for m in measures)]
        for name, x in compare(*sys.argv[1:]).items()
    ]
    terminal.table(sys.argv[1], ["", *measures], rows)
