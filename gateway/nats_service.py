"""Serves the API's verbs over NATS."""

from collections.abc import Mapping

from ..api.catalog import VERBS
from ..base.customers import acting_user
from ..base.errors import RemitError
from ..broker.connection.client_patches import Connection
from ..broker.micro_service import MicroService, ServiceReply
from .dispatch import Api, error_reply, rejection_in, status_of


def api_service(connection: Connection, api: Api) -> MicroService:
    """The service answers requests while its `async with` block lasts."""

    async def answer(user: str, verb: str, body: bytes, headers: Mapping[str, str]) -> ServiceReply:
        try:
            reply = await api.call(acting_user(user, headers), verb, body, headers, connection.max_payload)
            rejection = rejection_in(verb, reply)
        except RemitError as error:
            return _failed(error)
        return ServiceReply(reply, rejection, status_of(rejection)) if rejection else ServiceReply(reply)

    stopping = RemitError("unavailable", "this `remit serve` is stopping; ask again")
    return MicroService(connection, VERBS, answer, when_stopping=_failed(stopping))


def _failed(error: RemitError) -> ServiceReply:
    return ServiceReply(error_reply(error), error, status_of(error))
