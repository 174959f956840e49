"""Which of the directory's agents a task can delegate to."""

from collections.abc import Iterable

from ...events.content import Peer
from ...events.definition import Card, Definition
from ...events.policy.rights import Rights


def peers_among(cards: Iterable[Card], definition: Definition, rights: Rights) -> tuple[Peer, ...]:
    """Return the agents to offer for delegation. Those named come first, even before they are in the directory."""
    named = (name for name, rule in definition.delegates.items() if ":" not in name and rule.policy != "deny")
    peers = {name: Peer(name) for name in named}
    # An agent that no worker has ever served is the last choice for a skill.
    for card in sorted(cards, key=lambda card: not card.version):
        skills = tuple(s for s in card.skills if definition.rule_for_delegate(card.name, s.name).policy != "deny")
        if card.name in peers or (skills and card.name != definition.name and rights.has_agent(card.name)):
            peers[card.name] = Peer(card.name, card.description, card.input_schema, skills)
    return tuple(peers.values())


def successors_among(cards: Iterable[Card], definition: Definition) -> tuple[Peer, ...]:
    """Return the agents to offer for a handoff."""
    known = {card.name: Peer(card.name, card.description, card.input_schema) for card in cards}
    return tuple(known.get(name) or Peer(name) for name in definition.handoffs)
