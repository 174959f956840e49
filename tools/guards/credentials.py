"""Redacts API keys, tokens and passwords.

Only the patterns of detect-secrets are used. Its scanner can send a find to the vendor to verify it, and several
patterns take quadratic time in Python's engine, so RE2 runs them.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from ..guardrail import Check, Verdict, guardrail
from .redaction import Finding, redact

_DETECTORS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "basic_auth": "BasicAuthDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
    "twilio": "TwilioKeyDetector",
}
_SECRET_IS_A_GROUP = ("aws", "basic_auth")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")

_NAMED = r"(?i)(?:pass(?:word|wd|phrase)|secret|(?:api|access|secret|private)[_-]?key|(?:access|auth|api)[_-]?token)"
_OWN_PATTERNS = (
    # detect-secrets finds only the first line of a private key.
    r'(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[^"]*?(?:-----END [A-Z0-9 ]+-----|"|$))',
    # Model providers' keys, newer GitHub and npm tokens, and NATS seeds.
    r"\b((?:sk-(?:ant|or|proj)-|gsk_|AIza|hf_|github_pat_|npm_)[\w-]{30,}|S[UAO][A-Z2-7]{56}\b)",
    r"(?i)\bauthorization[\"']?\s*[:=]\s*[\"']?(?:bearer|basic|token) +([\w.~+/=-]{8,})",
    _NAMED + r"""["']?[ \t]*[:=][ \t]*(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'{\[][^\s"',]{5,}))""",
)


@guardrail("before_model", "after_model", "before_tool", "after_tool")
def secrets(check: Check) -> Verdict | None:
    return redact(check.text, _find)


@cache
def prepare_secrets() -> list[tuple[Any, bool]]:
    """Each pattern, and whether the secret is its group rather than all of the match."""
    import re2

    patterns = [(pattern, True) for pattern in _OWN_PATTERNS]
    for module, detector in _DETECTORS.items():
        for given in getattr(import_module(f"detect_secrets.plugins.{module}"), detector).denylist:
            # RE2 has no lookahead and counts only to 1000. Going on to the end of the word does for both.
            pattern = given.pattern.replace(r"(?!\w)", "").replace(",1024}", ",}")
            in_group = module in _SECRET_IS_A_GROUP and given.groups > 0
            flags = "(?i)" if given.flags & re.IGNORECASE else ""
            patterns.append((flags + (pattern if in_group else rf"(?:{pattern})[\w-]*"), in_group))
    return [(re2.compile(pattern), in_group) for pattern, in_group in patterns]


def _find(text: str) -> Iterator[Finding]:
    # One byte for each character, so that positions hold and the text is encoded once for all patterns.
    data = text.encode("ascii") if text.isascii() else _NOT_ASCII.sub("~", text).encode("ascii")
    for pattern, in_group in prepare_secrets():
        for match in pattern.finditer(data):
            start, end = match.span(match.lastindex if in_group else 0)
            yield Finding(start, end, "secret")
