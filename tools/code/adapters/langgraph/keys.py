"""Lets a file make a chat model without its provider's key, since no mission calls that model."""

from functools import wraps
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel


def put_off_missing_keys() -> None:
    """Have a model that takes its key from a function, as OpenAI's does, raise for a missing one when it is called."""
    original = BaseChatModel.__init__

    @wraps(original)
    def init(self: BaseChatModel, *args: Any, **given: Any) -> None:
        try:
            original(self, *args, **given)
        except Exception as error:
            fields, missing = type(self).model_fields.values(), error
            takes_function = any(each.alias == "api_key" and "Callable" in str(each.annotation) for each in fields)
            if not takes_function or "api_key" not in str(error).lower() or given.get("api_key"):
                raise

            def key() -> NoReturn:
                raise missing

            original(self, *args, **given | {"api_key": key})

    BaseChatModel.__init__ = init
