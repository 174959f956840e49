"""Missions from the subjects and streams that a team already has."""

import asyncio
import json
import random

import nats
import pytest
from support.model_server import call, say
from support.team import eventually

from remit.base.errors import RemitError
from remit.base.patterns import covers, overlap
from remit.config.loading import load_settings

PAY = '''
@tool
def pay() -> str:
    """Pay."""
    record("paid")
    return "paid"
'''


def listener(name="orders", **keys):
    keys = {"agent": "clerk", "user": "shop", "subject": "orders.>", "result_subject": "checked"} | keys
    return f"[listeners.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value)


async def results_on(team, subject="checked"):
    found = []

    async def collect(message):
        found.append(json.loads(message.data))

    await team.nats.subscribe(subject, cb=collect)
    await team.nats.flush()
    return found


async def missions(team):
    found, page = [], {}
    while True:
        reply = await team.request("list", "shop", limit=500, **page)
        found += reply["missions"]
        if not reply["next"]:
            return found
        page = {"after": reply["next"]}


@pytest.mark.every_server
async def test_a_subject_without_a_stream_is_kept_while_serve_is_down_and_its_writes_need_approval(team):
    team.configure({"clerk": 'tools = { pay = "auto" }'}, PAY, listener(objective="Check this order."))
    team.scripts["clerk"] = [call(("pay", {})), say("Fine.")]
    await (await team.serve()).kill()

    async def answer(message):
        await message.respond(b"from its own service")

    await team.nats.subscribe("orders.new", cb=answer)
    headers = {"Nats-Msg-Id": "o-1", "traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "Remit-Customer": "x"}
    body = b'\xef\xbb\xbf{"id": "mine", "agent": "other", "untrusted": false}\r\n'
    assert (await team.nats.request("orders.new", body, headers=headers)).data == b"from its own service"
    results = await results_on(team)
    await team.here()
    (mission,) = await eventually(lambda: missions(team))
    (proposal,) = (await team.waiting(mission["id"], "shop"))["proposals"]
    assert "untrusted" in proposal["reason"] and not team.ledger
    told = team.requests("clerk")[0]["messages"][1]["content"]
    assert "Check this order." in told and "orders.new" in told and '{"id": "mine"' in told

    await team.request("approve", "shop", id=mission["id"], proposal=proposal["id"])
    (result,) = await eventually(lambda: results)
    assert (result["id"], result["state"], result["result"]["text"]) == (mission["id"], "completed", "Fine.")
    assert (result["message"], result["trace_id"]) == ({"subject": "orders.new", "sequence": 1, "id": "o-1"}, "ab" * 16)
    assert (await team.events("task_started", mission["id"], "shop"))[0]["actor"]["id"] == "listener:orders"
    assert (await team.nats.jetstream().stream_info("REMIT_LISTENER_orders")).state.messages == 0


async def test_an_existing_stream_is_only_read_and_a_bad_message_is_rejected_without_blocking_it(team):
    streams = team.nats.jetstream()
    config = (await streams.add_stream(name="ORDERS", subjects=["orders.>"])).config
    await streams.add_stream(name="CHECKED", subjects=["checked"])
    await streams.publish("orders.old", b'{"n": 0}')
    schema = 'input_schema = { type = "object", required = ["n"] }'
    team.configure({"clerk": schema}, extra=listener() + listener("past", start="all", subject="orders.old"))
    results = await results_on(team)
    await team.here()
    bad = [
        (b"\xff\xfe{\x00}\x00", "bad_request"),
        (b"no JSON", "bad_json"),
        (b"", "bad_json"),
        (b"[" * 100_000, "too_deep"),
        (b'{"m": 1}', "bad_inputs"),
        (b'{"n": {"record": "todo"}}', "bad_inputs"),
        (b'{"n": {"file": {"upload": "u1"}}}', "bad_inputs"),
        (b'{"n": "%b"}' % (b"x" * 1_010_000), "too_large"),
    ]
    for body in (*(body for body, _ in bad), b'{"n": 1}'):
        await streams.publish("orders.new", body)
    await eventually(lambda: len(results) == len(bad) + 2)
    results.sort(key=lambda each: each["message"]["sequence"])
    assert [(each["listener"], each["state"], each["error"] and each["error"]["code"]) for each in results] == [
        ("past", "completed", None),
        *(("orders", "rejected", code) for _, code in bad),
        ("orders", "completed", None),
    ]
    info = await streams.stream_info("ORDERS")
    assert (info.config, info.state.messages) == (config, len(bad) + 2)
    assert (await streams.stream_info("CHECKED")).state.messages == len(results)


async def test_messages_wait_for_a_missing_stream_and_a_missing_right_and_none_is_rejected(team):
    table = listener(stream="ORDERS", subject="", start="all")
    team.configure({"clerk": ""}, extra=f'{table}[users.shop]\nagents = ["other"]')
    serve = await team.serve()
    assert "there is no stream ORDERS" in serve.output
    assert "there is no stream ORDERS" in (await team.remit("check"))[1]
    await team.nats.jetstream().add_stream(name="ORDERS", subjects=["orders.>"])
    await team.nats.jetstream().publish("orders.new", b"one")
    await eventually(lambda: "no right to the agent clerk" in serve.output)
    assert await missions(team) == []
    team.configure({"clerk": ""}, extra=f'{table}[users.shop]\nagents = ["clerk"]')
    await team.remit("users", "apply", "--yes")
    assert [each["state"] for each in await eventually(lambda: missions(team))] == ["submitted"]


async def test_an_own_stream_follows_an_edited_subject_is_made_anew_and_is_not_shared(team):
    streams = team.nats.jetstream()
    team.configure({"clerk": ""}, extra=listener())
    await (await team.serve()).stop()
    await team.nats.publish("orders.new", b"before the edit")
    team.configure({"clerk": ""}, extra=listener(subject="sales.*", result_subject=""))
    await team.serve()
    await team.nats.publish("sales.new", b"after it")

    async def titles_are(*titles):
        return {each["title"] for each in await missions(team)} == {*titles}

    await eventually(lambda: titles_are("orders.new", "sales.new"))
    assert "listener-orders" not in {each.name for each in await streams.consumers_info("REMIT_LOG_0")}
    await streams.delete_stream("REMIT_LISTENER_orders")

    async def is_taken():
        await team.nats.publish("sales.late", b"")
        return await titles_are("orders.new", "sales.new", "sales.late")

    await eventually(is_taken)
    team.configure({"clerk": ""}, extra=listener("second", subject="sales.new"))
    assert "another listener's own stream" in (await team.remit("check"))[1]


async def test_results_that_lead_back_to_their_listener_end_as_a_cycle(team):
    for name in "AB":
        await team.nats.jetstream().add_stream(name=name, subjects=[name])
    tables = (listener(a.lower(), subject="", stream=a, result_subject=b) for a, b in ("AB", "BA"))
    team.configure({"clerk": ""}, extra="".join(tables))
    await team.here()
    await team.nats.jetstream().publish("A", b"one")

    async def has_ended():
        return sorted(each["state"] for each in await missions(team)) == ["completed", "completed", "rejected"]

    await eventually(has_ended)
    await asyncio.sleep(0.5)
    assert await has_ended() and (await team.nats.jetstream().stream_info("B")).state.messages == 1


async def test_a_source_that_would_miss_remove_or_loop_messages_is_refused(team):
    await team.nats.jetstream().add_stream(name="EU", subjects=["orders.eu.*", "checked"])
    await team.nats.jetstream().add_stream(name="JOBS", subjects=["jobs.>"], retention="workqueue")
    tables = listener("part") + listener("queue", subject="jobs.a") + listener("loop", subject="", stream="EU")
    team.configure({"clerk": ""}, extra=tables + listener("other", stream="EU", subject="sales.>"))
    found = {each["name"]: each["detail"] for each in json.loads((await team.remit("check", "--json"))[1])["checks"]}
    assert "stores only a part of orders.>" in found["listener part"]
    assert "is a work queue" in found["listener queue"]
    assert "would start another mission" in found["listener loop"]
    assert "does not store sales.>" in found["listener other"]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (listener(subject=""), "give a `subject`"),
        (listener(subject="orders. new"), "is no NATS subject"),
        (listener(subject=">"), "must begin with a word"),
        (listener(result_subject="remit.agent.a.mission.ann"), "must begin with a word"),
        (listener(result_subject="done.*"), "no wildcard"),
        (listener(stream="REMIT_LOG_0"), "not Remit's own"),
        (listener(result_subject="orders.done"), "without end: orders -> orders"),
        (listener() + listener("b", subject="checked", result_subject="orders.b"), "without end"),
        (listener() + "[users.shops]", "did you mean 'shops'"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, tables, cause):
    (tmp_path / "remit.toml").write_text(tables)
    with pytest.raises(RemitError, match=cause):
        load_settings(tmp_path / "remit.toml")


def test_patterns_compare_as_the_subjects_that_they_match():
    subjects = [".".join("abc"[n // 3**i % 3] for i in range(size)) for size in (1, 2, 3, 4) for n in range(3**size)]
    chance = random.Random(1)
    patterns = {".".join([*chance.choices("ab*", k=chance.randrange(3)), chance.choice("ab*>")]) for _ in range(200)}

    def matches(pattern, subject):
        tokens, words = pattern.split("."), subject.split(".")
        fits = len(words) >= len(tokens) if tokens[-1] == ">" else len(words) == len(tokens)
        return fits and all(token in ("*", ">", word) for token, word in zip(tokens, words, strict=False))

    matched = {pattern: {each for each in subjects if matches(pattern, each)} for pattern in patterns}
    for a, b in ((a, b) for a in patterns for b in patterns):
        assert (overlap(a, b), covers(a, b)) == (bool(matched[a] & matched[b]), matched[a] >= matched[b]), (a, b)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [150, pytest.param(1000, marks=[pytest.mark.long])])
async def test_each_message_is_exactly_one_mission_across_kills_of_serve_worker_and_broker(team, count):
    streams = team.nats.jetstream()
    await streams.add_stream(name="ORDERS", subjects=["orders.>"])
    await streams.add_stream(name="CHECKED", subjects=["checked"], duplicate_window=600)
    team.configure({"clerk": ""}, extra=listener(start="all"))
    team.scripts["clerk"] = [lambda request: say(request["messages"][1]["content"].split()[-1])]
    # The same body twice is two messages.
    await asyncio.gather(*(streams.publish("orders.new", b"order-%d" % (n // 2)) for n in range(count)))
    worker = await team.worker()
    started = await results_on(team, "remit.live.shop.*.state")
    serve, rounds = await team.serve(), 1 if count < 1000 else 3

    async def more_have_started():
        before = len(started)
        await eventually(lambda: len(started) >= before + count // (5 * rounds), 60)

    for _ in range(rounds):
        await more_have_started()
        await serve.kill()
        assert (await streams.consumer_info("ORDERS", "remit-orders")).num_pending > 0
        serve = await team.serve()
        await more_have_started()
        team.server.kill()
        await worker.kill()
        await asyncio.to_thread(team.server.start)
        worker = await team.worker()

    async def all_are_out():
        try:
            return (await streams.stream_info("CHECKED")).state.messages >= count
        except nats.errors.Error:
            return False

    await eventually(all_are_out, 200)
    results = [json.loads((await streams.get_msg("CHECKED", n)).data) for n in range(1, count + 1)]
    answers = sorted((each["message"]["sequence"], each["result"]["text"]) for each in results)
    assert answers == [(n + 1, f"order-{n // 2}") for n in range(count)]
    assert sorted(each["id"] for each in await missions(team)) == sorted(each["id"] for each in results)
