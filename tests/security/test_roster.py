"""Who may change the roster, and when a name may come back."""

import json
import os

import pytest
from support.team import KEY, Process, eventually

from remit.actors.admin import erasure
from remit.actors.runtime import open_runtime
from remit.base.errors import RemitError
from remit.broker.connection.address import ServerAddress
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.events.ids import SYSTEM

ANN, BOB, ME = (f'[users.{name}]\nagents = ["*"]\n' for name in ("ann", "bob", "me"))


def configure(team, users):
    team.configure({"b": ""}, extra=users)


async def users(team):
    return [user["id"] for user in json.loads((await team.remit("users", "--json"))[1])["users"]]


async def succeeds(team, *arguments, env=None):
    status, output, errors = await team.remit(*arguments, env=env)
    assert status == 0, errors
    return output + errors


async def test_no_process_and_no_backup_brings_a_removed_user_back(team):
    configure(team, ANN + BOB)
    token = await team.token("bob")
    await succeeds(team, "run", "b", "Go.", "--user", "ann")
    await succeeds(team, "backup", "before")
    configure(team, ANN)
    await succeeds(team, "users", "apply", "--yes")

    configure(team, ANN + BOB)
    serve = await team.serve()
    assert await users(team) == ["ann"] and "differ from the deployment's" in serve.output
    await serve.stop()
    assert "differ from the deployment's" in await succeeds(team, "run", "b", "Go.", "--user", "ann")
    await succeeds(team, "restore", "before", "--replace")
    assert await users(team) == ["ann"]
    assert token.split("_")[1] not in await succeeds(team, "token", "--list")

    await succeeds(team, "users", "clear", "--yes")
    assert (await (await team.here()).deployment.directory.roster()).users is None


async def test_a_name_with_data_comes_back_only_erased_or_for_the_same_person(team, monkeypatch):
    configure(team, "")
    deployment = (await team.here()).deployment
    for user in ("ann", "bob", "me"):
        await team.submit("b", user=user)
        await team.completed(user=user)
    configure(team, ANN + BOB)
    assert "removed: me" in await succeeds(team, "users", "apply", "--yes")
    configure(team, ANN)
    await succeeds(team, "users", "apply", "--yes")

    configure(team, ANN + BOB + ME + "[users.new]")
    for command in ("apply", "clear"):
        status, _, errors = await team.remit("users", command, "--yes")
        assert status == 1 and "under 'bob', 'me'," in errors and "--same-person" in errors
    assert (await deployment.directory.stored_roster()).users.keys() == {"ann"}

    monkeypatch.setattr(erasure, "CACHE_SECONDS", 0)
    await erasure.erase_user(deployment, "bob", SYSTEM)
    assert "added: bob, me, new" in await succeeds(team, "users", "apply", "--yes", "--same-person", "me")

    async def is_back():
        return "id" in await team.request("get", id="m")

    await eventually(is_back)
    assert "Go." not in json.dumps([await team.request(verb, "bob", id="m") for verb in ("get", "log")])


async def test_a_start_refuses_first_users_that_would_lock_someone_out(team):
    configure(team, "")
    deployment = (await team.here()).deployment
    await team.submit("b")
    await team.completed()
    await deployment.tokens.issue("bob", 60)
    address, home = ServerAddress.from_url(team.server.url), Home(team.folder / "home")
    for tables, left_out in ((ANN, "'bob', 'me'"), (BOB + "[users.me]", "'me'"), (ME, "'bob'")):
        configure(team, tables)
        with pytest.raises(RemitError, match=f"lock out {left_out}, in use"):
            async with open_runtime(address, home, load_settings(team.config), name="test"):
                pass
    configure(team, ME + BOB + ANN)
    await team.here(worker=False, serve=False)
    assert await users(team) == ["ann", "bob", "me"]


async def test_under_up_an_edit_changes_no_users_and_logins_follow_the_roster(team):
    configure(team, "")
    own = os.environ | {"REMIT_KEY": KEY, "REMIT_NATS_PORT": "0"}
    with (log := team.folder / "up.log").open("w") as output:
        words = ["up", "--reload", "--http", "127.0.0.1:0"]
        team.processes.append(up := Process(await team._spawn(words, own, stdout=output, stderr=output), log))
    await eventually(lambda: "Remit is up" in up.output, 60)
    configure(team, ANN + BOB)
    await eventually(lambda: "Reloaded" in up.output)
    await succeeds(team, "run", "b", "Go.", env=own)
    assert "until `remit users apply`" in up.output
    (team.folder / "copy.toml").write_text(team.config.read_text())
    assert "another configuration" in (await team.remit("--config", "copy.toml", "run", "b", "Go.", env=own))[2]

    context, kept = team.folder / ".remit/users/bob.json", team.folder / "kept.json"

    async def signs_in(file):
        return (await team.remit("ls", env=os.environ | {"NATS_CONTEXT": str(file), "REMIT_HOME": "none"}))[0] == 0

    await succeeds(team, "users", "apply", "--yes", env=own)
    await succeeds(team, "users", "nats", "--out", "shared", env=own)
    await eventually(context.exists)
    await eventually(lambda: signs_in(context))
    kept.write_text(context.read_text())
    for tables in (ANN, ANN + BOB):
        configure(team, tables)
        await succeeds(team, "users", "apply", "--yes", "--same-person", "bob", env=own)
    await eventually(context.exists)
    await eventually(lambda: signs_in(context))
    assert not await signs_in(kept)
    assert [path.name for path in (team.folder / "shared/users").iterdir()] == ["ann.json"]
    assert await up.stop() == 0
