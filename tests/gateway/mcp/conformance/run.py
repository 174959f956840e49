"""Runs conformance commands against a real `remit up`. Arguments: node, then the folder that holds the suites."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import aiohttp
from aiohttp import web

HERE = Path(__file__).parent
RUNS = (
    ("old", "2025", "--suite", "all"),
    ("new", "2025", "--requirements", "2025-11-25"),
    ("new", "2026", "--requirements", "2026-07-28"),
)
HOP_BY_HOP = ("connection", "content-length", "transfer-encoding")


def passed_on(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]


async def start_proxy(http, url, token):
    """The suite cannot send a token, so this adds one."""

    async def forward(request):
        headers = [*passed_on(request.headers), ("Authorization", f"Bearer {token}")]
        async with http.request(request.method, f"{url}/mcp", headers=headers, data=await request.read()) as answer:
            response = web.StreamResponse(status=answer.status, headers=passed_on(answer.headers))
            try:
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            except ConnectionError:
                pass
            return response

    application = web.Application()
    application.router.add_route("*", "/mcp", forward)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner


async def main(node, suites, folder):
    for name in ("fixtures.py", "upstream.py", "remit.toml"):
        shutil.copy(HERE / name, folder)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NATS_")}
    options = {"cwd": folder, "env": environment | {"REMIT_HOME": f"{folder}/home", "PYTHON": sys.executable}}
    remit, log = (sys.executable, "-m", "remit.cli"), Path(folder, "log")
    with log.open("w") as output:
        up = await asyncio.create_subprocess_exec(*remit, "up", "--http", "127.0.0.1:0", stderr=output, **options)
    try:
        while "Remit is up" not in log.read_text():
            assert up.returncode is None, log.read_text()
            await asyncio.sleep(0.1)
        url = re.search(r"http://127.0.0.1:\d+", log.read_text())[0]
        token, _ = await (
            await asyncio.create_subprocess_exec(*remit, "token", "me", stdout=-1, **options)
        ).communicate()
        async with aiohttp.ClientSession(
            skip_auto_headers=("Accept", "Content-Type"), connector=aiohttp.TCPConnector(limit=0)
        ) as http:
            proxy, codes = await start_proxy(http, url, token.decode().strip()), []
            for suite, year, *scope in RUNS:
                command = [node, f"{suites}/node_modules/{suite}/dist/index.js", "server", *scope]
                command += ["--url", f"http://127.0.0.1:{proxy.addresses[0][1]}/mcp"]
                command += ["--expected-failures", HERE / f"expected-failures-{year}.yml"]
                command += ["--output-dir", f"{suites}/results/{suite}-{year}"]
                codes.append(await (await asyncio.create_subprocess_exec(*command, cwd=folder)).wait())
            await proxy.cleanup()
        return max(codes)
    finally:
        if up.returncode is None:
            up.terminate()
        await up.wait()
        print(log.read_text(), file=sys.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(*sys.argv[1:], folder)))
