"""An audit's summary in words, tables and figures: once, for both the terminal and the page."""

from typing import Any, NamedTuple

import numpy as np

from justenough_jax.report.experiment import Table

MOST_NOTES = 10  # before k; the command prints the rest elsewhere
BANDS = {"1": 1, "2": 2, "3–4": 4, "5–9": 9, "10–19": 19, "20–99": 99, "100+": np.inf}
L_AND_T = (
    "l is the fewest different values of that column in any group, so at 1 a group gives its value "
    "away.",
    "t is how far any group's mix of those values is from the whole table's: at 0 a person's group "
    "tells nothing of their value, and near 1 it tells a great deal.",
)


class Section(NamedTuple):
    title: str
    sentences: list[str]
    tables: list[Table]


def sections(summary: dict[str, Any]) -> list[Section]:
    return [_risk(summary), _causes(summary), _remedies(summary)]


def rows_by_band(summary: dict[str, Any]) -> dict[str, int]:
    """How many rows are in groups of each range of sizes."""
    sizes, times = np.array(
        [[int(size), count] for size, count in summary["group_sizes"].items()]
    ).T
    rows = np.bincount(np.searchsorted(list(BANDS.values()), sizes), sizes * times, len(BANDS))
    return dict(zip(BANDS, rows.astype(int).tolist(), strict=True))


def left_out(summary: dict[str, Any]) -> list[str]:
    """What k does not count, to be said before it."""
    guessed = ", ".join(summary["not_counted"])
    said = (
        f"Not counted, because they seem to identify people outright: {guessed}. Check that guess."
    )
    return [said] * bool(guessed) + summary["notes"][:MOST_NOTES]


def _headline(summary: dict[str, Any]) -> list[str]:
    rows, uniques = summary["people"], summary["uniques"]
    noun = "rows" if rows == summary["rows"] else "people"
    said = [
        f"{uniques:,} of {rows:,} {noun} ({uniques / rows:.1%}) are unique. There are "
        f"{summary['classes']:,} groups, and the smallest holds k = {summary['k']:,}.",
        f"Someone who knew those columns for everyone would re-identify about "
        f"{summary['expected_reidentifications']:,} {noun} ({summary['mean_risk']:.1%}).",
    ]
    if diversity := summary["l_diversity"]:
        distances = (
            f"{t:.3f} {kind}" for kind, t in summary["t_closeness"].items() if t is not None
        )
        said.append(
            f"For {summary['sensitive']}, l-diversity is {diversity['distinct']} (by entropy, "
            f"{diversity['entropy']:.2f}) and t-closeness is {' and '.join(distances)}. "
            f"{diversity['rows_disclosed']:,} rows are in a group that has one value of it, "
            "and so gives it away."
        )
    return said


def _risk(summary: dict[str, Any]) -> Section:
    said = [
        f"Quasi-identifiers: {', '.join(summary['quasi'])}. These are what an outsider could know, "
        "and rows that agree on them all form a group.",
        *left_out(summary),
        *_headline(summary),
        *(L_AND_T if summary["sensitive"] else ()),
    ]
    if world := summary["population_uniqueness"]:
        estimate, low, high = (f"{100 * world[x]:.3g}%" for x in ("estimate", "low", "high"))
        said.append(
            f"If this is a random sample of {world['population']:,} people, about {estimate} of "
            f"them are unique (90% interval {low} to {high})."
        )
        if world["doubts"]:
            said.append(f"Do not rely on that estimate. {' '.join(world['doubts'])}")
    bands = rows_by_band(summary)
    noun = "people" if summary["person"] else "rows"
    counts = [noun, *(f"{x:,}" for x in bands.values())]
    tables = [Table(f"{noun.title()} by the size of their group", ["group size", *bands], [counts])]
    if summary["identifiers"]:
        rows = list(summary["identifiers"].items())
        tables.append(Table("Columns that identify people outright", ["column", "because"], rows))
    return Section("The risk", said, tables)


def _causes(summary: dict[str, Any]) -> Section:
    theory, smallest = summary["balls_in_buckets"], summary["smallest_sets"]
    said = [
        f"Balls in buckets: if all {theory['all_buckets']:,.3g} combinations were equally likely, "
        f"{theory['all_uniqueness']:.1%} of rows would be unique. Allowing for each column's "
        f"uneven values leaves {theory['effective_buckets']:,.3g}, and "
        f"{theory['effective_uniqueness']:.1%}. "
        f"Observed: {summary['uniques'] / summary['people']:.1%}."
    ]
    formats = {"name": "", "values": ",", "entropy": ".2f", "uniques_alone": ",", "share": ".1%"}
    rows = [[format(x[key], how) for key, how in formats.items()] for x in summary["columns"]]
    header = ["column", "values", "bits", "uniques by itself", "uniques that need it"]
    tables = [Table("Each column's part", header, rows)]
    if smallest["sets"]:
        rows = [[" + ".join(x["columns"]), f"{x['uniques']:,}"] for x in smallest["sets"]]
        tables.append(Table("The smallest sets that single rows out", ["columns", "uniques"], rows))
    elif summary["uniques"]:
        said.append(
            f"No set of up to {smallest['searched_up_to']} columns singles anyone out. Larger "
            "sets were not tried."
        )
    return Section("Why", said, tables)


def _remedies(summary: dict[str, Any]) -> Section:
    rows = [
        [f"{x['column']}={x['rule']}", f"{x['uniques']:,}", f"{x['information_kept']:.1%}"]
        for x in best_options(summary)
    ]
    header = ["--coarsen", "uniques left", "information kept"]
    tables = [Table("The best single changes", header, rows)] if rows else []
    plan = summary["release"]
    if plan is None:
        advice = "Try changes with --coarsen, or let --k 5 search for the set that loses least."
        return Section("What to do", [advice], tables)
    changes = ", ".join(f"{name}={rule}" for name, rule in plan["rules"].items()) or "no coarsening"
    said = [
        f"With {changes}, and {plan['suppressed']:,} rows suppressed, "
        f"{plan['information_kept']:.1%} of the information is kept."
    ]
    if plan["is_best"] is False:
        said.append("This is the best that was found before the search's limit on effort.")
    said += _headline(plan)
    said += [f"Left out of the release: {', '.join(plan['removed'])}."] if plan["removed"] else []
    if plan["unchanged"]:
        said.append(
            "Released as they are, and safe only if no outsider knows them: "
            f"{', '.join(plan['unchanged'])}."
        )
    return Section("What to do", said, tables)


def best_options(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Changes that no other beats in both uniques and information, leaving out near-ties."""
    front, fewest = [], summary["uniques"]
    for option in sorted(summary["options"], key=lambda x: (-x["information_kept"], x["uniques"])):
        if option["uniques"] < fewest - summary["uniques"] / 12:
            front.append(option)
            fewest = option["uniques"]
    return front
