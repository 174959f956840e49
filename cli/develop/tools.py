"""`remit tools`: list the tools of each agent, or call one. It starts no broker."""

import click

from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..options import client_command


@click.group(invoke_without_command=True)
@click.option("--agent", metavar="NAME", help="Show only this agent's.")
@json_option
@config_option
@pass_invocation
def tools(invocation: Invocation, agent: str | None) -> None:
    """List the tools that each agent can use, or call one."""

    is_listing = click.get_current_context().invoked_subcommand is None
    # Warnings name the tools that are left out, which belongs to the list and not to each call.
    configure_logs(default_level="warning" if is_listing else "error")
    if is_listing:
        from .tool_list import list_tools

        list_tools(invocation, agent and agent.strip())
    elif agent is not None:
        raise click.UsageError("--agent goes with the list; a call is made without an agent")


@tools.command()
@click.argument("name")
@click.argument("arguments", nargs=-1)
@click.option("--input", "inputs", multiple=True, metavar="NAME=VALUE", help="An input, for context.inputs.")
@click.option("--file", "files", multiple=True, metavar="[NAME=]PATH", help="A file, for context.files.")
@click.option("--yes", is_flag=True, help="Do not ask before a tool that changes things.")
@client_command
def call(
    invocation: Invocation,
    name: str,
    arguments: tuple[str, ...],
    inputs: tuple[str, ...],
    files: tuple[str, ...],
    yes: bool,
) -> None:
    """Run one tool here, off the record and without any policy.

    ARGUMENTS are one JSON object, or KEY=VALUE pairs.
    """
    from .tool_call import call_tool

    call_tool(invocation, name.strip(), arguments, inputs, files, yes=yes)
