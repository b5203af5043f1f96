"""Count the kernels that a compiled program would launch, from its text."""

import re
from functools import cache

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


def count(text: str, unknown_trips: int | None = None) -> int:
    """A loop whose length is not in the program is taken to make `unknown_trips` trips."""
    found = _COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}

    @cache
    def of_computation(name: str) -> int:
        return sum(map(of_line, bodies[name].splitlines()))

    def of_line(line: str) -> int:
        operation = _OPERATION.search(line)
        if not operation or operation[1] not in {*KERNELS, "while", "conditional", "call"}:
            return 0
        if operation[1] in KERNELS:
            return 1
        called = [of_computation(name) for name in _CALLED.findall(line) if name in bodies]
        if operation[1] != "while":
            return max(called)
        known = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
        if not known and unknown_trips is None:
            raise ValueError(f"Say how many trips this loop makes: {line[:200]}")
        return sum(called) * int(known[1] if known else unknown_trips or 0)

    (entry,) = (name for is_entry, name, _ in found if is_entry)
    return of_computation(entry)
