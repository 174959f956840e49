"""`remit usage`: the spending report."""

import click
from rich.text import Text

from ...api.reports import UsageReply, usage_groups
from ...base.json import Json
from ..invocation import Invocation
from ..options import client_command
from ..terminal import output
from ..terminal.sanitize import as_json
from .formats import export_usage, format_option
from .listing import fetch_all

_USUAL = ("day", "user", "agent", "model")
_GROUPS = (*_USUAL, "mission")
_SUMS = ("CALLS", "INPUT", "OUTPUT", "LOST", "TOKENS", "COST")


@click.command()
@click.option("--by", metavar="LIST", multiple=True, help=f"Group by these, or mission.  [default: {','.join(_USUAL)}]")
@click.option("--for", "--owner", "owner", metavar="USER", help="Spent for this user.")
@click.option("--agent", metavar="NAME", help="By this agent.")
@click.option("--model", metavar="NAME", help="On this model.")
@click.option("--since", metavar="TIME", help="From this day on: 7d, yesterday, 2026-03-04.")
@click.option("--until", metavar="TIME", help="Before this day.")
@click.option("--through", metavar="DAY", help="Up to the end of this day.")
@format_option
@client_command
def usage(invocation: Invocation, by: tuple[str, ...], format: str | None, **filters: str | None) -> None:
    """Report spending by day, user, agent and model."""
    filters["user"] = filters.pop("owner")  # Unlike `owner`, it can be a name.
    groups = [*usage_groups(" ".join(by).lower().replace(",", " ").split() or _USUAL)]
    if unknown := [group for group in groups if group not in _GROUPS]:
        raise click.UsageError(f"--by takes {', '.join(_GROUPS)}, and not {unknown[0][:80]!r}")
    if format:
        export_usage(invocation, format, {"by": groups, **filters})
    else:
        _list_usage(invocation, {"by": groups, **filters})


def _list_usage(invocation: Invocation, filters: Json) -> None:
    rows, _ = fetch_all(invocation, lambda client: client.usage.pages(None, **filters), lambda page: page["usage"])
    if invocation.json:
        print(as_json({"usage": rows, "next": None}))
        return
    if not rows:
        output.say(("Nothing was spent.", "dim"), stderr=True)
        return
    groups = filters["by"]
    table: list[list[str | Text]] = [[*(row[key] for key in groups), *_sums([row])] for row in rows]
    if len(rows) > 1:
        table.append([output.line("total", "bold"), *[""] * (len(groups) - 1), *_sums(rows)])
    output.table([*map(str.upper, groups), *_SUMS], table)


def _sums(rows: list[UsageReply]) -> list[str]:
    counts = [
        (row["calls"], row["input_tokens"], row["output_tokens"], row["lost_tokens"], row["tokens"]) for row in rows
    ]
    return [
        *(f"{sum(column):,}" for column in zip(*counts, strict=True)),
        output.money(sum(row["cost"] for row in rows)),
    ]
