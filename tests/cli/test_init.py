import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from remit.config.loading import load_settings
from remit.llm.settings import PRESETS

PROMPT = "(Ctrl-C decides later): "


@pytest.fixture
def ollama(monkeypatch):
    """A stand-in that lists its models, and answers 404 once they are taken away."""

    class Tags(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if server.models and self.path == "/api/tags" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"models": [{"name": name} for name in server.models]}).encode())

    with HTTPServer(("127.0.0.1", 0), Tags) as server:
        server.models = ["nomic-embed-text:latest", "qwen3:8b", "llama3.2:3b"]
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def default_model(folder):
    return load_settings(folder.path / "remit.toml").models["default"]


def test_without_a_terminal_it_writes_a_labelled_rehearsal_that_runs(folder, ollama):
    assert "rehearsal script, not a real one" in folder.run("init").stdout
    assert sorted(path.name for path in folder.path.iterdir()) == [".gitignore", "remit.toml", "tools.py"]

    done = folder.run("run", "assistant", "What is in my notes?")
    assert done.stdout.startswith("Remit works. This is the rehearsal script")
    assert "assistant: calls read_notes\n" in done.stderr
    assert "\x1b" not in done.stderr


def test_on_a_terminal_it_offers_a_running_ollama_and_its_models(folder, ollama):
    init = folder.start("init", terminal=True).expect("1  Ollama, running at").expect("A rehearsal script")
    init.expect("Choose [1]: ").type("\n").expect("2  llama3.2:3b").expect("Choose").type("2\n")
    assert init.finish() == 0
    model = default_model(folder)
    assert (model.provider, model.model, model.url) == (
        "ollama",
        "llama3.2:3b",
        f"http://127.0.0.1:{ollama.server_port}",
    )


def test_without_ollama_a_hosted_preset_can_be_picked(folder, ollama):
    ollama.models = []
    init = folder.start("init", terminal=True, env={"GROQ_API_KEY": ""}).expect("Choose").type("Groq\n")
    assert init.expect("Model [").type("\n").finish() == 0
    assert "Ollama" not in init.text and "environment variable GROQ_API_KEY" in init.text
    assert default_model(folder).model == PRESETS["groq"].model


def test_flags_choose_the_same(folders, ollama):
    local, hosted = folders(), folders()
    local.run("init", "--provider", " Ollama")
    hosted.run("init", "--provider", "openai", "--model", 'odd "name"', "--base-url", "http://127.0.0.1:1/v1")
    assert default_model(local).model == "qwen3:8b"
    assert (default_model(hosted).model, default_model(hosted).key_variable) == ('odd "name"', None)


def test_a_refusal_writes_nothing(folder, ollama):
    ollama.models = []
    assert "found no Ollama" in folder.fails("init", "--provider", "ollama")
    assert "did you mean 'anthropic'?" in folder.fails("init", "--provider", "antropic", status=2)
    assert "'base_url' must look like" in folder.fails("init", "--provider", "openai", "--base-url", "x", status=2)
    folder.write("tools.py", "mine")
    assert "tools.py exists" in folder.fails("init")
    assert [(path.name, path.read_text()) for path in folder.path.iterdir()] == [("tools.py", "mine")]


def test_on_a_terminal_the_rehearsal_stops_for_an_approval(folder):
    init = folder.start("init", "--provider", "script", terminal=True)
    assert init.expect("Note that the rent is due on Friday.").finish() == 0
    run = folder.start("run", "assistant", "Note that the rent is due on Friday.", terminal=True)
    run.expect("wants to call add_note").expect(PROMPT)
    assert not (folder.path / "notes.txt").exists()
    assert run.type("a\n").expect("Remit works.").finish() == 0
    assert (folder.path / "notes.txt").read_text() == "me: The rent is due on Friday.\n"
