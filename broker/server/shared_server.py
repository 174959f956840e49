"""The files for a nats-server that several people share."""

from collections.abc import Collection
from urllib.parse import urlsplit

from ..connection.server_fitness import ENCRYPTS_SINCE
from ..home import Home, new_secret
from .agent_accounts import agent_account, exports_setting
from .logins import SERVICE, jetstream_setting, keep_login, keep_users, read_context, users_setting

CONFIG = "nats-server.conf"
ACCOUNTS = "accounts.conf"
SERVICE_CONTEXT = "service.json"

_USUAL_PORT = 4222


def write_server_files(
    folder: Home,
    users: Collection[str],
    url: str | None,
    version: tuple[int, ...] | None,
    *,
    for_agent_clients: bool = False,
) -> None:
    """Writes the server's configuration, its accounts, and a context for each login.

    CONFIG is written once and is then the operator's. Without `url`, the contexts keep theirs.
    """
    url = url or str(read_context(folder, SERVICE_CONTEXT).get("url") or f"nats://127.0.0.1:{_USUAL_PORT}")
    logins = [keep_login(folder, SERVICE_CONTEXT, SERVICE, url), *keep_users(folder, users, url)]
    prompting = users if for_agent_clients else ()
    own = users_setting(logins, "    ") + exports_setting(prompting, "    ")
    others = "".join(agent_account(folder, user, url) for user in prompting)
    accounts = f"accounts {{\n  REMIT {{\n    jetstream: enabled\n{own}  }}\n{others}}}\n"
    folder.write(ACCOUNTS, f"# Written anew by `remit users nats`.\n{accounts}")
    folder.keep(CONFIG, lambda: _configuration(folder, url, version))


def _configuration(folder: Home, url: str, version: tuple[int, ...] | None) -> str:
    key, note = new_secret(), "The store cannot be read without this key. Never change it."
    if version and version < ENCRYPTS_SINCE:
        key, note = None, "The store is not encrypted, because nats-server 2.10 can lose messages from one that is."
    return (
        "# Yours to edit: Remit never writes this file again.\n"
        "# Turn TLS on before you listen beyond loopback, or passwords and missions cross the network in the clear.\n"
        f'listen: "127.0.0.1:{urlsplit(url.partition(",")[0]).port or _USUAL_PORT}"\n'
        '# tls { cert_file: "/path/to/cert.pem", key_file: "/path/to/key.pem" }\n\n'
        f"# {note}\n"
        f"{jetstream_setting(str(folder.path / 'store'), key, version)}\n"
        f'include "{ACCOUNTS}"'
    )
