"""Whole missions: a real broker, workers and `serve`, and a model whose replies the test writes."""

import asyncio
import base64
import contextlib
import inspect
import itertools
import json
import os
import re
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import nats
from support import declared
from support.model_server import ModelServer, say

from remit.actors.composition import build_worker
from remit.actors.runtime import open_runtime
from remit.broker.connection.address import ServerAddress
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.gateway.serve import serving

KEY = "a deployment key for tests, and only for tests"
FINAL = ("completed", "failed", "canceled", "rejected")

TOOLS_HEADER = """
import asyncio, json, os, time
from pathlib import Path
from remit import File, ToolContext, tool

HERE = Path(__file__).parent

def record(*entry):
    with open(HERE / "ledger", "a") as ledger:
        ledger.write(json.dumps(entry) + "\\n")

def block_until(gate):
    while not (HERE / gate).exists():
        time.sleep(0.01)
"""


async def eventually(check, seconds=30):
    """The first true value of `check`, which may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = check()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(check).strip()}"
        await asyncio.sleep(0.02)


class Process:
    def __init__(self, process, log):
        self.process, self.log = process, log

    @property
    def output(self):
        return self.log.read_text()

    @property
    def url(self):
        """Of a `serve`."""
        return re.search(r"http://127.0.0.1:\d+", self.output)[0]

    async def kill(self):
        return await self._end(signal.SIGKILL)

    async def stop(self):
        return await self._end(signal.SIGTERM)

    def signal(self, number):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    async def _end(self, number):
        self.signal(number)
        return await self.process.wait()


class Team:
    """Use the `team` fixture. An agent's instructions are its name, which is how the model tells agents apart."""

    def __init__(self, server, folder, show_logs=True, forks=None):
        self.forks = forks
        """Starts `serve` and short commands quickly. Set it to None to test what a new interpreter loads."""
        self.server, self.folder, self.show_logs = server, Path(folder), show_logs
        self.config = self.folder / "remit.toml"
        self.scripts = {}
        """By agent: a list with a reply for each step, or a function of the request. A reply may be a function too."""
        self.model = ModelServer(self._respond)
        self.processes = []
        self._numbers = itertools.count()
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        await self._stack.enter_async_context(self.model)
        self.nats = await nats.connect(self.server.url, max_reconnect_attempts=-1, reconnect_time_wait=0.1)
        self._stack.push_async_callback(self.nats.close)
        return self

    async def __aexit__(self, *_):
        self.open_gate("end")
        for process in self.processes:
            await process.kill()
            if self.show_logs:
                print(f"--- {process.log.name}\n{process.output[-4000:]}")
        await self._stack.aclose()

    def configure(self, agents, tools="", extra="", model="", lease=1, stop=0.2, name="remit.toml", outage=0):
        """`agents` maps each name to the rest of its table. Tools can call `record` and `block_until`."""
        if tools or not (self.folder / "tools.py").exists():
            (self.folder / "tools.py").write_text(TOOLS_HEADER + textwrap.dedent(tools))
        tables = "".join(f'[agents.{agent}]\ninstructions = "{agent}"\n{rest}\n' for agent, rest in agents.items())
        (self.folder / name).write_text(
            f'tools = ["tools.py"]\n[worker]\nlease_seconds = {lease}\nstop_seconds = {stop}\n'
            f'[models.default]\nprovider = "openai"\nbase_url = "{self.model.base_url}"\nmodel = "stub"\n'
            f"max_output_tokens = 100\nretries = 0\noutage_seconds = {outage}\n"
            f"{model}\n{tables}{textwrap.dedent(extra)}"
        )
        return self.folder / name

    # Starting things

    async def worker(self, *agents, config=None, env=None):
        flags = [flag for agent in agents for flag in ("--agent", agent)]
        return await self._start("worker", "--config", config or self.config, *flags, env=env)

    async def serve(self, env=None):
        return await self._start("serve", "--config", self.config, "--http", "127.0.0.1:0", env=env)

    async def here(self, *, worker=True, serve=True, agents=()):
        """A runtime inside the test's own process: quicker to start, for tests that kill nothing."""
        settings, home = load_settings(self.config), Home(self.folder / "home")
        home.write("deployment.key", KEY)
        enter = self._stack.enter_async_context
        runtime = await enter(open_runtime(ServerAddress.from_url(self.server.url), home, settings, name="test"))
        self._runtime = runtime
        if worker:
            await enter(build_worker(runtime, settings, agents))
        if serve:
            self.url = (await enter(serving(runtime, home, ("127.0.0.1", 0), settings))).url
        return runtime

    def worker_here(self):
        """For `async with`: a worker on the last runtime of `here`, with the configuration as it is now."""
        return build_worker(self._runtime, load_settings(self.config))

    async def pair(self):
        """Two workers with connections of their own, one of them beside `serve`."""
        return await self.here(), await self.here(serve=False)

    async def token(self, user="me"):
        """A bearer token for the HTTP side."""
        code, output, errors = await self.remit("token", user)
        assert code == 0, errors
        return output.strip()

    def environment(self, home="home"):
        return os.environ | {"NATS_URL": self.server.url, "REMIT_KEY": KEY, "REMIT_HOME": str(self.folder / home)}

    async def remit(self, *arguments, env=None):
        """Runs a command to its end: (exit code, output, errors)."""
        if self.forks and self.forks.fits(env := env or self.environment()):
            with tempfile.TemporaryFile("a+b") as output, tempfile.TemporaryFile("a+b") as errors:
                code = await (await self._fork(arguments, env, output, errors)).wait()
                output.seek(0)
                errors.seek(0)
                return code, output.read().decode(), errors.read().decode()
        pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": -1, "stderr": -1}
        process = await self._spawn(arguments, env or self.environment(), **pipes)
        output, errors = await process.communicate()
        return process.returncode, output.decode(), errors.decode()

    async def _start(self, *arguments, env):
        name = f"{arguments[0]}-{next(self._numbers)}"
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            env = self.environment(name) | (env or {})
            # Workers are new interpreters: they must agree although each has its own hash seed.
            if arguments[0] == "serve" and self.forks and self.forks.fits(env):
                started = await self._fork(arguments, env, output, output)
            else:
                started = await self._spawn(arguments, env, stdout=output, stderr=output)
        self.processes.append(process := Process(started, log))
        await eventually(lambda: f"{arguments[0]} ready" in process.output or started.returncode is not None, 60)
        assert started.returncode is None, process.output
        return process

    async def _fork(self, arguments, env, stdout, stderr):
        return await self.forks.start(list(map(str, arguments)), self.folder, env, stdout, stderr)

    async def _spawn(self, arguments, env, **streams):
        command = [sys.executable, "-m", "remit.cli", *map(str, arguments)]
        return await asyncio.create_subprocess_exec(*command, cwd=self.folder, env=env, **streams)

    # Being a user

    async def publish(self, agent, body, user="me", headers=None):
        data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        await self.nats.publish(f"remit.agent.{agent}.mission.{user}", data, headers=headers)
        await self.nats.flush()

    async def request(self, verb, user="me", **body):
        reply = await self.nats.request(f"remit.api.{user}.{verb}", json.dumps(body).encode(), timeout=30)
        declared.check_response(verb, response := json.loads(reply.data))
        return response

    async def document(self, verb, user="me", **body):
        """A reply that comes in chunks, and fits one."""
        return base64.b64decode((await self.request(verb, user, **body))["data"])

    async def is_served(self):
        with contextlib.suppress(nats.errors.Error):
            return await self.nats.request("remit.api.me.agents", b"", timeout=1)

    async def submit(self, agent, objective="Go.", id="m", **more):
        return await self.request("submit", agent=agent, objective=objective, id=id, **more)

    async def until(self, check, id="m", user="me", seconds=30):
        """The mission, once `check` holds for it."""
        deadline = time.monotonic() + seconds
        while True:
            mission = await self.request("get", user, id=id)
            if "id" in mission and check(mission):
                return mission
            assert time.monotonic() < deadline, mission
            await asyncio.sleep(0.03)

    async def ended(self, id="m", user="me", seconds=30):
        return await self.until(lambda mission: mission["state"] in FINAL, id, user, seconds)

    async def completed(self, id="m", user="me", seconds=30):
        mission = await self.ended(id, user, seconds)
        assert mission["state"] == "completed", mission
        return mission

    async def waiting(self, id="m", user="me"):
        mission = await self.until(lambda mission: mission["state"] in (*FINAL, "input_required"), id, user)
        assert mission["state"] == "input_required", mission
        return mission

    async def events(self, type=None, id="m", user="me"):
        found, page = [], {}
        while True:
            reply = await self.request("log", user, id=id, **page)
            found += [event for event in reply["events"] if type in (None, event["type"])]
            if not reply["next"]:
                return found
            page = {"after": reply["next"]}

    async def follow(self, kind, id="m", user="me"):
        """A list that fills with the mission's live messages of one kind."""
        messages = []

        async def collect(message):
            messages.append(json.loads(message.data))

        await self.nats.subscribe(f"remit.live.{user}.{id}.{kind}", cb=collect)
        await self.nats.flush()
        return messages

    # What the outside world saw

    @property
    def ledger(self):
        file = self.folder / "ledger"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def open_gate(self, gate):
        (self.folder / gate).touch()

    def requests(self, agent):
        return [request for request in self.model.requests if _agent_of(request) == agent]

    def results(self, agent):
        """The tool results in the agent's latest request."""
        return [message["content"] for message in self.requests(agent)[-1]["messages"] if message["role"] == "tool"]

    def _respond(self, request):
        script = self.scripts.get(_agent_of(request), [say("Done.")])
        step = sum(message["role"] == "assistant" for message in request["messages"])
        reply = script if callable(script) else script[step]
        return reply(request) if callable(reply) else reply


def _agent_of(request):
    return request["messages"][0]["content"].split()[0]
