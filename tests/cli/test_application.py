"""`remit.start` in real programs: a script, and the FastAPI example under uvicorn."""

import re
import shutil
import signal
import sys
from pathlib import Path

import httpx
import psutil
import pytest

import remit

EXAMPLE = Path(__file__).parents[2] / "examples" / "fastapi"
CONFIG = """
tools = ["app.py"]
[agents.helper]
instructions = "Help."
tools = { double = "auto" }
[models.default]
provider = "script"
replies = [{ text = "One moment.", calls = [{ tool = "double", arguments = { n = 21 } }] }, { text = "It is 42." }]
"""
SCRIPT = """
import asyncio, logging, os, signal, sys
import psutil
import remit

@remit.tool(effect="read")
def double(n: int) -> int:
    "Double a number."
    return 2 * n

def host():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, [*logging.root.handlers], sys.excepthook, os.getcwd(), dict(os.environ), [*sys.path]

async def main():
    before = host()
    async with remit.start() as client:
        pieces = [text async for text in client.acting_for(7).stream("helper", "Go.", id="m")]
        assert "".join(pieces) == "One moment.\\n\\nIt is 42.", pieces
        assert {each["user"] for each in (await client.audit())["events"]} == {"me~7"}
        assert [row["user"] for row in (await client.usage(by=["user"]))["usage"]] == ["me~7"]
        assert (await client.acting_for(8).audit())["events"] == []
        (child,) = psutil.Process().children()
        assert not [each for each in child.net_connections("tcp") if each.status == "LISTEN"]
        assert host() == before
    assert not psutil.Process().children()
    try:
        async with asyncio.timeout(None) as limit, remit.start() as client:
            print((await client.acting_for(7).step(id="m", step=2))["prompt"]["messages"][-1]["text"], "is kept")
            limit.reschedule(0)
            await asyncio.Event().wait()
    except TimeoutError:
        print("children:", psutil.Process().children())
"""


def test_a_script_starts_it_twice_and_is_left_as_it_was(folder):
    folder.write("remit.toml", CONFIG)
    folder.write("app.py", SCRIPT + 'if __name__ == "__main__":\n    asyncio.run(main())\n')
    script = folder.start("app.py", program=[sys.executable])
    script.expect("42 is kept\nchildren: []")


async def test_mistakes_are_raised(folder):
    folder.write("remit.toml", CONFIG)
    folder.write("app.py", SCRIPT + "asyncio.run(main())\n")
    with pytest.raises(remit.RemitError, match=r"app\.py, line \d+.*starts Remit again") as raised:
        async with remit.start(folder.path / "remit.toml"):
            pass
    assert raised.value.code == "config"


async def test_wrong_arguments_are_named(folder):
    folder.write("remit.toml", CONFIG)
    for arguments, words in (({"config": folder.path / "no.toml"}, "its path"), ({"http": 7420}, "http is text")):
        with pytest.raises(remit.RemitError, match=words):
            async with remit.start(**arguments):
                pass


def serve_example(folder, *options):
    shutil.copytree(EXAMPLE, folder.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".remit"))
    server = folder.start("app:app", "--port", "0", *options, program=[sys.executable, "-m", "uvicorn"])
    server.expect("Application startup complete")
    if not options:
        server.expect("Press CTRL+C")
    url = re.search(r"http://127.0.0.1:\d+", server.text)[0]

    def post(path, customer=17, text="Cancel my kettle."):
        headers = {"Authorization": f"Bearer demo-{customer}"}
        return httpx.post(url + path, json={"text": text}, headers=headers, timeout=60)

    return server, post


def stop(server):
    started = psutil.Process(server.process.pid).children(recursive=True)
    server.process.send_signal(signal.SIGINT)
    server.expect("Application shutdown complete")
    server.process.wait(60)
    alive = psutil.wait_procs(started, timeout=0.5)[1]
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    assert "Traceback" not in server.text


def test_the_example(folder):
    server, post = serve_example(folder)
    ((path, arguments),) = post("/ask").json()["confirm"].items()
    assert arguments == {"order": "A-1"}
    assert (post(path, 18).status_code, post(path, 19).status_code) == (404, 401)
    assert post(path).json() == {"state": "completed", "answer": "That is all I can do about order A-1.", "confirm": {}}
    assert post("/stream", 18).text == "I will look at your orders.\n\nThat is all I can do about order A-1."
    assert [post(each, text=" ").status_code for each in ("/ask", "/stream")] == [400, 400]
    log = folder.run("log", path.split("/")[2], "--user", "shop~cust-17", "--json").stdout
    assert "Canceled a kettle" in log and "cust-17 through shop" in log and "a lamp" not in log
    stop(server)


@pytest.mark.long
def test_several_processes_share_a_folder_and_outlive_the_brokers_owner(folder):
    server, post = serve_example(folder, "--workers", "2")
    server.expect("Application startup complete")
    up = folder.start("up", "--http", "127.0.0.1:0")
    up.expect("Remit is up")
    (path,) = post("/ask").json()["confirm"]
    owner = psutil.Process(int((folder.path / ".remit/broker/server.lock").read_text())).parent()
    owner.kill()
    folder.run("approve", *path.split("/")[2:], "--user", "shop~cust-17")

    up.process.send_signal(signal.SIGINT)
    up.process.wait(60)
    assert folder.json("ls", "--user", "shop~cust-17")["missions"]
    for _ in range(4):
        assert post("/ask", 18).json()["state"] == "input_required"
    stop(server)
