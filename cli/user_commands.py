"""The commands for users and their credentials. Each imports what it needs when it runs, to keep --help quick."""

from pathlib import Path

import click

from .invocation import Invocation, config_option, json_option, pass_invocation

_USUAL_DAYS, _MOST_DAYS = 30, 366
_yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")
_same_person_option = click.option(
    "--same-person",
    metavar="NAME",
    multiple=True,
    help="The data still stored under this returning name is its new holder's own.  [repeatable]",
)


@click.group(invoke_without_command=True)
@json_option
@config_option
@pass_invocation
def users(invocation: Invocation) -> None:
    """List the deployment's users, or change them."""
    if click.get_current_context().invoked_subcommand is None:
        from . import roster

        roster.show(invocation)


@users.command()
@_yes_option
@_same_person_option
@json_option
@config_option
@pass_invocation
def apply(invocation: Invocation, yes: bool, same_person: tuple[str, ...]) -> None:
    """Make this file's [users] the deployment's.

    Every process follows within a second. Whoever is no longer listed loses their tokens.
    """
    from . import roster

    roster.apply(invocation, same_person, asks=not yes)


@users.command()
@_yes_option
@_same_person_option
@json_option
@config_option
@pass_invocation
def clear(invocation: Invocation, yes: bool, same_person: tuple[str, ...]) -> None:
    """Drop the users, so that any name has full rights."""
    from . import roster

    roster.clear(invocation, same_person, asks=not yes)


@users.command()
@click.option("--out", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to.")
@click.option("--url", metavar="URL", help="The server.  [default: as before, or nats://127.0.0.1:4222]")
@json_option
@config_option
@pass_invocation
def nats(invocation: Invocation, out: Path, url: str | None) -> None:
    """Write a shared server's logins and permissions.

    Each of this file's [users] gets a NATS CLI context that reaches only their own subjects, and workers and `serve`
    get one that reaches all. Run it again after changing [users]; passwords are kept.
    """
    from . import credentials, roster

    credentials.write_nats(invocation, out, url)
    roster.note_logins(out)


@click.command()
@click.argument("name", metavar="[USER]", required=False)
@click.option("--days", type=float, metavar="N", help=f"Until it expires.  [default: {_USUAL_DAYS}]")
@click.option("--link", metavar="URL", help="Print a one-time link to the console at this address instead.")
@click.option("--list", "lists", is_flag=True, help="List the valid tokens, of USER or of all.")
@click.option("--revoke", metavar="ID", help="Revoke the token with this id.")
@click.option("--revoke-all", is_flag=True, help="Revoke all tokens of USER.")
@json_option
@config_option
@pass_invocation
def token(
    invocation: Invocation,
    name: str | None,
    days: float | None,
    link: str | None,
    lists: bool,
    revoke: str | None,
    revoke_all: bool,
) -> None:
    """Print a bearer token for HTTP, or list or revoke tokens."""
    from . import credentials

    if sum((days is not None, link is not None, lists, revoke is not None, revoke_all)) > 1:
        raise click.UsageError("give only one of --days, --link, --list, --revoke and --revoke-all")
    if days is not None and not 0 < days <= _MOST_DAYS:
        raise click.UsageError(f"--days is {days:g}; it must be above 0 and at most {_MOST_DAYS}")
    user = None if name is None else Invocation(user=name).acting_user
    if lists:
        credentials.list_tokens(invocation, user)
    elif revoke is not None:
        credentials.revoke_tokens(invocation, user, revoke)
    elif user is None:
        raise click.UsageError("name a USER")
    elif link is not None:
        credentials.print_link(invocation, user, link)
    elif revoke_all:
        credentials.revoke_tokens(invocation, user, None)
    else:
        credentials.issue_token(invocation, user, (days or _USUAL_DAYS) * 86_400)
