import json
import subprocess
import sys

PROMPT = "(Ctrl-C cancels): "


def test_a_chat_asks_in_place_cancels_a_turn_and_is_resumed(scripted):
    folder = scripted(clerk=[[("ask", {"question": "Which day?"})], [("note", {"text": "Friday"})], "Noted."])
    chat = folder.start("chat", "clerk", "--conversation", "week", terminal=True)
    chat.expect("> ").type("half a li\x03").expect("Ctrl-D leaves.")
    chat.expect("> ").type("x" * 4090 + "\n").expect("Not sent").expect("> ").type("First\n")
    chat.expect("Your answer: ").type("Friday\n").expect(PROMPT).type("a\n").expect("✓ note").expect("Noted.")
    chat.expect("> ").type("Second\n").expect("Your answer: ").type("\x03").expect("Canceled.")
    chat.expect("> ").type("Third\n").expect("Your answer: ").type("\x04")
    assert chat.expect("remit chat clerk --conversation week").finish() == 1

    chat = folder.start("chat", "clerk", "--conversation", "week", terminal=True)
    chat.expect("left unfinished").expect("Your answer: ")
    queued = folder.start("run", "clerk", "Fourth", "--conversation", "week", "--id", "late")
    queued.expect("which comes before this one in the conversation")
    folder.run("cancel", "late")
    assert queued.finish() == 1
    chat.type("Monday\n").expect(PROMPT).type("a\n").expect("Noted.").expect("> ")
    missions = folder.json("ls")["missions"]
    assert chat.type("\x04").expect("remit chat clerk --conversation week").finish() == 0
    assert [(each["objective"], each["state"]) for each in reversed(missions)] == [
        *(("First", "completed"), ("Second", "canceled"), ("Third", "completed"), ("Fourth", "canceled"))
    ]


def test_piped_lines_are_turns_of_one_conversation(scripted):
    folder = scripted(clerk=["Hello."])
    command = [sys.executable, "-m", "remit.cli", "chat", "clerk", "--json"]
    typed = "\ufeffCafé\r\n\r\n Again".encode()
    done = subprocess.run(command, cwd=folder.path, input=typed, capture_output=True, timeout=60, check=True)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["objective"], second["objective"], second["result"]["text"]) == ("Café", "Again", "Hello.")
    assert second["usage"]["input_tokens"] > first["usage"]["input_tokens"]
    assert "--conversation takes" in folder.fails("chat", "clerk", "--conversation", "a.b")
