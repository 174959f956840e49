import asyncio
import sys

import pytest

from remit import Check, Verdict, guardrail
from remit.base.errors import RemitError
from remit.config.loading import load_function_tools, load_settings
from remit.tools import guardrail as module
from remit.tools.guardrail import Guard, screen


def guard(function):
    return Guard(guardrail("before_tool")(function), {})


async def never(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _: True, "it returned neither None nor a valid Verdict"),
        (lambda _: sys.exit(), "it raised SystemExit"),
        (lambda _: Verdict.redact("[]"), "its redaction of the arguments is not a JSON object"),
        (never, "it gave no verdict within 0.5 seconds"),
    ],
)
async def test_a_guardrail_that_misbehaves_blocks(monkeypatch, function, reason):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.5)
    assert (await screen([guard(function)], Check(phase="before_tool", text="{}"))).blocked.endswith(reason)


async def test_each_sees_the_redactions_before_it_and_a_block_ends_the_round():
    functions = (
        lambda _: Verdict.redact('{"n": 2}'),
        lambda _: Verdict.ask("sure?"),
        lambda check: Verdict.block(f"n is {check.arguments['n']}"),
        lambda _: Verdict.warn("too late"),
    )
    screening = await screen(map(guard, functions), Check(phase="before_tool", text='{"n": 1}', arguments={"n": 1}))
    assert [(found.action, found.reason) for _, found in screening.verdicts] == [("redact", ""), ("block", "n is 2")]


def mistake(folder, setting):
    path = folder / "remit.toml"
    path.write_text(f'[models.default]\nprovider = "ollama"\nmodel = "m"\n[agents.a]\nguardrails{setting}')
    with pytest.raises(RemitError) as caught:
        load_function_tools(load_settings(path))
    return caught.value.message


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        (' = ["secret"]', "unknown guardrail; did you mean 'secrets'?"),
        (".input_size.max_char = 1", "unknown option; did you mean 'max_chars'?"),
        (".input_size.max_chars = 0", "max_chars: expected an integer >= 1"),
        ('.repeated_calls.phases = ["after_tool"]', "phases: choose one or more of before_tool"),
        ('.personal_data.region = "Britain"', "region is 'BRITAIN'; give a country's two letters"),
        (".personal_data.kinds = []", "kinds is empty"),
    ],
)
def test_a_wrong_setting_is_refused_at_the_start(tmp_path, setting, problem):
    assert problem in mistake(tmp_path, setting)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "phonenumbers", None)
    assert "it needs the extra remit[guardrails]" in mistake(tmp_path, '.personal_data.region = "NZ"')
