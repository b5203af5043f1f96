"""`justenough audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli import common, reading
from justenough_jax.apps.cli.common import Data, Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on

Names = list[str] | None


@reading.with_options(*reading.NOTATION)
def audit(
    table: Data,
    quasi: Annotated[
        Names,
        typer.Option(metavar="COL,…", help="Columns that an outsider could know. By default, all."),
    ] = None,
    sensitive: Annotated[
        str | None, typer.Option(metavar="COL", help="The column to keep secret.")
    ] = None,
    person: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Whose each row is, or none if each is another person's."),
    ] = None,
    order: Annotated[
        Names, typer.Option(metavar="VALUE,…", help="Its values in order, if they are words.")
    ] = None,
    identifiers: Annotated[
        Names, typer.Option(metavar="COL,…", help="More columns that identify outright.")
    ] = None,
    keep: Annotated[
        Names,
        typer.Option(
            metavar="COL,…", help="More columns for --write-table to publish as they are."
        ),
    ] = None,
    population: Annotated[
        str | None, typer.Option(metavar="N", help="How many people the table is a sample of.")
    ] = None,
    coarsen: Annotated[
        Names,
        typer.Option(metavar="COL=RULE,…", help="month, year, band:W, prefix:N, rare:N or drop."),
    ] = None,
    k: Annotated[
        int | None, typer.Option("--k", help="Find the changes that reach this k and lose least.")
    ] = None,
    diversity: Annotated[
        int | None,
        typer.Option("--l", help="The fewest sensitive values in a group. By default, 2."),
    ] = None,
    max_suppression: Annotated[
        float, typer.Option(help="The share of rows that --k may leave out.")
    ] = 0.1,
    out: Annotated[
        Path | None, typer.Option(help="A folder for audit.html and audit.json.")
    ] = None,
    write_table: Annotated[
        Path | None, typer.Option(help="Write the changed table to this CSV file.")
    ] = None,
    write_risks: Annotated[
        Path | None, typer.Option(help="Write each row's risk to this CSV file.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
    *,
    hints: Any,
) -> None:
    """Measure how easily a table's rows could be re-identified, and what to do about it."""
    from justenough_jax import audit as auditing
    from justenough_jax.audit import findings, sections
    from justenough_jax.data import sources

    pages = [out / "audit.html", out / "audit.json"] if out else []
    files.check_outputs([*pages, write_table, write_risks], [table])
    rules = [item.rpartition("=") for item in common.split_names(coarsen)]
    if not all(name for name, _, _ in rules):
        raise InputError("--coarsen takes COL=RULE, such as age=band:10.")
    if write_table and not rules and k is None and diversity is None:
        raise InputError(
            "--write-table needs --k or --coarsen, to say how the table should change."
        )
    if write_table and not quasi:
        raise InputError(
            "--write-table publishes only columns that you name. List them in --quasi."
        )
    known, outright = common.split_names(quasi), common.split_names(identifiers)
    kept = common.split_names(keep)
    owner = None if str(person).lower() == "none" else person
    people = None if population is None else common.count("--population", population)

    with computing_on(device, shared=False):
        hints = reading.naming(
            hints, [*known, *outright, *kept, sensitive, owner, *(name for name, _, _ in rules)]
        )
        read = sources.load(table, hints._replace(private=True)).table
        common.tell(read.notes if as_json else read.notes[sections.MOST_NOTES :])
        audited = auditing.audit(
            read,
            known,
            sensitive=sensitive,
            order=common.split_names(order),
            identifiers=outright,
            keep=kept,
            population=people,
            coarsen={name: rule for name, _, rule in rules},
            k=k,
            l=diversity,
            person=person,
            max_suppression=max_suppression,
            seed=seed,
        )
    summary = audited.summary
    if write_table:
        summary["release"]["k_as_written"] = auditing.write_table(audited, write_table)
    if write_risks:
        auditing.write_risks(audited, write_risks)
    how = {"sheet": hints.sheet, "person": person, "identifiers": findings.joined(outright)}
    how |= {name: findings.joined(columns) for name, columns in hints.answers.items()}
    header = {None: [], True: ["--header"], False: ["--no-header"]}[hints.header]
    changes: dict = {
        "coarsen": findings.joined(common.split_names(coarsen)),
        "k": k,
        "l": diversity,
    }
    changes |= {"keep": findings.joined(kept), "max-suppression": max_suppression}
    asked = findings.Asked([table, *header, *_words(how)], _words(changes))
    lead = findings.lead(summary, asked)
    if out:
        from justenough_jax.audit import page

        files.write(pages[0], page.render(summary, lead))
        files.write(pages[1], terminal.to_json(summary, indent=1))
    if as_json:
        print(terminal.to_json(summary))
        return
    advice = [f"{purpose}:\n  {command}" for purpose, command in lead.commands.items()]
    in_short = sections.Section("In short", [*lead.findings, *advice], lead.tables)
    for section in (*sections.sections(summary), in_short):
        terminal.say(section.title.upper(), "bold")
        terminal.say("\n".join(section.sentences) + "\n")
        for shown in section.tables:
            terminal.table(*shown)
    if write_table:
        terminal.say(
            f"Wrote {write_table}, and read it back: k = {summary['release']['k_as_written']}."
        )
    if written := [*pages, *filter(None, [write_risks])]:
        terminal.say(f"Wrote {', '.join(map(str, written))}.")


def _words(options: dict[str, Any]) -> list[str]:
    given = {name: value for name, value in options.items() if value not in (None, "")}
    return [word for name, value in given.items() for word in (f"--{name}", str(value))]
