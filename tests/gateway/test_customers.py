"""A service that acts for its customers, over HTTP and NATS."""

import base64
import json

import pytest
from support.model_server import call, say
from support.team import eventually

from remit import Client, File, RemitError
from remit.actors.roster import change_users
from remit.base.customers import acting_user, customer_of, header_for
from remit.config.loading import load_settings
from remit.events.ids import is_user
from remit.events.policy.rights import Approvers

TOOLS = """
@tool(effect="write")
def pay(context: ToolContext) -> str:
    "Pay."
    record(context.user, context.customer)
    return "paid"
"""
USERS = """
[roles.customer]
agents = ["desk", "chat", "vault"]
tools = ["*"]
[users.shop]
agents = ["desk", "chat", "staff"]
tools = ["pay"]
customers = { role = "customer", missions_per_minute = 4 }
[users.rival]
agents = ["*"]
daily_tokens = 10
customers = { role = "customer" }
[users.frugal]
agents = ["*"]
customers = { role = "customer", daily_tokens = 10 }
[users.ann]
audits = ["shop"]
"""
AGENTS = {"desk": 'tools = { pay = "propose" }', "chat": "", "vault": "", "staff": ""}


async def code_of(request):
    with pytest.raises(RemitError) as raised:
        await request
    return raised.value.code


def roster_in(config):
    settings = load_settings(config)
    return settings.roster


async def test_customers_are_apart_limited_named_and_erasable(team, monkeypatch, tmp_path):
    monkeypatch.setattr("remit.actors.admin.erasure.CACHE_SECONDS", 0)
    team.configure(AGENTS, TOOLS, USERS)
    team.scripts["desk"] = [call(("pay", {})), say("Paid.")]
    deployment = (await team.here()).deployment

    async def client(user):
        token, _ = await deployment.tokens.issue(user, 600)
        return await team._stack.enter_async_context(Client(team.url, token))

    shop, rival, frugal, ann = [await client(user) for user in ("shop", "rival", "frugal", "ann")]
    one, two = shop.acting_for("a.b@example.com"), shop.acting_for(2)
    name = "shop~a=2Eb@example=2Ecom"
    (proposal,) = (await one.run("desk", "Pay.", id="m", files=[File("a.txt", "Mine.")]))["proposals"]
    for stranger in (two, rival, rival.acting_for("a.b@example.com"), shop.acting_for("ann")):
        assert await code_of(stranger.get(id="m", owner=name)) == "not_found"
        assert await code_of(stranger.approve("m", proposal["id"], owner=name)) == "not_found"
        assert await code_of(stranger.file(id="m", name="a.txt", owner=name)) == "not_found"
        assert await code_of(stranger.download("m", "a.txt", tmp_path, owner=name)) == "not_found"
        assert await code_of(anext(stranger.follow("m", owner=name))) == "not_found"
        assert (await stranger.inbox())["items"] == (await stranger.audit())["events"] == []
    await one.approve("m", proposal["id"])
    assert (await one.wait("m"))["result"]["text"] == "Paid."
    assert await one.file(id="m", name="a.txt") == b"Mine."
    assert team.ledger == [[name, "a.b@example.com"]]

    for reader in (one, shop, ann):
        people = [each["actor"] for each in (await reader.audit())["events"] if each["actor"]["kind"] == "user"]
        assert {(each["id"], each["name"]) for each in people} == {(name, "a.b@example.com through shop")}
        assert [row["user"] for row in (await reader.usage(by=["user"]))["usage"]] == [name]

    assert await code_of(two.run("vault", "Not the service's.")) == "forbidden"
    assert await code_of(two.run("staff", "Not the role's.")) == "forbidden"
    assert await code_of(ann.acting_for(2).list()) == "forbidden"
    assert await code_of(deployment.tokens.issue(name, 600)) == "forbidden"
    for service, ledger in ((frugal, "frugal~2 "), (rival, "rival ")):
        error = (await service.acting_for(2).run("chat", "Go."))["error"]
        assert error["code"] == "daily_budget" and f"the user {ledger}" in error["message"]
    for _ in range(4):
        await shop.acting_for(3).submit("chat", "Go.")
    assert await code_of(shop.acting_for(3).submit("chat", "Go.")) == "busy"

    header = {"Remit-Customer": "2"}
    await team.publish("chat", {"id": "n", "objective": "Go."}, "shop", header)
    await team.completed("n", "shop~2")
    for given, expected in ((header, '"user":"shop~2"'), ({"Remit-Customer": ""}, "bad_request")):
        reply = await team.nats.request("remit.api.shop.get", json.dumps({"id": "n"}).encode(), 10, headers=given)
        assert expected in reply.data.decode()

    waiting = {"f": {"file": await one.upload_file(File("b.txt", "Not sent yet."))}}
    assert await code_of(two.submit("chat", "Go.", inputs=waiting)) == "bad_inputs"
    assert await code_of(ann.acting_for(2).upload_file(File("b.txt", "No right."))) == "forbidden"

    await one.save_takeout(tmp_path / "one.json")
    taken = json.loads((tmp_path / "one.json").read_text())
    assert (taken["user"], [each["id"] for each in taken["missions"]]) == (name, ["m"])
    assert [base64.b64decode(each["base64"]) for each in taken["missions"][0]["files"]] == [b"Mine."]
    assert (await one.erase(everything=True))["missions"] == 1
    assert await code_of(one.download("m", "a.txt", tmp_path)) in ("not_found", "erased")
    assert await code_of(one.submit("chat", "Go.", inputs=waiting)) == "bad_inputs"
    assert (await two.get(id="n"))["objective"] == "Go."

    with_right = roster_in(team.config)
    without = USERS.replace('customers = { role = "customer", missions_per_minute = 4 }', "")
    await change_users(deployment, roster_in(team.configure(AGENTS, extra=without)))

    async def is_refused():
        return "error" in await team.request("list", "shop~2")

    await eventually(is_refused)
    assert await code_of(two.get(id="n")) == "forbidden"
    assert await code_of(shop.get(id="n", owner="shop~2")) == "not_found"
    await change_users(deployment, with_right)

    assert not with_right.may_approve("shop~2", "shop~3", Approvers(("*", "role:customer")))
    assert not with_right.may_approve("shop", "shop~3", Approvers(("*",), owner=False))
    assert with_right.may_approve("ann", "shop~3", Approvers(("*",), owner=False))


def test_each_id_gives_a_name_of_its_own():
    ids = ["a.b", "a=2Eb", "a%2Eb", "A.b", "a b", "*", ">", "a~b", "auth0|7", "Müller", "role:staff"]
    names = [acting_user("shop", header_for(id)) for id in ids]
    assert all(map(is_user, names)) and [customer_of(name) for name in names] == ids


@pytest.mark.parametrize("id", [None, "", " 7", "a\nb", True, object(), "x" * 124, "\ud800"])
def test_an_unusable_id_is_never_taken_for_the_service(id):
    with pytest.raises(RemitError, match="customer's id"):
        acting_user("shop", header_for(id))
