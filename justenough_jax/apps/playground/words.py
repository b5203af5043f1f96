"""What the page says: how the training goes, what the colours mean, and which point was picked."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from scipy.special import entr

from justenough_jax.apps.playground.choices import FEATURES
from justenough_jax.apps.playground.points import Points, Scale
from justenough_jax.apps.playground.session import Frame, Session
from justenough_jax.figures import BLUE, COLOURS, RED
from justenough_jax.report.worked import Worked, written

PALE = "#F3F4F6"
WATCHED = 10  # epochs
AGREEMENT = 1e-4  # float32's rounding, through six layers
_SWATCH = Markup(
    '<span style="display:inline-block;vertical-align:middle;print-color-adjust:exact;'
    'width:{}px;height:11px;border-radius:6px;background:{}"></span>'
)


def figures(session: Session, frame: Frame) -> str:
    """The epoch, and a line for the training points and one for those held out."""
    lines, label = [f"Epoch {session.epochs:,}"], session.data.scales[2]
    counts = {"training": session.cut, "test": len(session.x) - session.cut}
    for (name, count), loss, right in zip(counts.items(), *frame[-2:], strict=True):
        error = label.unit * np.sqrt(loss)
        score = f"{right:.1%} right" if session.data.names else f"RMS error {_figure(error)}"
        said = f"loss {loss:.{'4f' if loss < 1e4 else '3g'}}, {score}"
        said = said if np.isfinite(loss) else "the loss is not a number"
        lines.append(f"{count:,} {name} points: {said}" if count else f"No {name} points")
    return "\n".join(lines)


def trouble(session: Session, losses: Sequence[float]) -> str:
    """What is wrong, from the training loss at the start and in the latest epochs."""
    if not np.isfinite(losses[-1]):
        return (
            "The training has diverged: each step overshot, until the numbers overflowed. Lower "
            "the learning rate, and press Reset."
        )
    if not session.spells or session.spells[-1].data is not session.data:
        return ""
    t, is_xe = session.t[: session.cut], session.options["cost"] == "xe"
    guessing = max(0.05, entr(t.mean(axis=0)).sum() if is_xe else t.var(axis=0).sum())
    latest = np.array(losses[-min(WATCHED, session.spells[-1].epochs) :])
    if np.diff(latest).clip(0).sum() > 0.75 * guessing:
        return (
            "The loss is jumping up and down, because the steps overshoot. Lower the learning rate."
        )
    if len(latest) == WATCHED and latest.min() > 1.2 * max(guessing, losses[0]):
        return "The loss is higher than at the start. Lower the learning rate, and press Reset."
    return ""


def key(data: Points) -> str:
    """To the large picture, as HTML."""
    if not data.names:
        label = data.scales[2]
        low, high = (label.written(label.value(end)) for end in (-1, 1))
        return Markup("{}: {}. The shading is the network's answer.").format(
            label.name[:40], _shades(low, high)
        )
    chips = (
        Markup('<span style="display:inline-block">{} {}</span>').format(
            _SWATCH.format(11, colour), name[:40]
        )
        for colour, name in zip(COLOURS, data.names, strict=False)
    )
    rest = Markup("<br>The shading is the network's answer, and is stronger where it is surer.")
    return Markup(" &ensp;").join(chips) + rest


def key_to_the_network() -> str:
    return Markup(
        "Each square is one unit's value over the plane: {}. A class's runs from 0 to 1. Each "
        "line is a weight: blue above 0, orange below, and wider as it grows."
    ).format(_shades("−1", "1"))


def point(session: Session, row: int, one: Worked) -> str:
    """Where its a₀ and t come from, what its y means, and what the step would do."""
    data = session.data
    kind = "A training point" if row < session.cut else "A test point, which is never trained on"
    said = [f"{kind}{f', of {data.names[data.labels[row]]}' if data.names else ''}."]
    seen = [("x₁", data.x[row, 0]), ("x₂", data.x[row, 1]), ("t", data.labels[row])]
    for i in [0, *[1] * (not data.one_input), *[2] * (not data.names)]:
        given = None if data.given is None else data.given[row, i]
        said.append(_scaling(*seen[i], data.scales[i], given))
    said.append(f"The inputs are {', '.join(FEATURES[x] for x in session.features)}.")
    if data.given is not None and not data.names:
        (y,), label = (
            next(x.result for x in one.steps if x.result.symbol == "y").values,
            data.scales[2],
        )
        said.append(f"The answer y = {written(y)} is {label.name} {label.written(label.value(y))}.")
    verdict = "agrees with" if one.gap < AGREEMENT else "DIFFERS FROM"
    said.append(
        f"With no dropout or regularisation, the step would take its cost from {one.cost:.4g} to "
        f"{one.cost_after:.4g}. The pass {verdict} jax.grad: the relative gap is {one.gap:.0e}."
    )
    return " ".join(said)


def _scaling(symbol: str, scaled: float, scale: Scale, given: float | None) -> str:
    if given is None:
        return f"{symbol} = {written(scaled)}."
    own, centre = scale.written(given, 9), scale.written(scale.centre)
    unit = scale._replace(is_date=False).written(scale.unit) + " days" * scale.is_date
    is_moved = not np.isclose((given - scale.centre) / scale.unit, scaled, atol=1e-4)
    quotient = f"({own} − {centre}) / {unit}{', which is brought in to' if is_moved else ' ='}"
    return f"{scale.name} is {own}, so {symbol} = {quotient} {written(scaled)}."


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"


def _shades(low: str, high: str) -> Markup:
    bar = _SWATCH.format(70, f"linear-gradient(to right, {RED}, {PALE}, {BLUE})")
    return Markup('<span style="white-space:nowrap">{} {} {}</span>').format(low, bar, high)
