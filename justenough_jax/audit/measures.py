"""k, l and t of a table whose rows have been put into groups."""

from typing import Any

import numpy as np

from justenough_jax.anonymity import partition
from justenough_jax.anonymity.partition import Codes
from justenough_jax.audit.attributes import Secret
from justenough_jax.audit.search import variety


def group_sizes(group: Codes, people: Codes | None) -> Codes:
    return np.bincount(group) if people is None else variety(group, people)


def risk(
    group: Codes, secret: Secret | None, people: Codes | None = None, rows: Any = slice(None)
) -> dict[str, Any]:
    """Someone who guesses within each group is right once a group, on average."""
    sizes = group_sizes(group, None if people is None else people[rows])
    size, times = np.unique(sizes, return_counts=True)
    measures = {
        "rows": len(group),
        "people": int(sizes.sum()),
        "classes": len(sizes),
        "k": int(size[0]),
        "uniques": int(times[0] * (size[0] == 1)),
        "expected_reidentifications": len(sizes),
        "mean_risk": len(sizes) / int(sizes.sum()),
        "highest_risk": 1 / int(size[0]),
        "group_sizes": dict(zip(map(str, size.tolist()), times.tolist(), strict=True)),
        "sensitive": secret and secret.name,
        "l_diversity": None,
        "t_closeness": None,
    }
    if secret is None:
        return measures
    written = partition.disclosure(group, partition.groups([secret.written[rows]]))
    meant, readings = secret.meant[rows], [written]
    distinct, effective = np.ones(len(sizes), int), np.ones(len(sizes))
    if (is_given := meant >= 0).any():  # a blank hides nobody's value, so it adds no diversity
        have_some = np.flatnonzero(np.bincount(group[is_given], minlength=len(sizes)))
        given = partition.disclosure(*(partition.groups([x[is_given]]) for x in (group, meant)))
        distinct[have_some], effective[have_some] = given.distinct, given.effective
        readings.append(given)
    return measures | {
        "l_diversity": {
            "distinct": int(distinct.min()),
            "entropy": float(np.minimum(effective, written.effective).min()),
            "rows_disclosed": int(np.sum(distinct[group] == 1)),
        },
        "t_closeness": {
            "unordered": max(float(x.unordered.max()) for x in readings),
            "ordered": max(float(x.ordered.max()) for x in readings) if secret.is_ordered else None,
        },
    }
