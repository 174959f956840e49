"""`remit init`: choose a model, and write the first files."""

import http.client
import os
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec

from ...base.errors import RemitError, suggestion
from ...llm.settings import PRESETS, ModelSettings
from ..invocation import DEFAULT_CONFIG, Invocation, config_option, pass_invocation
from ..terminal.sanitize import one_line
from . import templates

SCRIPT = "script"
_PROBE_SECONDS = 2
_OLLAMA_PORT = 11434


@click.command()
@click.option(
    "--provider", metavar="NAME", help="ollama, openai, anthropic, gemini, openrouter, groq, together, script."
)
@click.option("--model", metavar="NAME", help="The provider's name for the model.")
@click.option("--base-url", metavar="URL", help="The server, where it is not the provider's usual one.")
@config_option
@pass_invocation
def init(invocation: Invocation, provider: str | None, model: str | None, base_url: str | None) -> None:
    """Write a small working remit.toml and tools.py.

    On a terminal it asks which model to use. Otherwise it takes --provider, or else a rehearsal script.
    It never overwrites a file, and adds .env to .gitignore.
    """
    config = invocation.config or DEFAULT_CONFIG
    tools = config.parent / "tools.py"
    for path in (config, tools):
        if os.path.lexists(path):
            raise RemitError("exists", f"{path} exists, so nothing was written; move it, or use an empty folder")
    if provider is None and (model or base_url):
        raise click.UsageError("--model and --base-url need --provider")
    attended = sys.stdin.isatty() and sys.stdout.isatty()
    asking = provider is None and attended
    provider = _ask_provider() if asking else _checked_provider(provider or SCRIPT)
    if provider == SCRIPT:
        if model or base_url:
            raise click.UsageError("the rehearsal script takes no --model or --base-url")
        # Without a terminal there is nobody to approve, and the first run must still come to its end.
        table = templates.rehearsal(with_approval=attended)
        notes = [f"The model is a rehearsal script, not a real one. {config} says how to change it."]
    else:
        settings = _model_settings(provider, model, base_url, asking=asking)
        table = templates.model_table(
            provider=provider, model=settings.model, base_url=settings.base_url, api_key_env=settings.key_variable
        )
        notes = [f"The model is {settings.model} at {settings.url}."]
        if settings.key_variable and not os.environ.get(settings.key_variable):
            notes.append(f"Put your API key in the environment variable {settings.key_variable}.")
            notes.append(f"A line {settings.key_variable}=... in {config.parent / '.env'} does that too.")
    _write(tools, templates.TOOLS)
    _write(config, templates.configuration(table))
    _ignore_env_file(config.parent / ".gitignore")
    click.echo(f"{click.style('Wrote', fg='green', bold=True)} {one_line(f'{config} and {tools}')}.")
    for note in notes:
        click.echo(one_line(note))
    objective = (
        "What is in my notes?" if provider == SCRIPT and not attended else "Note that the rent is due on Friday."
    )
    click.echo(f"\nNext:\n  {click.style(invocation.command('run', templates.AGENT, objective), bold=True)}")


class _Installed(msgspec.Struct):
    name: str


class _Tags(msgspec.Struct):
    models: list[_Installed] | None


def _checked_provider(name: str) -> str:
    valid = [*PRESETS, SCRIPT]
    if (provider := name.strip().lower()) not in valid:
        raise click.UsageError(f"there is no provider {name!r}; {suggestion(name, valid)}")
    return provider


def _ask_provider() -> str:
    offers: dict[str, str] = {}
    if _ollama_models(url := _ollama_url()):
        offers["ollama"] = f"Ollama, running at {url}"
    for name, preset in PRESETS.items():
        if key := preset.api_key_env:
            offers[name] = f"{preset.title} (hosted; {key} is {'set' if os.environ.get(key) else 'not set'})"
    offers[SCRIPT] = "A rehearsal script: fixed replies, not a real model"
    return _choose("Which model should your first agent use?", offers, "ollama" if "ollama" in offers else SCRIPT)


def _choose(question: str, offers: dict[str, str], default: str) -> str:
    click.secho(question, bold=True)
    by_number = {str(number): name for number, name in enumerate(offers, 1)}
    for number, name in by_number.items():
        click.echo(f"  {click.style(number, fg='cyan')}  {one_line(offers[name])}")
    choices = click.Choice([*by_number, *offers], case_sensitive=False)
    picked = click.prompt("Choose", str([*offers].index(default) + 1), type=choices, show_choices=False)
    return by_number.get(picked, picked)


def _model_settings(provider: str, model: str | None, base_url: str | None, *, asking: bool) -> ModelSettings:
    if provider == "ollama":
        base_url = base_url or _ollama_url()
        if not model:
            if not (installed := _ollama_models(base_url)):
                raise RemitError("config", f"found no Ollama with a model at {base_url}; start it, or give --model")
            offers = {name: name for name in installed}
            model = (
                _choose("Which of its models? It must support tools.", offers, installed[0]) if asking else installed[0]
            )
    elif asking:
        model = click.prompt("Model", PRESETS[provider].model)
    given = {"provider": provider, "model": (model or PRESETS[provider].model).strip(), "base_url": base_url}
    try:
        return msgspec.convert(given, ModelSettings)
    except msgspec.ValidationError as error:
        raise click.UsageError(str(error)) from None


def _ollama_url() -> str:
    """Return the URL that OLLAMA_HOST points to. As for Ollama itself, a host without a scheme has Ollama's port."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/")
    if not host or "://" in host:
        return host or PRESETS["ollama"].base_url
    name, colon, port = host.rpartition(":")
    if not (colon and port.isdecimal()):
        name, port = host, _OLLAMA_PORT
    return f"http://{name or '127.0.0.1'}:{port}"


def _ollama_models(url: str) -> list[str]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            return []
        with direct.open(f"{url.strip().rstrip('/')}/api/tags", timeout=_PROBE_SECONDS) as response:
            tags = msgspec.json.decode(response.read(2**20), type=_Tags)
    except (OSError, ValueError, http.client.HTTPException, msgspec.MsgspecError):
        return []
    return [each.name for each in tags.models or () if each.name.isprintable() and "embed" not in each.name]


def _ignore_env_file(path: Path) -> None:
    """Keep the keys in `.env` out of git, also where the folder becomes a repository only later."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            if not {b".env", b"/.env", b".env*", b"*.env"} & {*map(bytes.rstrip, (held := file.read()).splitlines())}:
                file.write(b"\n" * (held[-1:] not in (b"", b"\n")) + b".env\n")
    except OSError as error:
        click.echo(one_line(f"Add .env to {path} yourself; it cannot be written: {error.strerror}."), err=True)


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise RemitError("config", f"cannot write {path}: {error.strerror}") from None
