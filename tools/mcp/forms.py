"""A server's form as a question for a person."""

from collections.abc import Awaitable, Callable

from mcp import types

from ...base.errors import RemitError
from ...base.json import Json
from ...base.json_schema import check_schema
from ..forms import directions, fields_of, read_form

_MESSAGE_CHARS = 4000
_MAX_FIELDS = 50


async def fill_in(
    server: str, request: types.ElicitRequestParams, ask: Callable[[str, Json], Awaitable[str]]
) -> types.ElicitResult:
    """Ask the user until an answer fits the server's form. Raises RemitError for a form that nobody could fill in."""
    opening = f"The MCP server {server} asks: {request.message[:_MESSAGE_CHARS]}"
    if isinstance(request, types.ElicitRequestURLParams):
        opening += f"\nIt wants you to open this address, which Remit has not checked: {request.url}"
        schema: Json = {}
    else:
        check_schema(schema := dict(request.requested_schema))
    if len(fields_of(schema)) > _MAX_FIELDS:
        raise RemitError("bad_schema", f"a form has at most {_MAX_FIELDS} fields")
    question, misfit = f"{opening}\n{directions(schema)} To refuse, answer 'decline'.", ""
    while True:
        text = await ask(misfit + question, schema)
        try:
            values = read_form(schema, text)
        except ValueError as error:  # A mission takes no such answer, but `remit tools call` does.
            misfit = f"That answer does not fit: {error}\n"
        else:
            return types.ElicitResult(
                action="decline" if values is None else "accept", content=values if schema else None
            )
