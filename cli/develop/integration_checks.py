"""What `remit check` finds out about listeners, notifications, sign-in and ranking. It sends and changes nothing."""

from collections.abc import Awaitable, Iterator
from contextlib import closing
from pathlib import Path

from ...base.errors import RemitError
from ...broker.connection.address import find_server
from ...broker.connection.connect import connect
from ...broker.home import Home
from ...broker.jetstream.streams import Streams
from ...config.listeners import ListenerSettings
from ...config.oidc import OidcSettings
from ...config.settings import Settings
from ...tools.research.local_models.client import ModelRequest, ask, model_source
from ...tools.research.settings import EmbeddingSettings


def integration_checks(settings: Settings) -> Iterator[tuple[str, Awaitable[str]]]:
    """Each check's name, and what gives its detail or raises."""
    for name, listener in settings.listeners.items():
        yield f"listener {name}", _listener(name, listener)
    for name in settings.notifications:
        yield f"notifications {name}", _notifications(name, settings)
    if settings.oidc:
        yield "company sign-in", _provider(settings.oidc)
    if settings.research or any(agent.memory for agent in settings.agents.values()):
        yield (
            "meaning",
            _meaning(settings.research.embeddings if settings.research else EmbeddingSettings(), settings.folder),
        )


async def _meaning(embeddings: EmbeddingSettings, folder: Path) -> str:
    if not embeddings.covered:
        advice = 'to find other wordings and languages, set provider = "local" under [research.embeddings]'
        return f"off, so research and memory match by words alone; {advice}"
    if embeddings.folder.strip():
        source = model_source("", embeddings.folder, folder)
        await ask(ModelRequest("vectors", source, ()))
    where = (
        "in all languages" if "*" in embeddings.covered else f"in {', '.join(embeddings.covered)}, and off in others"
    )
    download = "; a worker downloads its models, 280 MB, at their first use" * embeddings.is_usual
    return f"on {where}{download}"


async def _listener(name: str, listener: ListenerSettings) -> str:
    from ...actors.listeners.listening import source_of

    if (address := find_server(Home.from_environment())) is None or address.remit_user:
        return "its stream can be looked up only with the service's login to a broker that is up"
    connection = await connect(address, name="remit check", forever=False)
    try:
        await connection.open_fast_requests()
        source = await source_of(Streams(connection), name, listener)
    finally:
        await connection.close()
    if source.config is None:
        return f"no stream of yours stores {source.subject}, so `serve` keeps it in {source.stream}"
    return f"it reads {source.subject or 'all'} from the stream {source.stream}"


async def _notifications(name: str, settings: Settings) -> str:
    from ...gateway.notifications.services import Service

    with closing(Service(name, settings.notifications[name])) as service:
        without = [id for id, user in settings.users.items() if not service.reaches(user.email.strip())]
        lacking = f"; without an `email` that can be written to: {', '.join(without[:20])}" if without else ""
        return (
            f"{service.kind}, {'to each person' if service.is_personal else 'to one place'}; nothing was sent{lacking}"
        )


async def _provider(oidc: OidcSettings) -> str:
    from ...gateway.oidc.provider import OpenIdProvider

    metadata = await (provider := OpenIdProvider(oidc)).describe()
    if "S256" not in metadata.get("code_challenge_methods_supported", ["S256"]):
        raise RemitError("config", f"{provider.issuer} does not offer PKCE with S256")
    return f"{provider.issuer} answers; nobody was signed in"
