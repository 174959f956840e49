"""`remit usage`: the spending report."""

import click

from ...base.json import Json
from ..invocation import Invocation
from ..options import client_command
from ..terminal import output
from ..terminal.sanitize import as_json
from .formats import export_usage, format_option
from .listing import fetch_all

_GROUPS = ("day", "user", "agent", "model")
_SUMS = {
    "CALLS": "calls",
    "INPUT": "input_tokens",
    "OUTPUT": "output_tokens",
    "LOST": "lost_tokens",
    "TOKENS": "tokens",
}


@click.command()
@click.option("--by", metavar="LIST", multiple=True, help=f"Group by these.  [default: {','.join(_GROUPS)}]")
@click.option("--for", "--owner", "owner", metavar="USER", help="Spent for this user.")
@click.option("--agent", metavar="NAME", help="By this agent.")
@click.option("--model", metavar="NAME", help="On this model.")
@click.option("--since", metavar="TIME", help="From this day on: 7d, yesterday, 2026-03-04.")
@click.option("--until", metavar="TIME", help="Before this day.")
@format_option
@client_command
def usage(invocation: Invocation, by: tuple[str, ...], format: str | None, **filters: str | None) -> None:
    """Report spending by day, user, agent and model."""
    groups = [*dict.fromkeys(" ".join(by).lower().replace(",", " ").split() or _GROUPS)]
    if unknown := [group for group in groups if group not in _GROUPS]:
        raise click.UsageError(f"--by takes {', '.join(_GROUPS)}, and not {unknown[0][:80]!r}")
    if format:
        export_usage(invocation, format, {"by": groups, **filters})
    else:
        _list_usage(invocation, {"by": groups, **filters})


def _list_usage(invocation: Invocation, filters: Json) -> None:
    rows, _ = fetch_all(invocation, "usage", "usage", None, filters, dict)
    if invocation.json:
        print(as_json({"usage": rows, "next": None}))
        return
    if not rows:
        output.say(("Nothing was spent.", "dim"), stderr=True)
        return
    groups = filters["by"]
    if len(rows) > 1:
        total = {key: sum(row[key] for row in rows) for key in (*_SUMS.values(), "cost")}
        rows.append(total | dict.fromkeys(groups, "") | {groups[0]: output.line("total", "bold")})
    output.table(
        [*map(str.upper, groups), *_SUMS, "COST"],
        (
            [*(row[key] for key in groups), *(f"{row[key]:,}" for key in _SUMS.values()), output.money(row["cost"])]
            for row in rows
        ),
    )
