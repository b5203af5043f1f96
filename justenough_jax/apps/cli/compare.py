"""`justenough compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed

MOST_LINES = 60  # of the difference between two versions of a file
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that reproduce wrote.")]


def compare(
    first: Folder, second: Folder, seed: Seed = 0, device: Device = None, as_json: Json = False
) -> int:
    """Show how two folders of results differ, and whether that is beyond the seeds' noise."""
    from justenough_jax.report import comparison, summaries

    differences = comparison.compare(first, second)
    if as_json:
        print(terminal.to_json(differences))
        return 0
    for key, folder in (("only_in_first", first), ("only_in_second", second)):
        if differences[key]:
            terminal.say(f"Only in {folder}: {', '.join(differences[key])}.")
    _table("Settings that differ", differences["settings"], exact=True)
    _table("Code, data and versions that differ", differences["versions"], exact=True)
    for edit in differences["source"]:
        for line in edit["lines"][:MOST_LINES]:
            terminal.say(line, style={"+": "green", "-": "red"}.get(line[0]))
        terminal.say("… and more, which --json lists.\n" * (len(edit["lines"]) > MOST_LINES))
    results = differences["results"]
    _table("Results that differ: second − first, with intervals that hold together at 95%", results)
    for error in differences["errors"]:
        terminal.say(f"In {error['in']}, {summaries.failure(error)}", style="red")
    for folder in differences["unfinished"]:
        terminal.say(f"Not every run in {folder} finished.", style="red")
    beyond = sum(row["verdict"] == "beyond the noise" for row in results)
    counts = f"{differences['same']} the same, {len(results)} different"
    terminal.say(f"Results: {counts}, {beyond} of them beyond the seeds' noise.", style="bold")
    if any("seed" in row["verdict"] for row in results):
        terminal.say("To tell more, run each again with more --seeds, and --resume.")
    return 0


def _table(title: str, rows: list[dict[str, Any]], exact: bool = False) -> None:
    """Without its empty columns."""
    from justenough_jax.report.claims import number
    from justenough_jax.sweep.columns import label

    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ("; " if tuple in map(type, value) else ", ").join(map(label, value))
        return number(value, 4) if isinstance(value, float) and not exact else label(value)

    if rows:
        header = [name for name in rows[0] if any(row[name] != "" for row in rows)]
        terminal.table(title, header, ([shown(row[name]) for name in header] for row in rows))
