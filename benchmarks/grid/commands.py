"""`justenough train` beside a scikit-learn script, each a whole process that reads its own data."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import commands
from benchmarks.grid import row
from benchmarks.race import Race

NEWSGROUPS = """
import sys, numpy
from sklearn.datasets import load_files
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
folders = (f"{sys.argv[1]}/20news-bydate-{part}" for part in ("train", "test"))
train, test = (load_files(folder, encoding="latin-1") for folder in folders)
search = GridSearchCV(MultinomialNB(), {"alpha": numpy.logspace(-3, 0, 7)})
model = make_pipeline(TfidfVectorizer(sublinear_tf=True), search).fit(train.data, train.target)
print(model.score(test.data, test.target))
"""
TABLE = """
import sys, pandas
from sklearn import impute, naive_bayes, neighbors, neural_network, pipeline, preprocessing
from sklearn.model_selection import GridSearchCV, train_test_split
table = pandas.read_csv(sys.argv[1])
y, x = table.pop(sys.argv[2]), pandas.get_dummies(table)
x, test_x, y, test_y = train_test_split(x, y, test_size=0.2, stratify=y, random_state=0)
floors, ks = [1e-9, 1e-3, 0.01, 0.1, 1], [1, 3, 5, 9, 15, 25]
model = {
    "mlp": neural_network.MLPClassifier((128, 64), random_state=0),
    "knn": GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": ks}),
    "naive-bayes": GridSearchCV(naive_bayes.GaussianNB(), {"var_smoothing": floors}),
}[sys.argv[3]]
steps = impute.SimpleImputer(), preprocessing.StandardScaler(), model
print(pipeline.make_pipeline(*steps).fit(x, y).score(test_x, test_y))
"""


def races() -> Iterator[Race]:
    """Real data is looked for under JUSTENOUGH_DATA, and its rows are left out if it is absent."""
    real = Path(os.environ.get("JUSTENOUGH_DATA", "."))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if (archive := real / "20news/20news-bydate.tar.gz").exists():
            with tarfile.open(archive) as packed:
                packed.extractall(folder / "news", filter="data")
            yield _race(
                "20 Newsgroups", folder, folder / "news", "label", "naive-bayes", NEWSGROUPS, 1.5
            )
        if (penguins := real / "penguins/penguins.csv").exists():
            yield _race("penguins", folder, penguins.resolve(), "species", "mlp", TABLE)
        for rows, columns, classes, model in (
            (200, 2000, 2, "naive-bayes"),
            (30_000, 20, 1000, "naive-bayes"),
            (50_000, 20, 10, "knn"),
            (50_000, 20, 10, "mlp"),
        ):
            commands.write_measurements(folder / "table.csv", rows, columns, classes)
            name = f"{rows:,} × {columns:,}, {classes:,} classes"
            yield _race(name, folder, folder / "table.csv", "label", model, TABLE)


def _race(
    name: str, folder: Path, data: Path, label: str, model: str, script: str, target: float = 1
) -> Race:
    environment = commands.environment(folder, tempfile.mkdtemp(dir=folder))

    def python(*arguments: object) -> str:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(
            command, env=environment, stderr=subprocess.DEVNULL, text=True
        )

    def ours() -> float:
        options = "--target", label, "--model", model, "--out", folder / "model", "--json"
        return json.loads(python("-m", "justenough_jax", "train", data, *options))["accuracy"]

    def theirs() -> float:
        return float(python("-c", script, data, label, model))

    work = f"`train --model {model}`, {name}"
    return row(
        work, ours, "scikit-learn", theirs, lambda ours, theirs: ours > theirs - 0.02, target
    )
