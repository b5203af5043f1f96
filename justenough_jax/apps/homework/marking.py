"""Write the exercise, and mark an answer: the first wrong quantity, and the mistake behind it."""

import copy
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from justenough_jax._support import files, scripts
from justenough_jax._support.errors import InputError, described
from justenough_jax.apps.homework import answers
from justenough_jax.apps.homework.answers import Problem, Quantity

# Sizes, rates, and offsets of the logits. With square layers a transposed W runs, and so can be
# named. The others show whatever an answer has assumed.
PROBLEMS = (
    ((4, 4, 4, 4), 0.5, 0),
    ((2, 5, 4, 3), 0.07, 0),
    ((5, 3, 6, 2), 2, 0),
    ((3, 2, 5, 7), 0.3, 720),
)
LAYERS = 4  # with the input
TARGETS_AND_OUTPUTS = (
    ((0, 1, 0), (0.2, 0.7, 0.1)),
    ((0.5, 0.2, 0.3), (0.2, 0.7, 0.1)),
    ((1, 0), (0.001, 0.999)),
    ((0, 0, 0, 0.1, 0.9), (0.3, 0.1, 0.2, 0.15, 0.25)),
)
LOGITS = (1, 2, -0.5), (0.5, -1, 3, 0, 2), (1000, 1001), (-1000, -1001, -1003), (-900, 900)

Pairs = Iterator[tuple[Quantity, Any]]  # each right value, beside the student's


class Mark(NamedTuple):
    """`verdict` is "right", "wrong", "not written" or "not reached"."""

    function: str
    verdict: str
    quantity: str = ""
    mistake: str = ""
    detail: str = ""


class _Unreadable(Exception):
    """What a function returned has the wrong form."""


def write_exercise(path: Path) -> None:
    if path.suffix != ".py":
        raise InputError(f"The homework's name must end in .py, and {path} does not.")
    files.write(path, resources.files(__package__).joinpath("starter.txt").read_bytes())


def mark(path: Path, seed: int) -> list[Mark]:
    """Each function in turn, up to the first that is not right: the later ones rest on it."""
    rng, marks = np.random.default_rng(seed), list[Mark]()
    with jax.enable_x64(True), np.errstate(all="ignore"), scripts.loaded(path) as module:
        problems = [answers.problem(rng, *each) for each in PROBLEMS]
        for step in (_softmax, _xe, _forward, _backward):
            name = step.__name__.removeprefix("_")
            if marks and marks[-1].verdict != "right":
                marks.append(Mark(name, "not reached"))
            elif not callable(getattr(module, name, None)):
                marks.append(Mark(name, "not written"))
            else:
                marks.append(_marked(name, step(getattr(module, name), problems), path))
    return marks


def _marked(name: str, pairs: Pairs, path: Path) -> Mark:
    try:
        for quantity, given in pairs:
            if not _matches(value := _numbers(quantity.name, given), quantity.right):
                named = (text for text, each in quantity.mistakes.items() if _matches(value, each))
                right, own = _shown(quantity.right), _shown(value)
                detail = f"It is {quantity.rule}, which here gives\n{right}\nand yours is\n{own}"
                return Mark(name, "wrong", quantity.name, next(named, _guess(value)), detail)
    except NotImplementedError:
        return Mark(name, "not written")
    except _Unreadable as error:
        return Mark(name, "wrong", mistake=str(error))
    except (Exception, SystemExit) as error:  # a student's code may raise anything
        return Mark(name, "wrong", mistake="it raises an error", detail=described(error, path))
    return Mark(name, "right")


def _softmax(function: Callable, _: list[Problem]) -> Pairs:
    for logits in LOGITS:
        n = np.array(logits, float)
        try:
            given = function(n.copy())
        except OverflowError:  # as math.exp does
            given = np.exp(n) / np.exp(n).sum()
        yield answers.softmax(n), given


def _xe(function: Callable, _: list[Problem]) -> Pairs:
    for pair in TARGETS_AND_OUTPUTS:
        t, y = np.array(pair, float)
        yield answers.cross_entropy(t, y), function(t.copy(), y.copy())


def _forward(function: Callable, problems: list[Problem]) -> Pairs:
    for p in problems:
        returned = _parts(function(*copy.deepcopy((p.W, p.b, p.a[0]))), "n", "a")
        yield from ((each, _entry(returned, each.name)) for each in answers.forward(p))


def _backward(function: Callable, problems: list[Problem]) -> Pairs:
    for p in problems:
        returned = _parts(function(*copy.deepcopy((p.W, p.b, p.a[0], p.t)), p.rate), "S", "W", "b")
        yield from ((each, _entry(returned, each.name)) for each in answers.backward(p))


def _parts(result: Any, *names: str) -> dict[str, Mapping]:
    """Each returned dict under its name. A list will do, with or without a place for layer 0."""
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise _Unreadable(f"it must end with: return {', '.join(names)}")
    return {
        name: part if isinstance(part, Mapping) else dict(enumerate(part, LAYERS - len(part)))
        for name, part in zip(names, result, strict=True)
        if isinstance(part, Mapping | list | tuple)
    }


def _entry(parts: dict[str, Mapping], name: str) -> Any:
    letter, _, number = name.rstrip("]").partition("[")
    if int(number) not in parts.get(letter, {}):
        raise _Unreadable(f"what it returns has no {name}")
    return parts[letter][int(number)]


def _numbers(name: str, given: Any) -> np.ndarray:
    """A column will do for a vector."""
    if given is None:
        raise _Unreadable(f"{name} is None. Is a return missing?")
    return np.asarray(given, float).squeeze()


def _matches(given: np.ndarray, wanted: np.ndarray) -> bool:
    """Loosely enough for float32, or for a tiny constant inside a logarithm."""
    return given.shape == np.shape(wanted) and np.allclose(
        given, wanted, 1e-4, 1e-6, equal_nan=True
    )


def _guess(value: np.ndarray) -> str:
    return "" if np.isfinite(value).all() else "something overflows, or is 0 / 0"


def _shown(value: np.ndarray) -> str:
    return "    " + np.array2string(value, precision=4, threshold=40, prefix="    ")
