"""A program that repeats a tab's training, and prints the same losses."""

import inspect
import pprint
from typing import Any

from justenough_jax.apps.playground import learning
from justenough_jax.apps.playground.points import Points
from justenough_jax.apps.playground.session import Session
from justenough_jax.data import toy


def script(session: Session) -> str:
    _, _, functions = inspect.getsource(learning).partition("\n\n")
    functions = functions.replace(
        "from justenough_jax.n", "from justenough_jax.data import toy\nfrom justenough_jax.n"
    )
    lines, last = [f"state = begin({session.setup.seed}, {session.sizes})"], None
    for data, options, epochs in [*session.spells, (session.data, {}, 0)]:
        lines += _making(session, data) if data is not last else []
        call = f"state = trained(state, x[:cut], t[:cut], {_arguments(options)}, epochs={epochs})"
        lines, last = lines + [call] * bool(epochs), data
    parts = ['("training", slice(cut))', '("test", slice(cut, None))']
    lines += [
        f"for name, rows in [{', '.join(parts[: 1 + (session.cut < len(session.x))])}]:",
        f"    loss = network.loss(state.params, x[rows], t[rows], {_arguments(session.options)})",
        '    print(f"{name} loss {loss:.4f}")\n',
    ]
    title = f'"""What the playground shows after {session.epochs:,} epochs."""'
    return "\n\n".join([title, functions, "\n".join(lines)])


def _making(session: Session, data: Points) -> list[str]:
    setup = session.setup
    if setup.data in toy.CLASSES + toy.VALUES:
        shape = f"{setup.data!r}, {len(data.x)}, noise={setup.noise}, classes={setup.classes}"
        lines = [f"points, labels = toy.points(np.random.default_rng({setup.seed}), {shape})"]
    else:
        lines = [
            f"{name} = np.array({pprint.pformat(values.tolist(), compact=True)})"
            for name, values in {"points": data.x, "labels": data.labels}.items()
        ]
    targets = f"np.eye({len(data.names)})[labels]" if data.names else "labels[:, None]"
    return [
        *lines,
        f"x, t = inputs(points, {session.features}), np.float32({targets})",
        f"cut = {len(data.x) if setup.data == 'drawn' else session.cut}  # those before it train",
    ]


def _arguments(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())
