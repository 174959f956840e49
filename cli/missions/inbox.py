"""`remit inbox`: the proposals, questions and paused schedules that wait for the user."""

import click

from ...api.decisions import InboxPage
from ...api.schedules import BriefScheduleReply
from ...base.errors import RemitError
from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..options import client_command, limit_option
from ..runtime.session import with_client
from ..terminal import output, waiting
from ..terminal.sanitize import as_json


@click.command()
@click.option("--owner", metavar="USER", help="Only in this user's missions.")
@limit_option(50)
@client_command
def inbox(invocation: Invocation, owner: str | None, limit: int) -> None:
    """List all that waits for you, oldest first."""

    async def fetch(client: NatsClient) -> tuple[list[InboxPage], list[BriefScheduleReply]]:
        pages = [page async for page in client.inbox.pages(limit, owner=owner)]
        try:
            listed = client.schedule_list.pages(None)
            paused = [each async for page in listed for each in page["schedules"] if each["paused_by"] == "failures"]
        except RemitError as error:
            if error.code != "forbidden":
                raise
            paused = []  # A zero-knowledge user's schedules are listed on their devices.
        return pages, [each for each in paused if owner in (None, each["owner"])]

    pages, paused = with_client(invocation, fetch)
    items, after = [item for page in pages for item in page["items"]], pages[-1]["next"]
    if invocation.json:
        print(as_json({"items": items, "next": after} | ({"paused_schedules": paused} if paused else {})))
        return
    for each in paused:
        output.say(output.line(f"Schedule {each['schedule']} is paused after {each['failures']} failures", "bold"))
        for verb in ("show", "resume"):
            output.say("  ", output.line(invocation.command("schedule", verb, each["schedule"]), "bold"))
        print()
    for item in items:
        about = f": {about}" if (about := item.get("about")) else ""
        output.say(output.line(f"Mission {item['mission']} of {item['owner']}{about}", "bold"))
        output.console().print(waiting.panel(item))
        if "sealed" in item:
            output.say(output.line(f"Its key is not here, so it can be decided only on a device of {item['owner']}."))
        elif not item["yours"]:
            output.say(output.line(f"It waits for {waiting.deciders(item, item['owner'])}."))
        for command in waiting.commands(invocation, item["owner"], item["mission"], item):
            output.say("  ", output.line(command, "bold"))
        print()
    if after or not (items or paused):
        output.say((output.MORE_HINT if after else "Nothing waits for you.", "dim"), stderr=True)
