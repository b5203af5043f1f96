"""`justenough compare`."""

from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that reproduce wrote.")]


def compare(
    first: Folder, second: Folder, seed: Seed = 0, device: Device = None, as_json: Json = False
) -> int:
    """Show how two folders of results differ, and whether that is beyond the seeds' noise."""
    from justenough_jax.report import comparison
    from justenough_jax.sweep.columns import short

    differences = comparison.compare(first, second)
    if as_json:
        print(terminal.to_json(differences))
        return 0
    for key, folder in (("only_in_first", first), ("only_in_second", second)):
        if differences[key]:
            terminal.say(f"Only in {folder}: {', '.join(differences[key])}.")
    titles = {
        "settings": "Settings that differ",
        "versions": "Code and versions that differ",
        "results": "Results that differ: second − first, with intervals that hold together at 95%",
    }
    for key, title in titles.items():
        if differences[key]:
            header = [
                name for name in differences[key][0] if any(x[name] != "" for x in differences[key])
            ]
            terminal.table(
                title, header, ([short(row[x]) for x in header] for row in differences[key])
            )
    beyond = sum(row["verdict"] == "beyond the noise" for row in differences["results"])
    counts = f"{differences['same']} the same, {len(differences['results'])} different"
    terminal.say(f"Results: {counts}, {beyond} of them beyond the seeds' noise.", style="bold")
    return 0
