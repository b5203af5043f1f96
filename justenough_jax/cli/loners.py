"""`justenough loners`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from justenough_jax import terminal
from justenough_jax.cli import common
from justenough_jax.cli.common import Device, Json, Seed
from justenough_jax.cli.runtime import computing_on
from justenough_jax.errors import InputError

if TYPE_CHECKING:
    from justenough_jax.anonymity.crowds import Buckets

PEOPLE_TO_SIMULATE, MOST_TRIALS = 20_000_000, 20_000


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
) -> None:
    """How many people would be unique, before any data exists?"""
    from justenough_jax.anonymity import crowds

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
    allowed = None if risk is None else crowds.most_buckets(n, risk)
    if not sizes and not frequencies and allowed:
        sizes["buckets"] = allowed

    with computing_on(device):
        space = crowds.Buckets.of(
            math.prod(sizes.values()), _weights(frequencies) if frequencies else None
        )
        exact = crowds.laws(n, space)
        found: dict[str, Any] = {
            "people": n,
            "buckets": space.total,
            "exact": exact.group_size[0],
            "loners": n * exact.group_size[0],
            "loners_sd": exact.sd,
            "guess": exact.guess,
            "group_sizes": exact.group_size,
            **_simulated(n, space, trials, seed, exact.sd),
        }
        if risk is not None:
            each = (
                allowed
                if len(space.shares) == 1
                else crowds.most_buckets_in_a_block(n, space, risk)
            )
            assert each is not None
            coarser = {name: each * size // space.each or None for name, size in sizes.items()}
            found["for_risk"] = {
                "risk": risk,
                "buckets": each * len(space.shares),
                "attributes": coarser,
            }
    if as_json:
        print(terminal.to_json(found))
    else:
        _show(found, sizes)


def _weights(path: str) -> Any:
    """The table's last column of numbers."""
    import numpy as np

    from justenough_jax.data import cells, sources

    table = sources.load(path).table
    common.tell(table.notes)
    column = next(
        (x for x in reversed(table.columns) if cells.looks_numeric(x.cell(0))), table.columns[-1]
    )
    weights = cells.numbers(column, table).values
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"{table.where(bad[0])}: the frequency in column {column.name!r} must be a "
            "number, 0 or more."
        )
    terminal.note(f"Read {len(weights):,} frequencies from column {column.name!r}.")
    return weights


def _simulated(
    people: int, space: "Buckets", trials: int | None, seed: int, sd: float
) -> dict[str, Any]:
    import numpy as np

    from justenough_jax.anonymity import crowds

    if people > crowds.MOST_SIMULATED or space.each > crowds.MOST_BUCKETS_SIMULATED or trials == 0:
        limits = (
            f"its limits are {crowds.MOST_SIMULATED:,} people and "
            f"{crowds.MOST_BUCKETS_SIMULATED:.1e} buckets"
        )
        return {
            "simulated": None,
            "not_simulated": "no trials were asked for" if trials == 0 else limits,
        }
    if trials is None:
        trials = min(max(PEOPLE_TO_SIMULATE // max(people, len(space.shares)), 1), MOST_TRIALS)
    holding = crowds.simulate(seed, people, space, trials)
    return {
        "simulated": holding[:, 0].mean() / people,
        "trials": trials,
        "standard_error": sd / people / math.sqrt(trials),
        "simulated_loners_sd": holding[:, 0].std(ddof=1) if trials > 1 else None,
        "simulated_group_sizes": holding.mean(axis=0) * np.arange(1, holding.shape[1] + 1) / people,
    }


def _show(found: dict[str, Any], sizes: dict[str, int]) -> None:
    terminal.say(
        f"{found['people']:,} people in {found['buckets']:,} buckets: P(loner) = "
        f"{found['exact']:.8g}",
        "bold",
    )
    terminal.say(
        f"Expect {found['loners']:,.1f} loners, with SD {found['loners_sd']:,.1f}. A guess "
        f"within a bucket is right with chance {found['guess']:.4g}."
    )
    if found["simulated"] is None:
        terminal.say(f"There is no simulation: {found['not_simulated']}.\n")
    else:
        spread = (
            ""
            if found["trials"] == 1
            else f", and the loners' SD is {found['simulated_loners_sd']:,.1f}"
        )
        terminal.say(
            f"In {found['trials']:,} simulated, P(loner) = {found['simulated']:.8g} ± "
            f"{found['standard_error']:.2g}{spread}.\n"
        )
    exact, seen = found["group_sizes"], found.get("simulated_group_sizes")
    rows = [
        [i + 1, f"{p:.6g}", "–" if seen is None else f"{seen[i]:.6g}", f"{sum(exact[: i + 1]):.6g}"]
        for i, p in enumerate(exact)
    ]
    terminal.table(
        "The size of a person's group", ["size", "exact", "simulated", "this or smaller"], rows
    )
    if wanted := found.get("for_risk"):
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
            wanted["attributes"].items() if wanted["buckets"] < found["buckets"] else ()
        ):
            terminal.say(
                f"  Cut {name} from {sizes[name]:,} values to {size:,}."
                if size
                else f"  Cutting {name} alone is not enough."
            )
