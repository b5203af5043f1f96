"""Why rows are unique: which columns do it, alone and together, and what coarsening would help.

Each question here groups the table again, so on a large table fewer of them are asked.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from justenough_jax.anonymity import crowds, partition
from justenough_jax.audit import coarsening
from justenough_jax.audit.attributes import Attribute

ROWS_TO_VISIT = 100_000_000
MOST_SETS_TRIED = 3000
MOST_SETS_LISTED = 10


def uniques(columns: Sequence[np.ndarray], rows: int) -> int:
    return int(np.count_nonzero(partition.sizes(columns) == 1)) if columns else int(rows == 1)


def by_column(
    quasi: Sequence[Attribute], total: int, bits: float
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Each column's part in the uniqueness, largest first; and each single coarsening's effect.

    A column's `share` is the part of the uniques that would not be unique without it. `bits` is the
    information in the columns as they first were.
    """
    rows, held = len(quasi[0].codes), sum(attribute.entropy for attribute in quasi)
    rungs_tried = max(1, ROWS_TO_VISIT // (rows * len(quasi)))
    columns, options = [], []
    for attribute in quasi:
        others = [other.codes for other in quasi if other is not attribute]
        rest = [partition.keys(others)[0]] if others else []
        can_be_read = len(attribute.levels) <= 200_000 and not attribute.is_doubtful
        between = coarsening.ladder(attribute, 2)[1:-1] if can_be_read else []
        for rule in between[:: math.ceil(len(between) / rungs_tried) or 1]:
            coarse = coarsening.coarsened(attribute, rule)
            kept = held - attribute.entropy + coarse.entropy
            options.append(
                _option(attribute, rule, uniques([*rest, coarse.codes], rows), kept, bits)
            )
        without = uniques(rest, rows)
        options.append(_option(attribute, coarsening.DROP, without, held - attribute.entropy, bits))
        columns.append(
            {
                "name": attribute.name,
                "values": len(attribute.levels),
                "entropy": attribute.entropy,
                "uniques_alone": int(np.count_nonzero(attribute.counts == 1)),
                "uniques_without": without,
                "share": (total - without) / total if total else 0.0,
            }
        )
    return sorted(columns, key=lambda column: (-column["share"], -column["entropy"])), options


def smallest_sets(quasi: Sequence[Attribute]) -> dict[str, Any]:
    """Sets of columns that single somebody out, though no part of them does.

    Small sets go first.
    """
    smallest: list[tuple[tuple[Attribute, ...], int]] = []
    rows, searched = len(quasi[0].codes), 0
    allowance = min(MOST_SETS_TRIED, max(ROWS_TO_VISIT // rows, 30)) + len(quasi)
    for size in range(1, len(quasi) + 1):
        if len(smallest) >= MOST_SETS_LISTED or math.comb(len(quasi), size) > 100_000:
            break
        known = [set(part) for part, _ in smallest]
        fresh = [x for x in combinations(quasi, size) if not any(map(set(x).issuperset, known))]
        allowance -= len(fresh)
        if allowance < 0:
            break
        counts = [(each, uniques([attribute.codes for attribute in each], rows)) for each in fresh]
        smallest += sorted((pair for pair in counts if pair[1]), key=lambda pair: -pair[1])
        searched = size
    sets = [
        {"columns": [x.name for x in each], "uniques": count}
        for each, count in smallest[:MOST_SETS_LISTED]
    ]
    return {"sets": sets, "searched_up_to": searched}


def balls_in_buckets(quasi: Sequence[Attribute]) -> dict[str, float]:
    """The lecture's (1 − 1/d)^(N−1), with d as all the combinations, and as 2^(Σ entropy)."""
    rows = len(quasi[0].codes)
    logs = {
        "all": sum(math.log2(len(attribute.levels)) for attribute in quasi),
        "effective": sum(attribute.entropy for attribute in quasi),
    }
    buckets = {f"{name}_buckets": 2.0 ** min(bits, 1000) for name, bits in logs.items()}
    alone = crowds.alone(rows, np.array(list(buckets.values())))
    return buckets | {f"{name}_uniqueness": float(p) for name, p in zip(logs, alone, strict=True)}


def _option(attribute: Attribute, rule: str, left: int, kept: float, bits: float) -> dict[str, Any]:
    return {
        "column": attribute.name,
        "rule": rule,
        "uniques": left,
        "information_kept": kept / bits if bits else 1.0,
    }
