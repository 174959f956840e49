"""An agent's signed card."""

import json
from typing import Any

from a2a import types as a2a
from a2a.compat.v0_3.conversions import to_compat_agent_card
from a2a.utils.signing import create_agent_card_signer
from jwt import api_jws

from ...events.definition import Card
from ...projections.replies import plain
from .key import CardKey

OUTPUT_MODES = ("text/plain", "application/json")

_INTERFACES = (("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3"))
_DETAILS = ("input_schema", "output_schema", "skills", "limits", "responsible", "contact")


def signed_card(agent: Card, base: str, key: CardKey, *, push: bool, extended: bool = False) -> a2a.AgentCard:
    description = agent.description or agent.name
    skills = [(skill.name, skill.description or skill.name) for skill in agent.skills] or [(agent.name, description)]
    card = a2a.AgentCard(
        name=agent.name,
        description=description,
        version=agent.version or "0",
        supported_interfaces=[
            a2a.AgentInterface(url=f"{base}/a2a/{agent.name}", protocol_binding=binding, protocol_version=version)
            for binding, version in _INTERFACES
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=push, extended_agent_card=True),
        default_input_modes=[*OUTPUT_MODES, "*/*"],
        default_output_modes=OUTPUT_MODES,
        skills=[a2a.AgentSkill(id=name, name=name, description=text, tags=[name]) for name, text in skills],
    )
    card.security_schemes["bearer"].http_auth_security_scheme.scheme = "bearer"
    card.security_requirements.add().schemes["bearer"].SetInParent()
    if extended:
        details = plain(agent)
        extension = card.capabilities.extensions.add(uri="urn:remit:agent:1", description="Schemas, limits and contact")
        extension.params.update({name: details[name] for name in _DETAILS if details[name]})
    header: Any = {"alg": "ES256", "typ": "JOSE", "kid": key.id}
    private: Any = key.private
    create_agent_card_signer(private, header)(card)
    # A 0.3 client checks the card as it sees it, with other fields, so that form has a signature of its own.
    protected, _, signature = api_jws.encode(_as_signed_in_0_3(card), private, "ES256", header).split(".")
    card.signatures.add(protected=protected, signature=signature)
    return card


def _as_signed_in_0_3(card: a2a.AgentCard) -> bytes:
    fields = to_compat_agent_card(card).model_dump(
        exclude={"signatures"}, exclude_defaults=True, exclude_none=True, by_alias=True
    )
    return json.dumps(_without_empty(fields), separators=(",", ":"), sort_keys=True).encode()


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_empty(item)) is not None} or None
    if isinstance(value, list):
        return [kept for item in value if (kept := _without_empty(item)) is not None] or None
    return None if value == "" else value
