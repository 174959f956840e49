"""Each case runs in its own process, because log configuration is global."""

import json
import os
import pty
import subprocess
import sys
import textwrap

PRELUDE = """
import asyncio, logging, structlog
from remit.telemetry.logs import configure_logs
configure_logs()
log = structlog.get_logger()
secret = "SEC" + "RET"
"""


def run(code, stderr=subprocess.PIPE, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.run(command, stderr=stderr, text=True, env=os.environ | environment, check=False).stderr


def lines(code, **environment):
    output = run(code, **environment)
    assert "SECRET" not in output
    return [json.loads(line) for line in output.splitlines()]


def test_lines_are_json_with_the_bound_ids():
    (line,) = lines("""
        structlog.contextvars.bind_contextvars(mission="q4", trace_id="abc")
        log.debug("hidden")
        log.info("claimed", worker="a\\nb")
    """)
    assert line.pop("timestamp").endswith("Z")
    assert line == {"event": "claimed", "level": "info", "mission": "q4", "trace_id": "abc", "worker": "a\nb"}


def test_the_level_comes_from_the_environment():
    code = "log.debug('a'); log.info('b'); log.warning('c')"
    assert [line["event"] for line in lines(code, REMIT_LOG_LEVEL=" Debug ")] == ["a", "b", "c"]
    assert [line["event"] for line in lines(code, REMIT_LOG_LEVEL="WARN")] == ["c"]
    assert "did you mean 'debug'?" in run(code, REMIT_LOG_LEVEL="debgu")


def test_an_exception_is_its_type_and_places():
    caught, uncaught = lines("""
        def fail():
            try:
                {}[secret]
            except KeyError as error:
                raise ValueError(secret) from error
        try:
            fail()
        except ValueError as error:
            log.exception("failed", why=error)
        raise ExceptionGroup(secret, [OSError(secret)])
    """)
    assert (caught["error"], caught["why"], caught["causes"][0]["error"]) == ("ValueError", "ValueError", "KeyError")
    assert caught["stack"][-1].endswith("in fail")
    assert (uncaught["error"], uncaught["causes"][0]["error"]) == ("ExceptionGroup", "OSError")


def test_libraries_log_their_own_words_and_no_values():
    found = lines(
        """
        library = logging.getLogger("sdk")
        library.setLevel(logging.DEBUG)
        library.debug("request " + secret)
        library.warning("cannot parse %s", secret)
        async def fail():
            raise ValueError(secret)
        async def main():
            asyncio.get_running_loop().call_soon(int, secret)
            asyncio.create_task(fail())
            await asyncio.sleep(0.01)
        asyncio.run(main())
        """,
        REMIT_LOG_LEVEL="debug",
    )
    assert [(line["logger"], line["event"], line.get("error")) for line in found] == [
        ("sdk", "cannot parse %s", None),
        ("asyncio", "Exception in callback int", "ValueError"),
        ("asyncio", "Task exception was never retrieved", "ValueError"),
    ]


def test_a_terminal_gets_readable_lines_without_control_characters():
    ours, theirs = pty.openpty()
    code = """
        try:
            int(secret)
        except ValueError:
            log.exception("a\\x1b[2Jb", user="c\\x9bd\\u202e", names=["\\x07"])
    """
    run(code, stderr=theirs, NO_COLOR="1")
    os.close(theirs)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    first, place = shown.splitlines()
    assert first.isprintable() and r"a\x1b[2Jb" in first and "error=ValueError" in first
    assert place.endswith("in <module>") and "SECRET" not in shown


def test_a_message_that_was_put_together_is_logged_as_its_place():
    found = lines("""
        library = logging.getLogger("sdk")
        library.warning(f"cannot parse {secret}")
        library.error("no customer " + secret + ": %s", 1)
        logging.warning(secret + str(1))
    """)
    assert [line["level"] for line in found] == ["warning", "error", "warning"]
    assert len({line["place"] for line in found}) == 3
