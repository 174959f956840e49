"""The manual against the code: its commands parse, its links resolve, and its references are complete."""

import re
import shlex
from pathlib import Path

import click
import pytest

import remit
from remit.api.catalog import VERBS
from remit.broker import subjects
from remit.cli.main import remit as root_command
from remit.config.agents import AgentSettings
from remit.config.settings import ConfigFile
from remit.events.types import EVENT_TYPES

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^ *(?:[A-Z_]+=\S+ +)*|\$\(|&& )remit ([^\n]*)", re.MULTILINE)


def prose(page):
    return FENCED.sub("", page.read_text())


def command_lines(page):
    """Each command's words, and whether it is whole: one within a sentence may leave out what it requires."""
    blocks = [body for language, body in FENCED.findall(page.read_text()) if language in ("sh", "")]
    blocks += re.findall(r"^\$ (.*)", page.read_text(), re.MULTILINE)
    blocks += re.findall(r"(?:^    .*\n)+", prose(page), re.MULTILINE)
    for block in blocks:
        for line in COMMAND.findall(block.replace("\\\n", " ")):
            yield shlex.split(re.split(r"\)(?:\"|$)| [>|&]", line)[0], comments=True), True
    for line in re.findall(r"`remit ([^`]+)`", prose(page)):
        # These two are a placeholder and the first lines of stored files.
        if not re.match(r"COMMAND |\w+ 1$", line):
            yield [{"N": "1"}.get(word, word) for word in shlex.split(re.sub(r"[\[\]]", "", line))], False


def parse(command, words, whole):
    """With the real parser, but without converting values, which would look for the files that they name."""
    context = click.Context(command)
    try:
        values, rest, _ = command.make_parser(context).parse_args(list(words))
    except click.BadOptionUsage:
        if whole:
            raise
        return
    if isinstance(command, click.Group) and rest:
        if rest[0] not in command.commands:
            raise click.UsageError(f"no command {rest[0]}")
        parse(command.commands[rest[0]], rest[1:], whole)
    elif rest:
        raise click.UsageError(f"left over: {rest}")
    elif whole:
        for parameter in command.params:
            if parameter.required and not isinstance(values.get(parameter.name), str | tuple | list):
                raise click.UsageError(f"lacks {parameter.name}")


def test_every_command_line_parses():
    lines = [(page.name, *line) for page in PAGES for line in command_lines(page)]
    wrong = []
    for page, words, whole in lines:
        try:
            parse(root_command, words, whole)
        except click.UsageError as error:
            wrong.append(f"{page}: remit {shlex.join(words)}: {error.message}")
    assert len(lines) > 150
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("line", ["lss", "ls --stat done", "schedule ad", "show", "show a b", "show a --step"])
def test_a_wrong_command_line_is_noticed(line):
    with pytest.raises(click.UsageError):
        parse(root_command, line.split(), whole=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT)})" not in readme] == []


STREAMS = [
    f"OBJ_{name}" if name == subjects.BLOBS else name
    for name in vars(subjects).values()
    if isinstance(name, str) and re.fullmatch(r"REMIT_\w+", name)
] + ["REMIT_LOG_0"]
REFERENCES = {
    "commands": ("reference/commands.md", list(root_command.commands)),
    "verbs": ("reference/api.md", VERBS),
    "events": ("reference/format.md", [kind.__struct_config__.tag.partition("/")[0] for kind in EVENT_TYPES]),
    "streams": ("reference/format.md", STREAMS),
    "top-level keys": ("reference/configuration.md", ConfigFile.__struct_encode_fields__),
    "agent keys": ("reference/configuration.md", AgentSettings.__struct_encode_fields__),
    "public names": ("python.md", remit.__all__),
}


@pytest.mark.parametrize("kind", REFERENCES)
def test_the_reference_is_complete(kind):
    page, names = REFERENCES[kind]
    rows = "\n".join(line for line in prose(ROOT / "docs" / page).splitlines() if line.startswith("|"))
    assert names
    assert set(names) - set(re.findall(r"[ (]`\[?([\w-]+)", rows)) == set()
