"""The two files that hold single rows. Neither is written unless it is asked for."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from justenough_jax._support import files
from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import partition
from justenough_jax.audit.examination import Audit


def write_risks(audited: Audit, path: Path | str) -> None:
    """Each row's number from 0, its group's size, its risk, and if its secret is given away."""
    columns = {
        "row": audited.table.origins,
        "group size": audited.group_sizes,
        "risk": audited.risks,
    }
    if audited.disclosed is not None:
        columns["given away"] = np.where(audited.disclosed, "yes", "no")
    rows = zip(*(each.tolist() for each in columns.values()), strict=True)
    files.check_outputs([Path(path)], [audited.table.source])
    files.write_csv(Path(path), list(columns), rows, private=True)


def write_table(audited: Audit, path: Path | str) -> int:
    """Write the coarsened table as CSV, and return its k, once the file has been counted again.

    The rows are sorted by what they now hold, because their old order could give them away. The
    file takes its name only once it has passed the check.
    """
    plan = audited.summary["release"]
    if not plan or not audited.released:
        raise InputError(
            "There is no table to write. Give --k or --coarsen, and leave some column in."
        )
    if not plan["is_named"]:
        raise InputError("Only columns that you name are published. List them in --quasi.")
    if plan["asked_l"] and plan["l_diversity"]["distinct"] < plan["asked_l"]:
        raise InputError(
            f"Some group has one value of {plan['sensitive']}, and would give it away. Add --k, to "
            "search for a safe release, or say --l 1."
        )
    texts = [np.array(list(map(files.escape_formula, x.levels)), object) for x in audited.released]
    ranks = [
        np.argsort(np.argsort(text))[x.codes[audited.kept]]
        for text, x in zip(texts, audited.released, strict=True)
    ]
    order = np.flatnonzero(audited.kept)[np.argsort(partition.keys(ranks)[0])]
    quasi = [i for i, x in enumerate(audited.released) if x.name in audited.summary["quasi"]]

    def rows() -> Iterator[tuple[str, ...]]:
        for part in np.array_split(order, 1 + len(order) // 100_000):
            cells = (text[x.codes[part]] for text, x in zip(texts, audited.released, strict=True))
            yield from zip(*cells, strict=True)

    files.check_outputs([Path(path)], [audited.table.source])
    with files.replacing(Path(path)) as scratch:
        files.fill_csv(scratch, [x.name for x in audited.released], rows())
        sizes = _group_sizes(scratch, quasi)
        if sizes.sum() != plan["rows"] or sizes.min() < plan["k"]:
            raise InputError(
                f"Read back, {path} was not {plan['k']}-anonymous, so it was not kept."
            )
    return plan["k"]


def _group_sizes(path: Path, quasi: list[int]) -> np.ndarray:
    with path.open(encoding="utf-8", newline="") as file:
        keys = (repr([row[i] for i in quasi]) for row in islice(csv.reader(file), 1, None))
        return np.array(list(Counter(keys).values()))
