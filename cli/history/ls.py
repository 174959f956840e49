"""`remit ls`: the list of missions."""

from typing import Any

import click

from ...api.mission_replies import Mission
from ...api.missions import MissionPage
from .. import clocks
from ..invocation import Invocation
from ..options import client_command, limit_option
from ..terminal import output
from .listing import DETAIL_CHARS, Row, print_list


@click.command()
@click.option("--query", metavar="WORDS", help="Only missions with all these words in title, objective or answer.")
@click.option("--conversation", metavar="ID", help="Only the turns of this conversation.")
@click.option("--state", metavar="STATE", help="Only missions in this state, such as input_required.")
@click.option("--agent", metavar="NAME", help="Only this agent's missions.")
@click.option("--owner", metavar="USER", help="This user's missions, if you audit them.")
@limit_option(50)
@client_command
def ls(invocation: Invocation, limit: int, **filters: Any) -> None:
    """List your missions, newest first."""

    def row(mission: Mission) -> Row:
        return {
            "ID": output.line(mission["id"], "bold"),
            "STATE": output.state_word(mission["state"]),
            "AGENT": mission["agent"],
            clocks.heading("STARTED"): clocks.cell(mission["created"]),
            "OBJECTIVE": output.line(mission["title"] or mission["objective"], width=DETAIL_CHARS),
        }

    def missions_in(page: MissionPage) -> list[Mission]:
        if left := page.get("unsearched"):
            output.say(
                f"Missions that are not indexed yet, and were not searched: {left}. Repeat this soon.", stderr=True
            )
        return page["missions"]

    print_list(invocation, "missions", lambda client: client.list.pages(limit, **filters), missions_in, row)
