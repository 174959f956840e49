"""Why one attempt failed, and whether another could succeed."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

OVERFLOW = "context_overflow"
REQUEST_REFUSED = "model_request_refused"
ATTACHMENT_REFUSED = "attachment_refused"
EMPTY = "model_empty_reply"
UNREACHABLE = "model_unreachable"
OUTAGES = (UNREACHABLE, "model_unavailable", "model_rate_limited")

_OVERFLOW = re.compile(
    r"context_length_exceeded\b|exceed_context_size|request_too_large|maximum context length|(prompt|input) is too long"
    r"|exceeds? .{0,40}context (size|length|window|limit)|longer than .{0,30}(context|model) length"
    r"|input token count .{0,40}exceeds|reduce the length of the messages|max_new_tokens. must be <="
    r"|maximum prompt length|context size has been exceeded|context (the )?overflows"
    r"|exceed(s|ed)? .{0,30}model.{0,10} (token limit|max)|context.(window|length|limit).{0,20}(exceeded|is full)",
    re.IGNORECASE,
)
# Any other wording has a word for the prompt's size and a word for too much, and is not about a rate or a setting.
_SIZE = re.compile(
    r"\btokens\b|token.(limit|count)|\bcontext\b|(prompt|input|conversation).(length|size|is|too)", re.IGNORECASE
)
_TOO_MUCH = re.compile(
    r"exceed|too.(long|large|many|big)|(longer|larger|greater|more) than|over the|overflow", re.IGNORECASE
)
_OTHER_LIMIT = re.compile(
    r"max_\w*tokens|max\w*Tokens|budget_tokens|(output|completion) tokens|\brate\b|quota|credit|per (min|hour|day)"
    r"|schema|\btools\b|deadline",
    re.IGNORECASE,
)
_POLICY = re.compile(
    r"content_policy|content_filter|policy_violation|invalid_prompt|(cyber|bio)_policy|usage polic"
    r"|content (management|filtering) policy|PROHIBITED_CONTENT",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|PerDay|per day|credit balance is too low|billing_(error|hard_limit|not_active)"
    r"|insufficient[_ ](credits|balance)"
)
_NO_MODEL = re.compile(r"model_not_found|model_decommissioned|not a valid model")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|valid API key")
_ABOUT_MEDIA = re.compile(r"\b(images?|image_url|pdf|vision|multi-?modal|mmproj|file input)\b", re.IGNORECASE)
_UNABLE = re.compile(
    r"support|missing data|invalid|unknown format|(failed|unable) to (load|decode|process)", re.IGNORECASE
)
_TOO_MANY_BYTES = re.compile(r"entity too large|payload|\bbytes\b|\d ?MB\b|maximum (allowed )?size", re.IGNORECASE)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_api_key": 401,
    "invalid_image": 400,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
}


class Failure(Exception):  # noqa: N818
    """One attempt at a reply failed.

    `cause` completes the sentence "model NAME at URL ...". `quote` is the provider's own, untrusted, text. `retry` says
    whether the failure is transient, and `wait` how many seconds the server asked for.
    """

    def __init__(self, code: str, cause: str, quote: str = "", *, retry: bool = False, wait: float = 0) -> None:
        super().__init__(code)
        self.code = code
        self.cause = cause
        self.quote = quote
        self.retry = retry
        self.wait = wait


def bad_reply(cause: str, quote: str = "") -> Failure:
    return Failure("model_bad_reply", cause, quote, retry=True)


def overflow(quote: str) -> Failure:
    return Failure(OVERFLOW, "cannot fit the prompt in its context window", quote)


def error_in_stream(error: Any) -> Failure:
    """Classify an error that arrives under HTTP 200."""
    fields = error if isinstance(error, dict) else {}
    named = (_STATUS_OF_TYPE.get(str(fields.get(key))) for key in ("code", "type"))
    stated = (fields.get("code"), fields.get("status_code"), *named)
    status = next((each for each in stated if isinstance(each, int) and 400 <= each < 600), 500)
    return error_response(status, json.dumps({"error": error}), {})


def error_response(status: int, body: str, headers: Mapping[str, str]) -> Failure:
    """Classify an HTTP error by its status and body."""
    quote = _message(body)
    if "tool_use_failed" in body or "json_validate_failed" in body:
        return bad_reply("wrote a malformed tool call or answer")
    # Providers echo part of a wrong key, so this answer is never quoted.
    if status == 401 or _BAD_KEY.search(body):
        return Failure("model_key_refused", "refused the credentials")
    if status == 413 or _OVERFLOW.search(body) or (status == 429 and quote.startswith("Request too large")):
        return overflow(quote)
    if status == 402 or _NO_CREDIT.search(body):
        return Failure("model_quota", "has no credit or quota left", quote)
    # An error in a stream that states no status comes here as a 500.
    if status in (400, 422, 500) and _says_too_long(quote[:2000]):
        return overflow(quote)
    if _POLICY.search(body):
        return Failure("model_refused", "blocked the request under its provider's content policy", quote)
    if (status == 404 and "v1/responses" not in body) or _NO_MODEL.search(body):
        return Failure("model_not_found", "was not found; check 'model' and 'base_url'", quote)
    if 300 <= status < 400:
        return Failure("model_not_found", f"answered with a redirect (HTTP {status}); check 'base_url'")
    if status in (429, 498):
        code, cause = "model_rate_limited", "is rate limited"
    elif status in (408, 409) or status >= 500:
        code, cause = "model_unavailable", "failed"
    else:
        code, cause = REQUEST_REFUSED, "refused the request"
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), code != REQUEST_REFUSED)
    return Failure(code, f"{cause} (HTTP {status})", quote, retry=retry, wait=_requested_wait(body, headers))


def may_be_about_attachments(failure: Failure) -> bool:
    """Whether a prompt with attachments may succeed without them.

    Any plain refusal counts, because many servers say only that the request is invalid.
    """
    words = failure.quote[:2000]
    if failure.code == OVERFLOW:
        return bool(_TOO_MANY_BYTES.search(words))
    # For a model without vision, llama.cpp and Ollama answer 500 and OpenRouter 404.
    is_disguised = failure.code in ("model_unavailable", "model_not_found") and bool(_ABOUT_MEDIA.search(words))
    return failure.code in (REQUEST_REFUSED, ATTACHMENT_REFUSED) or (is_disguised and bool(_UNABLE.search(words)))


def _says_too_long(words: str) -> bool:
    return bool(_SIZE.search(words) and _TOO_MUCH.search(words) and not _OTHER_LIMIT.search(words))


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if isinstance(found, list) and found:
        found = found[0]
    for key in ("error", "message"):
        if isinstance(found, dict):
            found = found.get(key, found)
    return found if isinstance(found, str) else body


def _requested_wait(body: str, headers: Mapping[str, str]) -> float:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        if after := headers.get("retry-after"):
            return parsedate_to_datetime(after).timestamp() - time.time() if ":" in after else float(after)
        if delay := re.search(r'"retryDelay":\s*"([\d.]+)s"', body):
            return float(delay[1])
    except (ValueError, OverflowError):
        pass  # An unreadable hint leaves the ordinary back-off.
    return 0
