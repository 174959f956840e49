"""The story that bin/demo tells. It works on a copy of examples/cashflow, with a broker of its own."""

import asyncio
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from asyncio.subprocess import DEVNULL, Process
from contextlib import AsyncExitStack, chdir, suppress
from pathlib import Path

import click
import msgspec

from remit.api.mission_replies import Mission
from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.broker.server.embedded import EmbeddedServer
from remit.cli.invocation import INTERRUPTED, Invocation
from remit.cli.missions.follower import is_interactive
from remit.cli.runtime import stopping
from remit.cli.terminal import output as terminal
from remit.cli.terminal import waiting
from remit.cli.terminal.displays import PlainDisplay
from remit.cli.terminal.sanitize import as_json
from remit.client.over_nats import NatsClient
from remit.config.loading import load_settings
from remit.events.values import FINAL_STATES
from remit.telemetry.logs import configure_logs

EXAMPLE = Path(__file__).parent.parent / "examples" / "cashflow"
OBJECTIVE = "Which invoices are overdue? Have reminders put on my list."
USER, MISSION = "me", "overdue"
REMIT = (sys.executable, "-m", "remit.cli")


def chapter(title: str) -> None:
    terminal.say("\n", terminal.line(title, "bold magenta"))


def tell(text: str) -> None:
    terminal.say(terminal.line(text))


def echo(*words: str) -> None:
    terminal.say(terminal.line(f"$ {shlex.join(words)}", "dim"))


def configuration(invocation: Invocation) -> str:
    """The example's, with the user's own default model in place of the scripts if there is a real one."""
    text = (EXAMPLE / "remit.toml").read_text("utf-8-sig")
    models = invocation.settings(required=False).models
    if "default" not in models or models["default"].provider == "script":
        return text
    text = re.sub(r'(?m)^model = ".*-rehearsal"$', 'model = "default"', text)
    for name, model in models.items():
        keys = {key: value for key, value in msgspec.to_builtins(model).items() if value is not None}
        if model.provider != "script":
            text += f"\n[models.{as_json(name)}]\n" + "".join(f"{k} = {as_json(v)}\n" for k, v in keys.items())
    return text


def name_models() -> None:
    settings = load_settings(Path("remit.toml"))
    used = [settings.models[agent.model] for agent in settings.agents.values()]
    names = {"the rehearsal script" if m.provider == "script" else f"{m.model} at {m.url}" for m in used}
    tell(f"Model: {' and '.join(sorted(names))}.")
    if all(model.provider == "script" for model in used):
        tell("Its replies are fixed; all else is real. `bin/demo --config FILE` uses that file's [models.default].")


async def start(stack: AsyncExitStack, *arguments: str) -> Process:
    """A service, once it is ready."""
    echo("remit", *arguments)
    with tempfile.NamedTemporaryFile(dir=".", suffix=".log", delete=False) as output:
        process = await asyncio.create_subprocess_exec(*REMIT, *arguments, stdin=DEVNULL, stdout=output, stderr=output)
    stack.push_async_callback(stop, process)
    log = Path(output.name)
    while f"{arguments[0]} ready" not in (said := await asyncio.to_thread(log.read_text)):
        if process.returncode is not None:
            raise RemitError("demo", f"`remit {arguments[0]}` ended: {said[-500:]}")
        await asyncio.sleep(0.05)
    return process


async def stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.terminate()
    await process.wait()


async def remit(*arguments: str) -> int:
    echo("remit", *arguments)
    process = await asyncio.create_subprocess_exec(*REMIT, *arguments)
    try:
        return await process.wait()
    finally:
        await stop(process)


async def publish_until_second_call(client: NatsClient) -> bool:
    """Returns as the cashflow agent makes its second model call, or False if it comes to rest before."""
    display = PlainDisplay()
    live = await client.connection.subscribe(subjects.live(USER, MISSION, "*"))
    subject, body = subjects.mission("cashflow", USER), json.dumps({"id": MISSION, "objective": OBJECTIVE})
    tell(f"Publishing to {subject}: {body}")
    await client.connection.publish(subject, body.encode())
    async for message in live.messages:
        news = json.loads(message.data)
        if message.subject.endswith(".text"):
            display.progress.on_text(news)
        elif message.subject.endswith(".step"):
            display.on_step(news)
            if any(event["type"] == "model_requested" and event["step"] == 2 for event in news["events"]):
                return True
        elif news["state"] not in ("submitted", "working"):
            break
    return False


async def see_through(client: NatsClient) -> Mission:
    while True:
        await remit("follow", MISSION)
        mission = await client.get(id=MISSION)
        if mission["state"] in FINAL_STATES:
            return mission
        if is_interactive() or not (items := waiting.open_items(mission)):
            raise RemitError("demo", "the mission was left unfinished, and goes with the demo's temporary folder")
        chapter("There is no terminal to ask on, so this script approves in your place")
        for item in items:
            if (kind := waiting.kind_of(item)) == "proposal":
                await remit("approve", MISSION, item["id"])
            else:
                text = "not done" if kind == "outcome_unknown" else "Go ahead."
                await remit("answer", MISSION, text, "--question", item["id"])


async def story() -> int:
    chapter("Starting a broker, the API and two workers")
    name_models()
    async with AsyncExitStack() as stack:
        address = await stack.enter_async_context(EmbeddedServer(Home.from_environment()))
        connection = await connect(address, name="demo", forever=False)
        stack.push_async_callback(connection.close)
        client = NatsClient(connection, USER, "own")
        await start(stack, "serve", "--http", "127.0.0.1:0")
        await start(stack, "worker", "--agent", "todo")
        cashflow = await start(stack, "worker", "--agent", "cashflow")

        chapter("The mission")
        if await publish_until_second_call(client):
            cashflow.kill()
            chapter(f"Killed the cashflow worker (process {cashflow.pid}) during a model call; another takes over")
            await start(stack, "worker", "--agent", "cashflow")
        mission = await see_through(client)

        chapter("The audit trail")
        await remit("audit", "--mission", MISSION)
        chapter("The result")
        error, result = mission["error"], mission["result"]
        terminal.say(terminal.quoted(error["message"] if error else result["text"] if result else ""))
        chapter("The to-do list")
        await remit("records", "list", "todo")
        for record in (await client.record_list(module="todo", limit=1))["records"]:
            await remit("why", record["record"])
        terminal.say("\n", ("Trace id: ", "bold magenta"), terminal.line(mission["trace_id"]))
    return 0 if mission["state"] == "completed" else 1


@click.command("bin/demo")
@click.option("--config", type=click.Path(path_type=Path), help="Use this file's [models.default].")
def demo(config: Path | None) -> None:
    # The demo keeps away from any broker, key and missions of the user's own.
    for name in [*os.environ]:
        if name.startswith(("NATS_", "REMIT_")) and name != "REMIT_NATS_SERVER":
            del os.environ[name]
    os.environ["REMIT_NATS_PORT"] = "0"
    configure_logs(default_level="error")
    try:
        text = configuration(Invocation(config))
        with tempfile.TemporaryDirectory(prefix="remit-demo-") as folder, chdir(folder):
            shutil.copytree(EXAMPLE, "cashflow", ignore=shutil.ignore_patterns(".*"))
            os.chdir("cashflow")
            Path("remit.toml").write_text(text, "utf-8")
            sys.exit(stopping.run(story()))
    except RemitError as error:
        raise click.ClickException(error.message) from None
    except KeyboardInterrupt:
        tell("The demo has stopped, and its mission went with its temporary folder.")
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    demo(prog_name="bin/demo")
