"""The `[webhook]` table."""

import base64
import os
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from ..base.errors import RemitError
from ..base.validation import MismatchError

_SECRET_BYTES = range(24, 65)


class WebhookSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[webhook]` table: where notifications are posted, and the secret that signs them."""

    url: str
    secret_env: str = "REMIT_WEBHOOK_SECRET"  # noqa: S105
    content: bool = False
    """Whether a call's arguments and a question's text are sent too."""

    def secret(self) -> bytes:
        """Read the signing secret from the environment. Only the processes that send need it. Raises RemitError."""
        name = self.secret_env.strip()
        text = os.environ.get(name, "").removeprefix("\ufeff").strip()
        with suppress(ValueError):
            secret = base64.b64decode("".join(text.removeprefix("whsec_").split()).rstrip("=") + "==")
            if len(secret) in _SECRET_BYTES:
                return secret
        raise RemitError(
            "config",
            f"the webhook's secret, {name}, is {'not 24 to 64 bytes in base64' if text else 'not set'}; "
            "`echo whsec_$(openssl rand -base64 32)` makes one",
        )


def check_webhook(webhook: WebhookSettings | None) -> None:
    if webhook is None:
        return
    # Neither value is repeated, since either may hold a secret.
    if not webhook.secret_env.strip().isidentifier() or webhook.secret_env.strip().startswith("whsec_"):
        raise MismatchError(("webhook", "secret_env"), "expected the name of an environment variable")
    with suppress(ValueError):
        parts = urlsplit(webhook.url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise MismatchError(("webhook", "url"), "expected a URL like https://HOST/PATH")
