"""The guardrails that come with Remit. `BUILT_IN` lists them; read `limits` first."""

from collections.abc import Callable
from typing import Any

from .credentials import prepare_secrets, secrets
from .limits import calls_per_step, input_size, repeated_calls
from .personal import personal_data, prepare_personal_data

BUILT_IN: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (input_size, calls_per_step, repeated_calls, secrets, personal_data)
}

PREPARATIONS: dict[str, Callable[..., object]] = {"secrets": prepare_secrets, "personal_data": prepare_personal_data}
"""Called with the options at start-up, so that a missing library or a wrong value shows before any mission."""
