"""From a compiled program's text: the kernels that it would launch, and its waits for the host."""

import re
from functools import cache

import numpy as np

KERNELS = {
    "fusion",
    "custom-call",
    "sort",
    "copy",
    "copy-start",
    "scatter",
    "rng-get-and-update-state",
}

_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", re.M | re.S)
_OPERATION = re.compile(r" = .*?[\])}] ([a-z][a-z-]*)\(")
_CALLED = re.compile(r"%([\w.-]+)")


def count(text: str, unknown_trips: int | None = None) -> tuple[int, int]:
    """The launches and the waits. A loop whose length is not in the program is taken to make
    `unknown_trips` trips. The host must fetch each of its tests, and each branch's."""
    found = _COMPUTATION.findall(text)
    bodies, nothing = {name: body for _, name, body in found}, np.zeros(2, int)

    @cache
    def of_computation(name: str) -> np.ndarray:
        return sum(map(of_line, bodies[name].splitlines()), nothing)

    def of_line(line: str) -> np.ndarray:
        operation = _OPERATION.search(line)
        if not operation or operation[1] not in {*KERNELS, "while", "conditional", "call"}:
            return nothing
        if operation[1] in KERNELS:
            return np.array([1, 0])
        called = [of_computation(name) for name in _CALLED.findall(line) if name in bodies]
        if operation[1] != "while":
            return np.max(called, axis=0) + np.array([0, operation[1] == "conditional"])
        if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', line):
            return sum(called, nothing) * int(known[1])
        if unknown_trips is None:
            raise ValueError(f"Say how many trips this loop makes: {line[:200]}")
        return sum(called, nothing) * unknown_trips + np.array([0, unknown_trips + 1])

    (entry,) = (name for is_entry, name, _ in found if is_entry)
    launches, waits = of_computation(entry).tolist()
    return launches, waits


def longest_sort(text: str) -> int:
    """The most entries in a row of any matrix of floats that it sorts."""
    return max(map(int, re.findall(r"= \(?f\d+\[\d+,(\d+)\][^=]* sort\(", text)), default=0)
