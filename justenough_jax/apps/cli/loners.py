"""`justenough loners`."""

from typing import Annotated, Any

import typer

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli import common, reading
from justenough_jax.apps.cli.common import Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on


@reading.with_options("decimal-point", "decimal-comma")
def loners(
    people: Annotated[
        str, typer.Option(metavar="N", help="How many people there are. 3e8 will do.")
    ],
    buckets: Annotated[
        str | None, typer.Option(metavar="D", help="Equally likely buckets.")
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SIZE", help="An attribute's number of values. May be repeated."),
    ] = None,
    frequencies: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A table of how common each value of one more attribute is."
        ),
    ] = None,
    risk: Annotated[
        float | None, typer.Option(help="Find how coarse the attributes must be for this P(loner).")
    ] = None,
    trials: Annotated[int | None, typer.Option(help="Populations to simulate; 0 for none.")] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
    *,
    hints: Any,
) -> None:
    """How many people would be unique, before any data exists?"""
    from justenough_jax.anonymity import crowds
    from justenough_jax.audit import forecast

    n, sizes = common.count("--people", people), {}
    for name, _, size in (item.rpartition("=") for item in common.split_names(attribute)):
        if not name or name in sizes:
            raise InputError("--attribute takes NAME=SIZE, such as gender=2, once for each name.")
        sizes[name] = common.count(f"The size of {name}", size)
    if buckets is not None:
        sizes["buckets"] = common.count("--buckets", buckets)
    if not sizes and not frequencies and risk is None:
        raise InputError(
            "Give --buckets, --attribute or --frequencies; or --risk, to find the buckets."
        )
    with computing_on(device):
        weights = None
        if frequencies:
            weights, notes = forecast.read_frequencies(frequencies, hints)
            common.tell(notes)
        if not sizes and weights is None and risk is not None:
            sizes["buckets"] = crowds.most_buckets(n, crowds.Buckets.of(1), risk)
        outlook = forecast.forecast(n, sizes, weights, risk, trials, seed)
    if as_json:
        print(terminal.to_json(outlook))
    else:
        _show(outlook, sizes)


def _show(outlook: dict[str, Any], sizes: dict[str, int]) -> None:
    cohort = f"{outlook['people']:,} people in {outlook['buckets']:,} buckets"
    terminal.say(f"{cohort}: P(loner) = {outlook['exact']:.8g}", "bold")
    terminal.say(
        f"Expect {outlook['loners']:,.1f} loners, with SD {outlook['loners_sd']:,.1f}. A guess "
        f"within a bucket is right with chance {outlook['guess']:.4g}."
    )
    if outlook["simulated"] is None:
        terminal.say(f"There is no simulation: {outlook['not_simulated']}.\n")
    else:
        sd = outlook["simulated_loners_sd"]
        spread = "" if sd is None else f", and the loners' SD is {sd:,.1f}"
        terminal.say(
            f"In {outlook['trials']:,} simulated, P(loner) = {outlook['simulated']:.8g} ± "
            f"{outlook['standard_error']:.2g}{spread}.\n"
        )
    exact, seen = outlook["group_sizes"], outlook.get("simulated_group_sizes")
    rows = [
        [i + 1, f"{p:.6g}", "–" if seen is None else f"{seen[i]:.6g}", f"{sum(exact[: i + 1]):.6g}"]
        for i, p in enumerate(exact)
    ]
    terminal.table(
        "The size of a person's group", ["size", "exact", "simulated", "this or smaller"], rows
    )
    if wanted := outlook.get("for_risk"):
        if not wanted["buckets"]:
            terminal.say(
                f"The frequencies alone give P(loner) above {wanted['risk']:g}: merge their "
                "rarest values."
            )
            return
        terminal.say(
            f"For P(loner) ≤ {wanted['risk']:g}, there can be at most {wanted['buckets']:,} "
            "buckets."
        )
        for name, size in (
            wanted["attributes"].items() if wanted["buckets"] < outlook["buckets"] else ()
        ):
            cut = size and f"  Cut {name} from {sizes[name]:,} values to {size:,}."
            terminal.say(cut or f"  Cutting {name} alone is not enough.")
