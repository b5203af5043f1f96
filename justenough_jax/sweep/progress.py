"""Every run of a sweep: those that the journal has, and the rest, shared among the hosts."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from justenough_jax._support import terminal
from justenough_jax._support.computation import fingerprint
from justenough_jax._support.errors import InputError
from justenough_jax.sweep import hosts, journal, workers
from justenough_jax.sweep.workers import Inputs, Program, Results

MOST_ROUNDS = 16  # after each, the hosts pool a program's results, and the first one keeps them


def completed(
    programs: Sequence[Program],
    rows: Sequence[list[int]],
    inputs: Inputs,
    checkpoint: str | PathLike | None,
    data: Any,
) -> list[Results]:
    """Each run's results: from the journal if it has them, and otherwise added to it."""
    done: list[Any] = [None] * len(inputs[0])
    kept, names = None, list[str]()

    def recall() -> None:
        """In the journal, a run is known by its traced values and its seed."""
        nonlocal kept
        if kept := journal.opened(checkpoint, programs, data):
            columns = {**dict(sorted(inputs[1].items())), "seed": inputs[0]}
            names.extend(map(repr, zip(*(x.tolist() for x in columns.values()), strict=True)))
            for i, own in enumerate(rows):
                earlier = kept.results(i)
                for row in own:
                    done[row] = earlier.get(names[row])

    def record(finished: list[int], results: Results) -> None:
        for row, own in journal.by_run(finished, results).items():
            done[row] = own

    hosts.from_the_first(recall)
    if hosts.count() > 1:
        _require_agreement(inputs, data[0], len(programs))
        for own in rows:
            record(*_pooled(lambda own=own: {x: done[x] for x in own if done[x]}))
    missing = [[row for row in own if done[row] is None] for own in rows]
    work = workers.finished if hosts.count() == 1 else _in_rounds
    with terminal.counter("Runs", len(done), len(done) - sum(map(len, missing))) as advance:
        for i, finished, results in work(programs, missing, inputs):
            if kept:
                kept.add(i, [names[row] for row in finished], results)
            record(finished, results)
            advance(len(finished))
    return done


def _in_rounds(
    programs: Sequence[Program], missing: Sequence[list[int]], inputs: Inputs
) -> Iterator[tuple[int, list[int], Results]]:
    """As `workers.finished`, with each host doing its share and learning of the others'."""

    def share(program: Program, rows: list[int]) -> dict[int, Results]:
        batches = workers.finished([program], [rows[hosts.own() :: hosts.count()]], inputs)
        return {
            row: own
            for _, finished, results in batches
            for row, own in journal.by_run(finished, results).items()
        }

    for i, (program, rows) in enumerate(zip(programs, missing, strict=True)):
        fewest = hosts.count() * hosts.from_the_first(partial(workers.runs_at_a_time, program))
        size = fewest * max(1, math.ceil(len(rows) / fewest / MOST_ROUNDS))
        for start in range(0, len(rows), size):
            yield i, *_pooled(partial(share, program, rows[start : start + size]))


def _pooled(work: Any) -> tuple[list[int], Results]:
    """The rows and the results that `work()` gives, by row, on all the hosts."""

    def message() -> bytes:
        own = work()
        first: Results = next(iter(own.values()), {})
        return journal.packed(list(own), {x: np.stack([y[x] for y in own.values()]) for x in first})

    parts = [part for part in map(journal.unpacked, hosts.gathered(message)) if part[0]]
    names = parts[0][1] if parts else ()
    columns = {name: np.concatenate([results[name] for _, results in parts]) for name in names}
    return [row for rows, _ in parts for row in rows], columns


def _require_agreement(inputs: Inputs, key: Any, programs: int) -> None:
    if len(set(hosts.gathered(lambda: fingerprint((inputs, key, programs)).encode()))) > 1:
        raise InputError(
            "Inside devices.spread() the hosts share a sweep, so each must give the same key, "
            "seeds and settings. For a sweep of a host's own, call it inside devices.apart()."
        )
