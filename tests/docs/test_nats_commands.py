"""Every `nats` command of the README and the manual, with the real NATS CLI."""

import json
import os
import re
import shutil

import pytest
from support.otlp_receiver import OtlpReceiver
from support.shell import ROOT, Shell, blocks, free_port, nats_blocks
from support.team import eventually

API, FORMAT, FILES = "docs/reference/api.md", "docs/reference/format.md", "docs/guides/files.md"
LISTENERS, SYNADIA = "docs/guides/listeners.md", "docs/guides/synadia.md"
DEPLOYMENT, BY_HAND, OPERATOR = (f"docs/operations/{name}.md" for name in ("deployment", "by-hand", "operator-mode"))
CLERK = """
[agents.clerk]
model = "clerk"
[models.clerk]
provider = "script"
replies = [{ text = "The order is in order." }]
"""


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as shell:
        yield shell


@pytest.fixture
def newest(monkeypatch):
    """These pages have settings that 2.10 does not know."""
    if not (server := os.environ.get("REMIT_NATS_SERVER_NEWEST")):
        pytest.skip("REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
    monkeypatch.setenv("REMIT_NATS_SERVER", server)


def replies(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{") and line.endswith("}")]


def up(shell, more=""):
    """Starts the README's first agent. Gives the line that `remit up` prints for the NATS CLI."""
    for name, body in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL):
        offered = body.replace("[agents.cashflow]\n", "[agents.cashflow]\nsynadia = true\n")
        (shell.folder / name).write_text(offered + more * name.endswith(".toml"))
    shell.run("remit up --http 127.0.0.1:0 &\n")
    return re.search(r"export NATS_CONTEXT=.*\n", shell.background)[0]


def test_no_other_page_has_a_nats_command():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    found = {page.relative_to(ROOT).as_posix() for page in pages if nats_blocks(page)}
    assert found == {"README.md", API, FORMAT, FILES, LISTENERS, SYNADIA, DEPLOYMENT, BY_HAND, OPERATOR}


async def test_the_readme_publishes_a_mission_whose_trace_is_as_shown(shell):
    with OtlpReceiver() as receiver:
        collector = receiver.environment()["OTEL_EXPORTER_OTLP_ENDPOINT"]
        changes = {"http://127.0.0.1:4318": collector, "remit up &": "remit up --http 127.0.0.1:0 &"}
        output = shell.run(*nats_blocks("README.md"), changes=changes | {'"wait": 4}\'': '"wait": 40}\' --timeout 45s'})
        (mission,) = replies(output)
        assert mission["state"] == "completed"
        assert f"export NATS_CONTEXT={shell.folder}/.remit/nats-context.json" in shell.background
        shown = re.search(r"```text\n(invoke_agent.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
        await eventually(lambda: len(receiver.spans) == len(shown))
    names = [re.sub(r"script-\w+", "script-…", span.name) for span in receiver.spans]
    assert sorted(names) == sorted(map(str.strip, shown))
    assert {(span.trace, span.attributes["remit.mission.id"]) for span in receiver.spans} == {
        (mission["trace_id"], "hello")
    }


@pytest.mark.every_server
async def test_the_api_and_micro_with_the_context_that_up_prints(shell):
    context = up(shell)
    first, publishing, micro = nats_blocks(API)
    patient = {'"wait": 4}\'': '"wait": 40}\' --timeout 45s'}
    submitted, waiting, approved = replies(shell.run(context, *nats_blocks(FORMAT), first, changes=patient))
    assert (submitted["id"], waiting["state"], approved["proposals"][0]["state"]) == (
        "q4",
        "input_required",
        "approved",
    )
    await eventually(lambda: '{"id":"q4","state":"completed"}' in shell.background)
    assert '{"commit":{"v":1,"user":"me","mission":"q4"' in shell.background

    (published,) = replies(shell.run(context, publishing))
    assert published["objective"] == "Who has not paid {{Count}} times?"
    listing = "nats request --raw remit.api.me.list '{}'\n"
    await eventually(lambda: len(replies(shell.run(context, listing))[0]["missions"]) == 3)

    output = shell.run(context, micro)
    assert all(part in output for part in ("Missions for teams of AI agents", "remit.api.*.submit", "rtt="))
    assert "invalid" not in output.lower() and re.search(r"approve +│ +1 ", output)

    # What the manual says of its habits.
    habits = 'nats request --raw remit.api.me.submit \'{"agent": "cashflow", "objective": "No. {{Count}}"}\'\n'
    habits += "nats request --raw remit.api.me.nothing ''\nnats request --raw --timeout 200ms remit.api.me.get "
    expanded, refused = replies(shell.run(context, habits, """'{"id": "none", "wait": 5}'\n"""))
    assert (expanded["objective"], refused["error"]["code"]) == ("No. 1", "not_found")


async def test_the_guides_to_files_listeners_and_prompts(shell):
    context = up(shell, CLERK + re.search(r"```toml\n(.*?)```", (ROOT / LISTENERS).read_text(), re.DOTALL)[1])
    (shell.folder / "march.pdf").write_bytes(os.urandom(1_200_000))
    *_, whole, mission = replies(shell.run(context, *nats_blocks(FILES)))
    assert (whole["size"], whole["next"], mission["agent"], mission["error"]) == (1_200_000, None, "clerk", None)

    listening, removing = nats_blocks(LISTENERS)
    assert "Unprocessed Messages: 0" in shell.run(context, listening)
    await eventually(lambda: re.search(r'"listener":"orders".*"text":"The order is in order."', shell.background))
    shell.run(context, removing)
    await eventually(lambda: "a listener's stream was deleted" in shell.background)

    approving = """(until id=$(remit inbox --json | grep -o '"mission": *"[^"]*"'); do :; done
        remit approve $(echo $id | cut -d '"' -f 4)) >/dev/null 2>&1 & :\n"""
    output = shell.run(context, approving, *nats_blocks(SYNADIA), "nats micro info agents\nnats micro stats agents\n")
    assert (
        "".join(each["data"] for each in replies(output) if each["type"] == "response")
        == "I sent a reminder for INV-17."
    )
    assert "agents.prompt.remit.me.cashflow" in output and "invalid" not in output.lower()


@pytest.mark.usefixtures("newest")
def test_the_logins_of_the_tls_deployment(tmp_path):
    deploy = shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    port = free_port()
    for file in (deploy / "prepare", deploy / "nats/common.conf"):
        file.write_text(file.read_text().replace("4222", port))
    with Shell(deploy) as shell:
        shell.run(
            "./prepare\ncd secrets/nats\nset -a\n. ./node.env\nNODE_STORE='\"store\"' NODE_HOST='\"127.0.0.1\"'\n",
            "nats-server --config single.conf --pid ../../pid &\ncd ../../team\n. ../secrets/remit.env\n",
            "NATS_CONTEXT=../secrets/login/service.json NATS_CA=../secrets/ca.pem remit up --http 127.0.0.1:0 &\n",
        )
        (publishing,) = nats_blocks(DEPLOYMENT)
        (mission,) = replies(shell.run(publishing))
        assert mission["result"]["text"].startswith("The deployment works")
        login, another = (
            publishing.splitlines(keepends=True)[0],
            "nats pub remit.agent.assistant.mission.ann Go || true\n",
        )
        assert "permissions violation" in shell.run(login, another).lower()

        # A user who is added by the recipe can set up a device, which honours NATS_CA and keeps it.
        assert "Sent 0 and received 0" in shell.run(
            "printf '[users.ann]\\n' >> team/remit.toml\n",
            next(block for block in blocks(DEPLOYMENT) if "users apply" in block),
            "kill -HUP $(cat pid)\nexport REMIT_HOME=device\n",
            "NATS_CA=secrets/ca.pem remit device init --server secrets/accounts/users/ann.json\nremit sync\n",
        )


@pytest.mark.usefixtures("newest")
@pytest.mark.parametrize("page", [BY_HAND, OPERATOR])
def test_a_recipe_as_it_stands(page, tmp_path):
    with Shell(tmp_path) as shell:
        output = shell.run(*blocks(page), changes={port: free_port() for port in ("4333", "8420", "8421")})
        if page == OPERATOR:
            assert [(each["user"], each["state"]) for each in replies(output)] == [("ann", "completed")]
            url = re.search(r"nats://[0-9.:]+", shell.background)[0]
            assert "--user" in shell.run(f"! NATS_URL={url} NATS_CREDS=ann.creds remit ls --user bob\n")
    assert output.count("Remit works.") == 2
    assert page == OPERATOR or ("ready\nready\n" in output and "/#code=" in output)
