import asyncio
import json
import os

from support.model_server import ModelServer, Raw, delta, sse

ASKS_A_CLERK = {
    "lead": [[("delegate", {"agent": "clerk", "objective": "Note it", "context": "asked"})], "All done."],
    "clerk": [[("note", {"text": "rent"})], "Noted."],
}
PROMPT = "(Ctrl-C decides later): "


def test_decisions_are_asked_for_in_place(scripted):
    folder = scripted(
        clerk=[
            [("ask", {"question": "Which day?"})],
            [("note", {"text": "Monday"})],
            [("note", {"text": "Friday"})],
            [("slow", {})],
            "All done.",
        ]
    )
    run = folder.start("run", "clerk", "Note the day", "--id", "day", terminal=True)
    run.expect("Which day?").expect("Your answer: ").type("Friday\n")
    run.expect('"text": "Monday"').expect(PROMPT).type("\n").expect(PROMPT).type("r\n")
    run.expect("(optional): ").type("I said Friday\n")
    run.expect('"text": "Friday"').expect(PROMPT).type(" A \n")
    run.expect("Outcome unknown").expect(PROMPT).type("not done\n")
    run.expect("✓ clerk  completed").expect("✗ note  rejected").expect("✓ note").expect("All done.")
    run.expect("Waiting for a tool call")
    folder.write("release", "")
    assert run.finish() == 0

    assert (folder.path / "notes.txt").read_text() == "Friday\n"
    by_user = [each for each in folder.json("audit", "--actor", "me")["events"][1:] if each["type"] != "call_finished"]
    assert [(each["type"], each.get("state") or each.get("verdict")) for each in by_user] == [
        ("question_answered", None),
        ("proposal_decided", "rejected"),
        ("proposal_decided", "approved"),
        ("outcome_settled", "not_done"),
    ]
    assert by_user[1]["content"]["feedback"] == "I said Friday"


def test_ctrl_c_leaves_the_approval_for_later(scripted):
    folder = scripted(**ASKS_A_CLERK)
    run = folder.start("run", "lead", "Go", "--id", "q4", terminal=True)
    run.expect("lead → clerk wants to call note").expect(PROMPT).type("\x03")
    assert run.expect("remit approve q4 t1-1.p1").expect("remit follow q4").expect("`remit up`").finish() == 130

    approved = folder.run("approve", "q4", "--arguments", '{"text": "edited"}')
    assert 'Approved t1-1.p1: note {"text": "edited"}' in approved.stdout
    assert "No worker is running" in approved.stderr

    follow = folder.start("follow", "q4", terminal=True)
    assert follow.expect("✓ lead").expect("Working on it.").expect("✓ clerk").expect("All done.").finish() == 0
    assert (folder.path / "notes.txt").read_text() == "edited\n"


def test_a_decision_made_elsewhere_ends_the_prompt(scripted):
    folder = scripted(**ASKS_A_CLERK)
    run = folder.start("run", "lead", "Go", "--id", "q4", terminal=True).expect(PROMPT)
    assert folder.run("approve", "q4").stderr == ""
    assert run.expect("no longer waits for you").expect("All done.").finish() == 0


def test_a_follower_takes_over_when_the_command_that_started_everything_leaves(scripted):
    folder = scripted(**ASKS_A_CLERK)
    first = folder.start("run", "lead", "Go", "--id", "q4", terminal=True).expect(PROMPT)
    second = folder.start("follow", "q4", "--wait").expect("waiting for a decision on t1-1.p1")
    assert first.type("\x04").finish() == 1
    folder.run("approve", "q4")
    assert second.expect("All done.").finish() == 0


def test_outside_text_is_inert_and_an_approval_shows_all_of_it(scripted):
    odd = "\x1b]0;title\x07 [bold]kept[/] \u202e\x9b"
    shown = r"\x1b]0;title\x07 [bold]kept[/] \u202e\x9b"
    folder = scripted(clerk=[[("note", {"text": odd + "z" * 3000 + "END"})], odd])
    run = folder.start("run", "clerk", odd, "--id", "odd", terminal=True).expect(PROMPT)
    assert run.text.count("z") == 3000 and "[bold]kept[/]" in run.text
    listed = [folder.run(*command).stdout for command in (["ls"], ["log", "odd"], ["show", "odd", "--step", "1"])]
    assert all(shown in text for text in listed)
    as_json = folder.run("show", "odd", "--json").stdout
    assert json.loads(as_json)["objective"] == odd
    assert run.type("y\n").expect(shown).finish() == 0

    for text in (run.raw.decode(), as_json, *listed):
        assert not any(active in text for active in ("\x1b]", "\x07", "\u202e", "\x9b"))


def test_without_a_terminal_it_ends_where_a_person_is_needed(scripted):
    done = scripted(**ASKS_A_CLERK).run("--user", "ada", "run", "lead", "Go", "--id", "q4", status=1)
    assert done.stdout == ""
    assert "lead: delegates to clerk\n" in done.stderr and "clerk: proposes note\n" in done.stderr
    assert "remit approve q4 t1-1.p1 --user ada\n" in done.stderr


def test_files_go_in_and_artifacts_come_out(scripted):
    folder = scripted(clerk=[[("copy", {})], "Copied."])
    content = os.urandom(1_200_000)
    (folder.path / "scan.bin").write_bytes(content)
    folder.write("table.csv", "a,é\n")
    files = ["--file", "scan.bin", "--file", "table=table.csv"]
    mission = folder.json("run", "clerk", "Copy", "--id", "c", "--input", "times=3", *files)
    assert [each["name"] for each in mission["result"]["artifacts"]] == ["copy-scan.bin", "copy-table.csv"]

    folder.run("show", "c", "--save", "copy-scan.bin")
    assert (folder.path / "copy-scan.bin").read_bytes() == content * 3
    assert "File exists" in folder.fails("show", "c", "--save", "copy-table.csv", "--to", "table.csv")
    assert (folder.path / "table.csv").read_text("utf-8") == "a,é\n"


def test_following_outlasts_a_restart_of_the_services(scripted, folders, nats_server, monkeypatch):
    monkeypatch.setenv("NATS_URL", nats_server.url)
    server, client = scripted(**ASKS_A_CLERK), folders()
    up = server.start("up", "--http", "127.0.0.1:0").expect("Remit is up")
    run = client.start("run", "lead", "Go", "--id", "q4", "--wait").expect("waiting for a decision")
    up.process.terminate()
    run.expect("still trying")
    nats_server.restart()
    server.start("up", "--http", "127.0.0.1:0").expect("Remit is up")
    client.run("approve", "q4")
    assert run.expect("All done.").finish() == 0


async def test_text_shows_while_the_model_is_still_writing(folder):
    seen = asyncio.Event()

    async def words():
        yield sse(delta(content="First words")).body
        await seen.wait()
        yield sse(delta(content=", then the rest."), delta("stop"), "data: [DONE]").body

    async with ModelServer(lambda _: Raw(words(), headers=sse().headers)) as model:
        folder.run("init", "--provider", "openai", "--base-url", model.base_url, "--model", "any")
        run = folder.start("run", "assistant", "Talk", terminal=True)
        await asyncio.to_thread(run.expect, "First words")
        seen.set()
        assert await asyncio.to_thread(run.finish) == 0
    assert "\nFirst words, then the rest.\n" in run.text
